// Package projection tests package projection on a real broker and a real
// PostgreSQL, with real processes to kill and freeze.
package projection
