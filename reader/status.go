package reader

import (
	"encoding/json"
	"time"

	"github.com/pulsarseek/pulsarseek/position"
)

// Status is what a Reader knows, without asking the broker.
type Status struct {
	// Path is the read path in use.
	Path Path `json:"path"`
	// Partitions are sorted by topic and then by index.
	Partitions []PartitionStatus `json:"partitions"`
	// Err is why the last look for new partitions failed, or nil. Those that are
	// known are read all the same.
	Err error `json:"-"`
}

// MarshalJSON adds Err as text, under "error".
func (s Status) MarshalJSON() ([]byte, error) {
	type fields Status
	return json.Marshal(struct {
		fields
		Error string `json:"error,omitempty"`
	}{fields(s), text(s.Err)})
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// A Path is a way to read from the broker.
type Path string

// The read paths.
const (
	PathStock  Path = "stock"
	PathDirect Path = "direct"
)

// PartitionStatus is the state of one partition. A zero position or time means
// none, or not known.
type PartitionStatus struct {
	// Partition is the full name.
	Partition string `json:"partition"`
	// Path is Status.Path.
	Path  Path              `json:"path"`
	Start position.Position `json:"start"`
	// LastDelivered is the last message that Next has returned since then.
	LastDelivered position.Position `json:"lastDelivered"`
	// Head is the last message that the broker is known to have stored.
	Head position.Position `json:"head"`
	// Watermark is the position through which all is processed.
	Watermark position.Position `json:"watermark"`
	// AsOf is a time up to which every message is processed: the publish time at
	// the watermark or, once that covers the head, when the head was asked for.
	AsOf time.Time `json:"asOf,omitzero"`
	// Lag is how far delivery is behind the head.
	Lag Lag `json:"lag"`
	// Unfinished counts the messages delivered and not yet Done.
	Unfinished int `json:"unfinished"`
	// Oldest is the first of those, which holds the watermark back, or nil.
	Oldest *Unfinished `json:"oldest,omitempty"`
	// UnknownGaps and LostGaps count the gaps found since Start.
	UnknownGaps int `json:"unknownGaps"`
	LostGaps    int `json:"lostGaps"`
	// Terminated says that the topic has been ended for good, and that all of it has been received.
	Terminated bool `json:"terminated,omitempty"`
	// Err is why the partition is not being read just now, or its head is not
	// to be had, or nil.
	Err error `json:"-"`
}

// MarshalJSON adds Err as text, under "error".
func (s PartitionStatus) MarshalJSON() ([]byte, error) {
	type fields PartitionStatus
	return json.Marshal(struct {
		fields
		Error string `json:"error,omitempty"`
	}{fields(s), text(s.Err)})
}

// Unfinished is a message that has been delivered and is not yet Done.
type Unfinished struct {
	Position position.Position `json:"position"`
	Key      string            `json:"key,omitempty"`
	// Age is the time since it was delivered.
	Age time.Duration `json:"-"`
}

// MarshalJSON adds Age under "ageSeconds".
func (u Unfinished) MarshalJSON() ([]byte, error) {
	type fields Unfinished
	return json.Marshal(struct {
		fields
		AgeSeconds float64 `json:"ageSeconds"`
	}{fields(u), u.Age.Seconds()})
}

// Status returns what the reader knows of each partition. It does not ask the
// broker: heads are as of the last Head, HasNext or PollInterval.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	status := Status{
		Path: r.path(), Partitions: make([]PartitionStatus, len(r.gen.partitions)), Err: r.gen.rounds.listing.err,
	}
	for i, p := range r.gen.partitions {
		status.Partitions[i] = p.status(now)
	}
	return status
}

func (r *Reader) path() Path {
	if r.topics.Direct {
		return PathDirect
	}
	return PathStock
}

func (p *partition) status(now time.Time) PartitionStatus {
	s := PartitionStatus{
		Partition:     p.name.String(),
		Path:          p.gen.reader.path(),
		Start:         position.Position(p.cursor.Start()),
		LastDelivered: position.Position(p.cursor.LastMessage()),
		Head:          position.Position(p.cursor.Head()),
		Lag:           p.lag(now),
		Terminated:    p.life.Complete(),
		Err:           p.err(),
	}
	s.UnknownGaps, s.LostGaps = p.watch.Gaps()
	floor := p.cursor.Dequeued()
	if p.done != nil {
		floor = p.done.status(&s, floor.Cut())
	}
	progress, askedAt := floor.Progress(), p.answer.askedAt
	s.Watermark = position.Position(progress.Through)
	if s.AsOf.IsZero() && progress.Published > 0 {
		s.AsOf = time.UnixMilli(progress.Published)
	}
	if !floor.Cut().Before(p.cursor.InBroker().After()) && p.cursor.Err() == nil && (s.AsOf.Before(askedAt) || s.AsOf.After(now)) {
		s.AsOf = askedAt
	} else if s.AsOf.After(now) {
		s.AsOf = time.Time{} // the producer's clock is ahead, by who knows how much
	}
	return s
}
