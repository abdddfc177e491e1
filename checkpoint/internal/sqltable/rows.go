package sqltable

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// rows maps a view's part column to its record column. Each partition's row is
// a record of that partition alone.
type rows map[string]string

// header is the part of the row that lists a view's partitions, so that a row
// which goes missing cannot pass for a partition that was never read. That row
// alone has the view's Reading.
const header = ""

// viewRows is a checkpoint.Backend for one operation. The rows that the
// operation changes are locked by fetch, so there is nothing left to compare.
type viewRows struct {
	session session
	fetch   func(ctx context.Context, name string) (rows, error)
	partial bool              // fetch gives only some partitions, and no header
	record  checkpoint.Record // the fetched rows, joined
}

func (v *viewRows) Get(ctx context.Context, name string) ([]byte, error) {
	fetched, err := v.fetch(ctx, name)
	if len(fetched) == 0 || err != nil {
		return nil, err
	}
	v.record, err = join(name, fetched, v.partial)
	if err != nil {
		return nil, fmt.Errorf("view %q: %w", name, err)
	}
	return v.record.Encode()
}

// CompareAndSet writes only the partitions that changed: the other rows may be
// unlocked, and newer than what was fetched.
func (v *viewRows) CompareAndSet(ctx context.Context, name string, _, data []byte) (bool, error) {
	next, err := checkpoint.Decode(data)
	if err != nil {
		return false, err
	}
	before, after := split(v.record), split(next)
	sameView := v.record.Check(next.View) == nil
	changed := map[string]checkpoint.Record{}
	var listed []mark.Progress
	for part, p := range after {
		if !sameView || before[part] != p {
			changed[part] = p.record(next)
		}
		listed = append(listed, mark.Progress{Partition: layout.Of(part)})
		delete(before, part)
	}
	if !v.partial {
		next.Set, next.Tokens = position.Set(mark.NewSet(listed...)), nil
		changed[header] = next
	}
	encoded := rows{}
	for part, r := range changed {
		text, err := r.Encode()
		if err != nil {
			return false, err
		}
		encoded[part] = string(text)
	}
	if err := v.session.remove(ctx, name, slices.Collect(maps.Keys(before))); err != nil {
		return false, err
	}
	return true, v.session.upsert(ctx, name, encoded)
}

// partition is what a record holds for one partition.
type partition struct {
	progress mark.Progress // zero if nothing is saved
	claimed  string        // the name under which it was claimed, if it is
	token    checkpoint.Token
}

func split(r checkpoint.Record) map[string]partition {
	parts := map[string]partition{}
	for progress := range mark.Set(r.Set).All() {
		parts[progress.Partition.Key().String()] = partition{progress: progress}
	}
	for name, token := range r.Tokens {
		key := layout.Of(name).Key().String()
		parts[key] = partition{parts[key].progress, name, token}
	}
	return parts
}

// record is whole, cut down to p.
func (p partition) record(whole checkpoint.Record) checkpoint.Record {
	whole.Set, whole.Tokens, whole.Reading = position.Set{}, nil, nil
	if !p.progress.Partition.IsZero() {
		whole.Set = position.Set(mark.NewSet(p.progress))
	}
	if p.token != "" {
		whole.Tokens = checkpoint.Tokens{p.claimed: p.token}
	}
	return whole
}

// join makes one record of a view's rows, stamped as the newest of them is.
func join(name string, fetched rows, partial bool) (checkpoint.Record, error) {
	var (
		joined  checkpoint.Record
		saved   []mark.Progress
		listed  map[string]partition
		reading *checkpoint.Reading
		tokens  = checkpoint.Tokens{}
	)
	for i, part := range slices.Sorted(maps.Keys(fetched)) {
		r, err := checkpoint.Decode([]byte(fetched[part]))
		if err != nil {
			return joined, fmt.Errorf("row %q: %w", part, err)
		}
		if r.Name != name || i > 0 && joined.Check(r.View) != nil {
			return joined, damagedRow(part, "is from another view or definition")
		}
		if i == 0 || r.Time.After(joined.Time) {
			joined = r
		}
		held := split(r)
		if part == header {
			listed, reading = held, r.Reading
			continue
		}
		_, hasOwn := held[part]
		if !hasOwn || len(held) != 1 {
			return joined, damagedRow(part, "holds another partition")
		}
		saved = slices.AppendSeq(saved, mark.Set(r.Set).All())
		maps.Copy(tokens, r.Tokens)
	}
	if !partial && listed == nil {
		return joined, damagedRow(header, "is missing")
	}
	for part := range listed {
		_, exists := fetched[part]
		if !exists {
			return joined, damagedRow(part, "is missing")
		}
	}
	joined.Set, joined.Tokens, joined.Reading = position.Set(mark.NewSet(saved...)), tokens, reading
	return joined, nil
}

func damagedRow(part, why string) error {
	return fmt.Errorf("%w: its row %q %s: restore the table from a backup, or delete the checkpoint and rebuild the view",
		checkpoint.ErrDamaged, part, why)
}
