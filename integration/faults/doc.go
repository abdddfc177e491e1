// Package faults runs readers and projections under seeded random faults, and
// hands what happened to the checker in internal/testing/history.
//
// With no flags it runs the quick set. See CONTRIBUTING.md for the long one, and
// for how to run one seed again.
package faults
