// Package direct tests what only the direct read path does, on a real broker:
// its connections, its decoding, and its bounds. The scenarios that both paths
// must pass are in the package above.
package direct
