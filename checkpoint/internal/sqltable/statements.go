package sqltable

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// rowsPerStatement stays under every database's limit on arguments.
const rowsPerStatement = 250

// selectView reads all of a view in one statement, and so as of one moment.
func (s session) selectView(ctx context.Context, name, lock string) (rows, error) {
	t, found := s.store.table, rows{}
	return found, s.q.Collect(ctx, found, "SELECT part, record FROM "+t.quoted+" WHERE name = "+t.param(1)+" ORDER BY part"+lock, name)
}

// partsOf gives the rows of some partitions, in the order in which they are locked.
func partsOf(partitions []string) []string {
	var parts []string
	for _, partition := range partitions {
		// A name that is no topic's has no row, and package checkpoint refuses it.
		full, err := layout.Accept(partition)
		if err == nil {
			parts = append(parts, full.Key().String())
		}
	}
	slices.Sort(parts)
	return slices.Compact(parts)
}

// lockParts locks and reads those of the rows that exist.
func (s session) lockParts(ctx context.Context, name string, parts []string) (rows, error) {
	t, found := s.store.table, rows{}
	for chunk := range slices.Chunk(parts, rowsPerStatement) {
		where, args := t.whereParts(name, chunk)
		if err := s.q.Collect(ctx, found, "SELECT part, record FROM "+t.quoted+where+" ORDER BY part"+t.forUpdate(), args...); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// lockPartsUnseen is lockParts for a serializable transaction. There PostgreSQL notes whole pages as read by a
// SELECT, and then fails the transaction over another's save of a neighbouring row. It notes nothing for
// an insert that finds its row taken. Where there was no row, the one that is inserted is removed again.
func (s session) lockPartsUnseen(ctx context.Context, name string, parts []string) (rows, error) {
	const noRow = "no row"
	t, found := s.store.table, rows{}
	for chunk := range slices.Chunk(parts, rowsPerStatement) {
		insert, args := t.insertParts(name, chunk, func(string) string { return noRow })
		err := s.q.Collect(ctx, found, insert+" ON CONFLICT (name, part) DO UPDATE SET record = stored.record RETURNING part, record", args...)
		if err != nil {
			return nil, err
		}
	}
	var inserted []string
	for part, record := range found {
		if record == noRow {
			inserted = append(inserted, part)
			delete(found, part)
		}
	}
	return found, s.remove(ctx, name, inserted)
}

func (s session) remove(ctx context.Context, name string, parts []string) error {
	t := s.store.table
	for chunk := range slices.Chunk(parts, rowsPerStatement) {
		where, args := t.whereParts(name, chunk)
		if err := s.q.Exec(ctx, "DELETE FROM "+t.quoted+where, args...); err != nil {
			return err
		}
	}
	return nil
}

func (s session) upsert(ctx context.Context, name string, changed rows) error {
	t := s.store.table
	for chunk := range slices.Chunk(slices.Sorted(maps.Keys(changed)), rowsPerStatement) {
		insert, args := t.insertParts(name, chunk, func(part string) string { return changed[part] })
		if err := s.q.Exec(ctx, insert+" ON CONFLICT (name, part) DO UPDATE SET record = excluded.record", args...); err != nil {
			return err
		}
	}
	return nil
}

func (t table) insertParts(name string, parts []string, recordOf func(part string) string) (statement string, args []any) {
	args = []any{name}
	values := make([]string, len(parts))
	for i, part := range parts {
		args = append(args, part, recordOf(part))
		values[i] = "(" + t.param(1) + ", " + t.param(len(args)-1) + ", " + t.param(len(args)) + ")"
	}
	return "INSERT INTO " + t.quoted + " AS stored (name, part, record) VALUES " + strings.Join(values, ", "), args
}

func (t table) whereParts(name string, parts []string) (clause string, args []any) {
	args = []any{name}
	params := make([]string, len(parts))
	for i, part := range parts {
		args = append(args, part)
		params[i] = t.param(len(args))
	}
	return " WHERE name = " + t.param(1) + " AND part IN (" + strings.Join(params, ", ") + ")", args
}
