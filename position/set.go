package position

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Set says how far each partition has been read, by full partition name. It
// is immutable, and the zero Set is empty.
//
// A plain topic and its "-partition-0" count as one partition: the Go client's
// IDs do not tell them apart, and a topic is never both.
//
// A Set from a reader holds more than its positions show, such as where to
// replay chunks from. JSON keeps all of it; String does not.
type Set mark.Set

// SetOf returns the Set that has read a topic through id, such as the ID that a
// producer's Send returned. A "-partition-N" suffix on the topic says which
// partition that is; without one, the ID's own index does. An entry of -1, as the
// admin API gives for an idle cursor, is the start of its ledger. Placeholders, such
// as the (-1,-1) of an empty topic or of a deduplicated send, are errors.
func SetOf(topic string, id pulsar.MessageID) (Set, error) {
	name, err := layout.Accept(topic)
	if err != nil {
		return Set{}, err
	}
	if id == nil {
		return Set{}, fmt.Errorf("%s: the message ID is nil: pass the ID of a message that was sent or read", name)
	}
	through := mark.ID(Of(id))
	if through.IsZero() {
		return Set{}, fmt.Errorf("%s: ID %d:%d is a placeholder and names no message: pass the ID of a message that was stored",
			name, id.LedgerID(), id.EntryID())
	}
	index := name.Index()
	if !name.IsPartition() && through.Partition() > 0 {
		index = through.Partition()
		name = name.Partition(index)
	}
	return Set(mark.NewSet(mark.Progress{Partition: name, Through: through.WithPartition(index)})), nil
}

// NewSet returns the Set that has read each partition, given by short or full name, through
// a position. A zero position stands for the earliest.
func NewSet(through map[string]Position) (Set, error) {
	parts := make([]mark.Progress, 0, len(through))
	for partition, p := range through {
		name, err := layout.Accept(partition)
		if err != nil {
			return Set{}, err
		}
		parts = append(parts, mark.Progress{Partition: name, Through: mark.ID(p)})
	}
	set := mark.NewSet(parts...)
	if set.Len() < len(through) {
		return Set{}, errors.New("a partition has two positions, under different spellings: keep one")
	}
	return Set(set), nil
}

// Partitions are the full names, by topic and then by index.
func (s Set) Partitions() []string { return layout.Strings(mark.Set(s).Names()) }

// All yields each partition's full name and the position that it has been read
// through, by topic and then by index. The position is zero for a partition
// that stands at its earliest.
func (s Set) All() iter.Seq2[string, Position] {
	return func(yield func(string, Position) bool) {
		for p := range mark.Set(s).All() {
			if !yield(p.Partition.String(), Position(p.Through)) {
				return
			}
		}
	}
}

// Len is the number of partitions.
func (s Set) Len() int { return mark.Set(s).Len() }

// Get returns the position of a partition, given by short or full name, and
// whether s has that partition.
func (s Set) Get(partition string) (Position, bool) {
	p, ok := s.progress(partition)
	return Position(p.Through), ok
}

// Head returns the newest message that a partition was known to have stored when s
// was taken. It is zero if none was known.
func (s Set) Head(partition string) Position {
	p, _ := s.progress(partition)
	return Position(p.Head)
}

func (s Set) progress(partition string) (mark.Progress, bool) {
	name, err := layout.Accept(partition)
	if err != nil {
		return mark.Progress{}, false
	}
	return mark.Set(s).Get(name)
}

// Only returns what s has of the given partitions.
func (s Set) Only(partitions ...string) Set {
	var parts []mark.Progress
	for _, partition := range partitions {
		if p, ok := s.progress(partition); ok {
			parts = append(parts, p)
		}
	}
	return Set(mark.NewSet(parts...))
}

// With returns the partitions of both sets. Those that t has stand as in t, even if that is earlier.
func (s Set) With(t Set) Set {
	parts := slices.Collect(mark.Set(s).All())
	parts = slices.AppendSeq(parts, mark.Set(t).All())
	return Set(mark.NewSet(parts...))
}

// Equal reports whether s and t hold the same positions and the same evidence.
func (s Set) Equal(t Set) bool {
	return slices.Equal(slices.Collect(mark.Set(s).All()), slices.Collect(mark.Set(t).All()))
}

// Covers reports whether s has read everything that t has. A partition that s
// lacks stands at its earliest. A whole entry is covered only once all of its
// messages are.
func (s Set) Covers(t Set) bool { return mark.Set(s).Covers(mark.Set(t)) }

// Merge returns the partitions of both sets, each at the further of its positions.
func (s Set) Merge(t Set) Set { return Set(mark.Set(s).Merge(mark.Set(t))) }

// String lists the positions for people, as {partition=position, ...}.
func (s Set) String() string {
	var parts []string
	for name, p := range s.All() {
		text := p.String()
		if p.IsZero() {
			text = "earliest"
		}
		parts = append(parts, name+"="+text)
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
