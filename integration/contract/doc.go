// Package contract holds one suite that runs on both the in-memory broker and a
// real one, with the same expectations: on the wire, through the stock client, and
// through both read paths. Where they differ, the real one is right.
package contract
