package sqltable

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
)

// tableVersion is kept in the row whose name and part are both empty.
const tableVersion = 1

// A session is the store on one transaction or, for reading, on the database.
//
// The rules of fencing are package checkpoint's. A session takes the locks that
// an operation needs, and shows the locked rows to it as a checkpoint.Backend.
// Locks are taken in one order: the view, then rows by part.
type session struct {
	store *known
	q     Querier
}

func (s session) Load(ctx context.Context, name string) (checkpoint.Record, error) {
	r, err := checkpoint.NewStore(&viewRows{fetch: s.read}).Load(ctx, name)
	return r, s.noting(err)
}

func (s session) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (
	checkpoint.Record, checkpoint.Tokens, error,
) {
	v := &viewRows{session: s, fetch: func(ctx context.Context, name string) (rows, error) {
		if _, err := s.lockView(ctx, name, true); err != nil {
			return nil, err
		}
		if _, err := s.lockParts(ctx, name, partsOf(partitions)); err != nil {
			return nil, err
		}
		return s.selectView(ctx, name, "")
	}}
	r, tokens, err := checkpoint.NewStore(v).Claim(ctx, view, partitions, start)
	return r, tokens, s.noting(err)
}

// Save locks and reads only the rows of the tokens.
func (s session) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	v := &viewRows{session: s, partial: true, fetch: func(ctx context.Context, name string) (rows, error) {
		serializable, err := s.store.table.limitIdle(ctx, s.q)
		if err != nil {
			return nil, err
		}
		exists, err := s.openTable(ctx, s.store.checked.Load())
		if !exists {
			return nil, err
		}
		parts := partsOf(slices.Collect(maps.Keys(tokens)))
		if serializable {
			return s.lockPartsUnseen(ctx, name, parts)
		}
		return s.lockParts(ctx, name, parts)
	}}
	return s.noting(checkpoint.NewStore(v).Save(ctx, name, tokens, set))
}

func (s session) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	v := &viewRows{session: s, fetch: func(ctx context.Context, name string) (rows, error) {
		return s.lockAll(ctx, name, false)
	}}
	r, err := checkpoint.NewStore(v).Update(ctx, name, change)
	return r, s.noting(err)
}

func (session) Durable() bool { return true }

func (s session) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	v := &viewRows{session: s, fetch: func(ctx context.Context, name string) (rows, error) {
		return s.lockAll(ctx, name, true)
	}}
	return s.noting(checkpoint.NewStore(v).Rewind(ctx, view, to))
}

func (s session) Delete(ctx context.Context, name string) error {
	// Deleting must not depend on the rows being readable, so they are never shown.
	v := &viewRows{fetch: func(ctx context.Context, name string) (rows, error) {
		locked, err := s.lockAll(ctx, name, false)
		if err != nil {
			return nil, err
		}
		return nil, s.remove(ctx, name, slices.Collect(maps.Keys(locked)))
	}}
	return s.noting(checkpoint.NewStore(v).Delete(ctx, name))
}

func (s session) read(ctx context.Context, name string) (rows, error) {
	exists, err := s.check(ctx)
	if !exists {
		return nil, err
	}
	return s.selectView(ctx, name, "")
}

func (s session) names(ctx context.Context) ([]string, error) {
	exists, err := s.check(ctx)
	if !exists {
		return nil, err
	}
	found := rows{}
	err = s.q.Collect(ctx, found, "SELECT DISTINCT name, '' FROM "+s.store.table.quoted+" WHERE name <> ''")
	return slices.Sorted(maps.Keys(found)), err
}

// lockView is for operations that are rare enough to check the table each time.
func (s session) lockView(ctx context.Context, name string, create bool) (exists bool, err error) {
	if _, err := s.store.table.limitIdle(ctx, s.q); err != nil {
		return false, err
	}
	exists, err = s.openTable(ctx, false)
	if err == nil && !exists && create {
		exists, err = s.createTable(ctx)
	}
	if !exists {
		return false, err
	}
	return true, s.store.table.lockView(ctx, s.q, name)
}

func (s session) lockAll(ctx context.Context, name string, create bool) (rows, error) {
	exists, err := s.lockView(ctx, name, create)
	if !exists || err != nil {
		return nil, err
	}
	return s.selectView(ctx, name, s.store.table.forUpdate())
}

// prepare readies a transaction for a view's writes, and creates the table if need be.
func (s session) prepare(ctx context.Context) error {
	if _, err := s.store.table.limitIdle(ctx, s.q); err != nil {
		return err
	}
	exists, err := s.openTable(ctx, s.store.checked.Load())
	if err == nil && !exists {
		_, err = s.createTable(ctx)
	}
	return err
}

// openTable takes SQLite's write lock, and checks the table unless that has been done. It reports false with any error.
func (s session) openTable(ctx context.Context, isChecked bool) (exists bool, err error) {
	t := s.store.table
	// SQLite cannot wait for the write lock in a transaction that has read, so try for it first.
	lockErr := t.lockDatabase(ctx, s.q)
	if lockErr != nil && t.busy(lockErr) {
		return false, lockErr
	}
	if lockErr == nil && isChecked {
		return true, nil
	}
	exists, err = s.check(ctx)
	if exists && lockErr != nil { // it has just been created, or cannot be written
		err = t.lockDatabase(ctx, s.q)
		exists = err == nil
	}
	s.store.checked.Store(exists)
	return exists, err
}

// createTable does not count as a check, as the transaction may yet be rolled back.
func (s session) createTable(ctx context.Context) (exists bool, err error) {
	t := s.store.table
	if err := t.create(ctx, s.q); err != nil {
		return false, fmt.Errorf("creating the table %s: %w", t.quoted, err)
	}
	return s.check(ctx)
}

// check reports whether the table exists, and fails unless it is in our version.
func (s session) check(ctx context.Context) (exists bool, err error) {
	t := s.store.table
	exists, err = t.exists(ctx, s.q)
	if !exists || err != nil {
		return false, err
	}
	found := rows{}
	if err := s.q.Collect(ctx, found, "SELECT part, record FROM "+t.quoted+" WHERE name = '' AND part = ''"); err != nil {
		return false, fmt.Errorf("reading %s as a table of checkpoints: %w", t.quoted, err)
	}
	version, _ := strconv.Atoi(found[""])
	switch {
	case version > tableVersion:
		return false, fmt.Errorf("%w: the table %s has version %d and this library reads %d: upgrade pulsarseek",
			checkpoint.ErrNewerFormat, t.quoted, version, tableVersion)
	case version != tableVersion:
		return false, fmt.Errorf("%w: the table %s has lost its version row: restore it, or drop the table and rebuild its views",
			checkpoint.ErrDamaged, t.quoted)
	}
	return true, nil
}

// noting has the table checked again after a failure.
func (s session) noting(err error) error {
	if err != nil {
		s.store.checked.Store(false)
	}
	return err
}
