package projection

import (
	"cmp"
	"encoding/json"
	"net/http"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/readiness"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Status is what a Projection knows, without asking the broker or the store.
type Status struct {
	// Name is the view's.
	Name string `json:"name"`
	// Running is true during Run, and CaughtUp only then.
	Running  bool `json:"running"`
	CaughtUp bool `json:"caughtUp"`
	// Terminated says that all the topics have been ended for good, so the view can
	// never advance again.
	Terminated bool `json:"terminated,omitempty"`
	// AsOf is the earliest AsOf of the partitions, or zero if one is not known.
	AsOf time.Time `json:"asOf,omitzero"`
	// Partitions are those of the whole view, sorted by topic and then by index.
	Partitions []PartitionStatus `json:"partitions"`
	// Err is why Run stopped, why it is starting again from the checkpoint, or why it cannot
	// learn of new partitions, of a message's schema, or of the head or progress of another process's.
	Err error `json:"-"`
	// SaveErr is the failure of the last save. HoldErr is why a partition has no hold, or why
	// its hold is not following the checkpoint. The view goes on, and tries both again.
	SaveErr error `json:"-"`
	HoldErr error `json:"-"`
}

// PartitionStatus is the state of one partition. A zero position or time means
// none, or not known.
type PartitionStatus struct {
	// Partition is the full name.
	Partition string `json:"partition"`
	// Owned says that this process is working on the partition. Of one that it is
	// not, it may know only the checkpoint and the head.
	Owned bool `json:"owned"`
	// Received is the last message read, Processed the watermark, Saved the
	// checkpoint, and Head the last message that the broker is known to have.
	Received  position.Position `json:"received"`
	Processed position.Position `json:"processed"`
	Saved     position.Position `json:"saved"`
	Head      position.Position `json:"head"`
	// Lag is how far Received is behind Head.
	Lag reader.Lag `json:"lag"`
	// AsOf is the time up to which the view has every message of the partition.
	// With a Flush, only what has been flushed and saved counts.
	AsOf time.Time `json:"asOf,omitzero"`
	// Unfinished counts the messages received and not yet finished.
	Unfinished int `json:"unfinished"`
	// Oldest is the first of those, which holds the watermark back, or nil.
	Oldest *reader.Unfinished `json:"oldest,omitempty"`
	// UnknownGaps and LostGaps count the gaps found since the partition was claimed.
	UnknownGaps int `json:"unknownGaps"`
	LostGaps    int `json:"lostGaps"`
	// Terminated says that the topic has been ended for good.
	Terminated bool `json:"terminated,omitempty"`
	// Err is why the partition is not being read just now, or nil.
	Err error `json:"-"`
}

// Status returns the state of the view. After Run it says where that stopped.
func (p *Projection) Status() Status {
	now, _ := p.snapshot()
	var own reader.Status
	if now.session != nil {
		own = now.session.reader.Status()
	} else if now.phase != running {
		own.Partitions = now.last.Partitions
	}
	status := Status{
		Name: p.opts.Name, Running: now.phase == running, CaughtUp: now.verdict == caughtup.CaughtUp, Partitions: []PartitionStatus{},
		Err: cmp.Or(now.errs.run, now.errs.schema, now.errs.load, now.errs.head, own.Err), SaveErr: now.errs.save, HoldErr: now.errs.hold,
	}
	read := make(map[layout.Name]reader.PartitionStatus, len(own.Partitions))
	ended := map[layout.Name]bool{} // by topic
	for _, part := range own.Partitions {
		read[layout.Of(part.Partition).Key()] = part
		earlier, others := ended[layout.Of(part.Partition).Topic()]
		ended[layout.Of(part.Partition).Topic()] = part.Terminated && (earlier || !others)
	}
	for part := range now.ended.All() {
		_, own := ended[part.Partition.Topic()]
		if !own {
			ended[part.Partition.Topic()] = true
		}
	}
	status.Terminated = len(ended) > 0 && !p.topics.HasPattern()
	for known := range now.saved.Merge(now.head).All() {
		part := now.partitionStatus(known.Partition, read[known.Partition.Key()], p.buffers())
		if len(status.Partitions) == 0 || part.AsOf.Before(status.AsOf) {
			status.AsOf = part.AsOf
		}
		status.Terminated = status.Terminated && ended[layout.Of(part.Partition).Topic()]
		status.Partitions = append(status.Partitions, part)
	}
	return status
}

func (s state) partitionStatus(name layout.Name, read reader.PartitionStatus, buffers bool) PartitionStatus {
	saved, _ := s.saved.Get(name)
	head, _ := s.head.Get(name)
	through := position.Position(saved.Through)
	part := PartitionStatus{
		Partition: name.String(), Owned: s.session != nil && s.session.roster.reads(name),
		Saved: through, Processed: further(through, read.Watermark), Head: further(position.Position(head.Through), read.Head),
		Lag: read.Lag, AsOf: later(read.AsOf, s.fresh.Processed.Asked), Unfinished: read.Unfinished, Oldest: read.Oldest,
		UnknownGaps: read.UnknownGaps, LostGaps: read.LostGaps, Terminated: read.Terminated || has(s.ended, name), Err: read.Err,
	}
	part.Received = further(part.Processed, read.LastDelivered)
	if buffers {
		part.AsOf = s.fresh.Saved.Asked
	}
	if saved.Published != 0 {
		part.AsOf = later(part.AsOf, time.UnixMilli(saved.Published))
	}
	return part
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func further(a, b position.Position) position.Position {
	if a.Compare(b) > 0 {
		return a
	}
	return b
}

// MarshalJSON adds the errors as text, under "error", "saveError" and "holdError".
func (s Status) MarshalJSON() ([]byte, error) {
	type fields Status
	return json.Marshal(struct {
		fields
		Err     string `json:"error,omitempty"`
		SaveErr string `json:"saveError,omitempty"`
		HoldErr string `json:"holdError,omitempty"`
	}{fields(s), text(s.Err), text(s.SaveErr), text(s.HoldErr)})
}

// MarshalJSON adds Err as text, under "error".
func (s PartitionStatus) MarshalJSON() ([]byte, error) {
	type fields PartitionStatus
	return json.Marshal(struct {
		fields
		Err string `json:"error,omitempty"`
	}{fields(s), text(s.Err)})
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// ServeHTTP is a readiness probe: it answers with [Status.Redacted] as JSON, and 200 if the
// view is caught up and not Terminated, or else 503.
func (p *Projection) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	status := p.Status()
	readiness.Serve(w, status.CaughtUp && !status.Terminated, status.Redacted())
}
