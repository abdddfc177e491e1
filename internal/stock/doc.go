// Package stock implements the source seam over the public API of any
// pulsar.Client. Every work-around for that client's reader lives here.
//
// The stock reader forgets the batch in its hand when it reconnects. It also calls
// BackoffPolicyFunc at the start of each reconnect, before anything new can be delivered,
// so this package treats that call as the reader's death. Asking for the last ID calls the
// same hook, so a second, idle reader does that. Both facts are the client's internals, and
// TestClientVersionIsTheOneThatWasChecked fails on an upgrade until they are checked again.
//
// # Limits
//
// These add to the ones in docs/guarantees.md.
//
// A hidden head. If a whole ledger holds only entries that the client hides, and the reader saw one as
// the head, it takes that ledger for trimmed and reports it lost. Options.Admin prevents that.
//
// seek.At a chunked message. If the position lacks its first chunk, that is looked for in the 256
// entries before it, within its ledger. Message.Position never lacks it.
//
// Terminated topics. The client drops its connection at the end of one, a few times, until the reader
// has worked out why. To find out, it asks Options.Admin, or else opens a producer that sends nothing.
// With neither the admin API nor the produce permission it infers it, in about 3 seconds, from eight
// more dropped connections that come only at the end; that does not work on a topic that is empty. If
// the topic ends in chunks that make no whole message, io.EOF comes some seconds late; a message that
// is only slow is still delivered. If those chunks include both an unfinished message and a chunk
// without a beginning, it comes about 13 minutes late. From then on the broker is not asked about the
// topic, as that would cost the connection once retention has emptied it. So a pattern reads a new topic
// of the same name only if a listing has come without it.
//
// Patterns that lose their connection. A terminated topic drops the connection at each listing. After
// two dropped listings in a row, from any cause, every later one fetches an entry or two of each
// partition, which prevents that unless the terminated partition is empty. After two more drops,
// listings reconnect by themselves. A drop can then deadlock the client, which costs a minute and
// leaks that subscription. So keep empty terminated topics out of a pattern, or use the direct path.
//
// Closing. Close is prompt, but with the broker gone the client's clean-up can outlive it by the
// OperationTimeout. A closed client dials again when asked to, so one that is closed before Open, or
// while the reader is between connections, can go unnoticed, and closing it under an open reader can
// strand a request, and up to three goroutines with it.
//
// Two losses in a row. The client then subscribes twice. If the broker takes over half a second to serve
// the first, and serves both at once, the connection can be blocked until the client's keep-alive ends it.
//
// The client's metrics. They count each inner reader as a reader. A terminated partition lowers
// pulsar_client_consumers_partitions_active by one for good, as can a connection that is lost at the
// wrong moment.
//
// The race detector. The client races with itself when the producer above is created as its
// connection closes, when a chunked message expires as it is completed, and when a topic is deleted
// just as a reader of it has been made.
//
// Tails that never arrive. Proving that an empty message is all that is left takes about half a
// second. For an abandoned chunk it takes two seconds or more, and rests on that wait: a message whose
// chunks take over 1.5 s to arrive can pass for abandoned, and is delivered when it is whole. It
// cannot be proved behind a compacted stretch; HasNext then returns its context's error.
package stock
