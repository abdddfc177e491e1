// Package layout owns the names of topics and partitions, which partitions exist, and
// what it means when one ends. It is pure.
package layout
