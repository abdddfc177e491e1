// Package integration holds the tests that need a broker. CONTRIBUTING.md says
// where they find one.
package integration
