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

func (s session) lockParts(ctx context.Context, name string, partitions []string) (rows, error) {
	var parts []string
	for _, partition := range partitions {
		// A name that is no topic's has no row, and package checkpoint refuses it.
		if full, err := layout.Parse(partition); err == nil {
			parts = append(parts, full.Key().String())
		}
	}
	slices.Sort(parts)
	t, found := s.store.table, rows{}
	for chunk := range slices.Chunk(parts, rowsPerStatement) {
		where, args := t.whereParts(name, chunk)
		if err := s.q.Collect(ctx, found, "SELECT part, record FROM "+t.quoted+where+" ORDER BY part"+t.forUpdate(), args...); err != nil {
			return nil, err
		}
	}
	return found, nil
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
		var values []string
		args := []any{name}
		for _, part := range chunk {
			args = append(args, part, changed[part])
			values = append(values, "("+t.param(1)+", "+t.param(len(args)-1)+", "+t.param(len(args))+")")
		}
		err := s.q.Exec(ctx, "INSERT INTO "+t.quoted+" (name, part, record) VALUES "+strings.Join(values, ", ")+
			" ON CONFLICT (name, part) DO UPDATE SET record = excluded.record", args...)
		if err != nil {
			return err
		}
	}
	return nil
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
