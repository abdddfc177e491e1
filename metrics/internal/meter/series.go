// Package meter counts what hooks report and reads levels from a status, so that
// each metrics library only has to publish the result.
package meter

// A Metric is the same for every library.
type Metric struct {
	// Name has dots between its words, and no unit.
	Name string
	// Unit is "s", "By", or empty for a count.
	Unit string
	// Counter says that it only goes up. Otherwise it is a level.
	Counter bool
	Labels  []string
	Help    string
}

// NameLabel tells one reader or view from another. Every metric has it besides its Labels.
const NameLabel = "name"

var (
	byPartition = []string{"partition"}
	byResult    = []string{"result"}

	messages   = &Metric{"messages", "", true, byPartition, "Messages delivered by the reader."}
	payload    = &Metric{"payload", "By", true, byPartition, "Payload bytes delivered by the reader."}
	reconnects = &Metric{"reconnects", "", true, byPartition, "Connections lost."}
	gaps       = &Metric{"gaps", "", true, []string{"partition", "kind"}, "Gaps found, lost or unknown."}
	seeks      = &Metric{"seeks", "", true, byResult, "Seeks, ok or failed."}
	handled    = &Metric{"handled", "", true, nil, "Messages applied by the handler."}
	failures   = &Metric{"handler.failures", "", true, nil, "Handler calls that failed."}
	skips      = &Metric{"skips", "", true, nil, "Failed messages, gaps and unreadable entries that were skipped."}
	saves      = &Metric{"saves", "", true, byResult, "Attempts to save the checkpoint, ok or failed."}

	lagTime      = &Metric{"lag.time", "s", false, byPartition, "Age of the oldest message not yet delivered. Absent when unknown."}
	lagEntries   = &Metric{"lag.entries", "", false, byPartition, "Entries not yet delivered. Absent when unknown."}
	lagMessages  = &Metric{"lag.messages", "", false, byPartition, "Messages not yet delivered. Absent when unknown."}
	watermarkAge = &Metric{"watermark.age", "s", false, byPartition, "Time since the moment up to which all is processed. Absent when unknown."}
	unfinished   = &Metric{"unfinished.messages", "", false, byPartition, "Messages delivered and not yet finished."}
	oldestAge    = &Metric{"unfinished.age", "s", false, byPartition, "Time for which the oldest unfinished message has been waiting, or 0."}
	caughtUp     = &Metric{"caught_up", "", false, nil, "1 if the view is caught up, else 0."}
	terminated   = &Metric{"terminated", "", false, byPartition, "1 for a partition that has been ended for good, and otherwise absent."}
)

// Metrics lists all that Collect can give.
var Metrics = []*Metric{
	messages, payload, reconnects, gaps, seeks, handled, failures, skips, saves, undecodable,
	lagTime, lagEntries, lagMessages, watermarkAge, unfinished, oldestAge, caughtUp, terminated,
	backlogMessages, backlogEntries, backlogAge, consumers, statusKnown,
}
