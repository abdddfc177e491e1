package position

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/typed"
)

// setVersion rises with any change of the format, a new field included: an
// older reader that ignored a field could resume in the wrong place. A Set is
// written in the lowest version that has all its fields.
const setVersion = 3

type setJSON struct {
	Version    int            `json:"version"`
	Partitions []progressJSON `json:"partitions"`
}

// progressJSON is a mark.Progress as docs/formats.md describes it.
type progressJSON struct {
	Partition     string   `json:"partition"`
	Through       string   `json:"through"`
	BatchSize     int32    `json:"batchSize,omitempty"`
	Published     millis   `json:"published,omitempty"`
	Index         *uint64  `json:"index,omitempty"`
	Fingerprint   checksum `json:"fingerprint,omitempty"`
	Replay        Position `json:"replayFrom,omitzero"`
	Snapshot      Position `json:"snapshotThrough,omitzero"`
	NotBefore     millis   `json:"notBefore,omitempty"`
	Head          Position `json:"head,omitzero"`
	HeadBatchSize int32    `json:"headBatchSize,omitempty"`
	WasEmpty      bool     `json:"wasEmpty,omitempty"`
	Created       millis   `json:"topicCreated,omitempty"`
	Sparse        bool     `json:"sparse,omitempty"`
	Sequence      sequence `json:"sequence,omitzero"`

	NotBeforeThrough Position    `json:"notBeforeThrough,omitzero"`
	Disorder         int64       `json:"disorderMillis,omitempty"`
	Started          bool        `json:"started,omitempty"`
	Ahead            []reachJSON `json:"readAhead,omitempty"`
}

// reachJSON is a mark.Reach.
type reachJSON struct {
	Through Position `json:"through"`
	Before  millis   `json:"publishedBefore"`
}

// version is the first that has all the fields which j uses.
func (j progressJSON) version() int {
	switch {
	case j.Sequence.producer != 0, !j.NotBeforeThrough.IsZero(), j.Disorder != 0, j.Started, len(j.Ahead) > 0:
		return 3
	case !j.Snapshot.IsZero():
		return 2
	}
	return 1
}

const earliest = "earliest"

// MarshalJSON writes all that s holds, in a versioned format that later
// releases will go on reading. Equal sets give equal bytes.
func (s Set) MarshalJSON() ([]byte, error) {
	out := setJSON{Version: 1, Partitions: make([]progressJSON, 0, s.Len())}
	for p := range mark.Set(s).All() {
		part := progressJSON{
			Partition: p.Partition.String(), Through: earliest, BatchSize: batchSize(p.Through),
			Published: millis(p.Published), Fingerprint: checksum(p.Fingerprint),
			Replay: Position(p.Replay), Snapshot: Position(p.Snapshot), NotBefore: millis(p.NotBefore),
			Head: Position(p.Head), HeadBatchSize: batchSize(p.Head), WasEmpty: p.WasEmpty,
			Created: millis(p.Created), Sparse: p.Sparse,
			NotBeforeThrough: Position(p.NotBeforeThrough), Disorder: p.Disorder, Started: p.Started,
		}
		for _, reach := range p.Ahead.Reaches() {
			index := p.Partition.Index()
			part.Ahead = append(part.Ahead, reachJSON{Through: Position(reach.Cut.ID(index)), Before: millis(reach.Before)})
		}
		if !p.Through.IsZero() {
			part.Through = p.Through.String()
		}
		if p.Producer != 0 {
			part.Sequence = sequence{producer: p.Producer, next: p.NextSequence}
		}
		if p.Indexed {
			part.Index = &p.Index
		}
		out.Version = max(out.Version, part.version())
		out.Partitions = append(out.Partitions, part)
	}
	return json.Marshal(out)
}

// batchSize is 0 unless it says something about id's place in its entry.
func batchSize(id mark.ID) int32 {
	if id.Slot() < 0 || id.Slot() >= id.Size() {
		return 0
	}
	return id.Size()
}

// UnmarshalJSON reads what MarshalJSON writes. It refuses a newer version, and
// anything missing, unknown or damaged, and then leaves s as it was.
func (s *Set) UnmarshalJSON(data []byte) error {
	if string(bytes.TrimSpace(data)) == "null" {
		return nil
	}
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	if err == nil && header.Version > setVersion {
		return fmt.Errorf("the position set has format version %d, and this program reads up to %d: build it with a newer pulsarseek",
			header.Version, setVersion)
	}
	var set mark.Set
	if err == nil {
		set, err = decodeSet(data)
	}
	if err != nil {
		return fmt.Errorf("the position set is damaged: %w; mend it, or restore an earlier copy", err)
	}
	*s = Set(set)
	return nil
}

func decodeSet(data []byte) (mark.Set, error) {
	var in setJSON
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&in); {
	case err != nil:
		return mark.Set{}, err
	case in.Version < 1:
		return mark.Set{}, errors.New(`it has no "version"`)
	case in.Partitions == nil:
		return mark.Set{}, errors.New(`it has no "partitions"`)
	}
	parts := make([]mark.Progress, len(in.Partitions))
	seen := make(map[layout.Name]bool, len(parts))
	for i, part := range in.Partitions {
		p, err := part.progress()
		if err != nil {
			return mark.Set{}, fmt.Errorf("partition %s: %w", typed.Quote(part.Partition), err)
		}
		if seen[p.Partition.Key()] {
			return mark.Set{}, fmt.Errorf("partition %s is there twice", typed.Quote(part.Partition))
		}
		parts[i], seen[p.Partition.Key()] = p, true
	}
	return mark.NewSet(parts...), nil
}

func (j progressJSON) progress() (p mark.Progress, err error) {
	p = mark.Progress{
		Replay: mark.ID(j.Replay), Snapshot: mark.ID(j.Snapshot), NotBefore: int64(j.NotBefore), Published: int64(j.Published),
		Fingerprint: uint32(j.Fingerprint), Created: int64(j.Created), Sparse: j.Sparse, WasEmpty: j.WasEmpty,
		Producer: j.Sequence.producer, NextSequence: j.Sequence.next,
		NotBeforeThrough: mark.ID(j.NotBeforeThrough), Disorder: j.Disorder, Started: j.Started,
	}
	if p.Ahead, err = aheadOf(j.Ahead); err != nil {
		return p, err
	}
	if j.Index != nil {
		p.Index, p.Indexed = *j.Index, true
	}
	if p.Partition, err = layout.Accept(j.Partition); err != nil {
		return p, err
	}
	var through Position
	switch j.Through {
	case "":
		return p, errors.New(`it has no "through"`)
	case earliest:
	default:
		if through, err = Parse(j.Through); err != nil {
			return p, err
		}
	}
	if p.Through, err = withSize(through, j.BatchSize); err != nil {
		return p, err
	}
	p.Head, err = withSize(j.Head, j.HeadBatchSize)
	return p, err
}

// maxReaches is far above what reading leaves. It keeps a damaged Set from taking long to refuse.
const maxReaches = 1000

func aheadOf(stored []reachJSON) (mark.Ahead, error) {
	if len(stored) > maxReaches {
		return mark.Ahead{}, fmt.Errorf(`its "readAhead" has over %d items`, maxReaches)
	}
	reaches := make([]mark.Reach, len(stored))
	for i, reach := range stored {
		if reach.Through.IsZero() || reach.Before == 0 {
			return mark.Ahead{}, errors.New(`an item of its "readAhead" lacks "through" or "publishedBefore"`)
		}
		reaches[i] = mark.Reach{Cut: mark.ID(reach.Through).After(), Before: int64(reach.Before)}
	}
	return mark.NewAhead(reaches...), nil
}

func withSize(p Position, size int32) (mark.ID, error) {
	id := mark.ID(p).WithSlot(mark.ID(p).Slot(), size)
	if size != 0 && (p.IsZero() || batchSize(id) != size) {
		return id, fmt.Errorf("position %q is not in a batch of %d", p, size)
	}
	return id, nil
}

// millis is a Unix time in milliseconds. It is written in RFC 3339 or, beyond
// the years that can hold, as a number: producers choose publish times.
type millis int64

func (m millis) MarshalJSON() ([]byte, error) {
	t := time.UnixMilli(int64(m)).UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		return json.Marshal(int64(m))
	}
	return json.Marshal(t.Format("2006-01-02T15:04:05.000Z"))
}

func (m *millis) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, (*int64)(m))
	}
	var t time.Time
	if err := t.UnmarshalJSON(data); err != nil {
		return fmt.Errorf("%s is not an RFC 3339 time", typed.Quote(string(data[1:len(data)-1])))
	}
	*m = millis(t.UnixMilli())
	return nil
}

// checksum is written as eight hexadecimal digits.
type checksum uint32

func (c checksum) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%08x", uint32(c)), nil }

func (c *checksum) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 32)
	if err != nil || len(text) != 8 {
		return fmt.Errorf("fingerprint %s is not eight hexadecimal digits", typed.Quote(string(text)))
	}
	*c = checksum(n)
	return nil
}

// sequence is written as the producer's hash in eight hexadecimal digits, a colon, and the next sequence ID.
type sequence struct {
	producer uint32
	next     int64
}

func (s sequence) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%08x:%d", s.producer, s.next), nil
}

func (s *sequence) UnmarshalText(text []byte) error {
	hash, number, _ := strings.Cut(string(text), ":")
	producer, hashErr := strconv.ParseUint(hash, 16, 32)
	next, numberErr := strconv.ParseInt(number, 10, 64)
	validHash := hashErr == nil && len(hash) == 8 && producer != 0
	if !validHash || numberErr != nil {
		return fmt.Errorf("sequence %s is not eight hexadecimal digits (not all 0), a colon and a number", typed.Quote(string(text)))
	}
	*s = sequence{producer: uint32(producer), next: next}
	return nil
}
