package storetest

import (
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

func moveTo(e entries) func(*checkpoint.Record) error {
	return func(r *checkpoint.Record) error {
		r.Set = e.set()
		return nil
	}
}

func updateStoresWhatChangeLeaves(f fixture) {
	tokens := f.claim(0, 1, 2)
	require.NoError(f, f.save(tokens, entries{0: 5, 1: 5, 2: 5}))
	updated, err := f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
		require.Equal(f, entries{0: 5, 1: 5, 2: 5}, entriesOf(r.Set))
		require.Equal(f, tokens, r.Tokens)
		r.Set = entries{0: 5, 1: 2, 3: 9}.set()
		delete(r.Tokens, partition(2))
		return nil
	})
	require.NoError(f, err)
	require.Equal(f, entries{0: 5, 1: 2, 3: 9}, entriesOf(updated.Set))
	f.requireSaved(entries{0: 5, 1: 2, 3: 9})

	f.requireFenced(f.save(tokens, entries{0: 6}), 2)
	delete(tokens, partition(2))
	require.Equal(f, tokens, updated.Tokens)
	require.NoError(f, f.save(tokens, entries{0: 6, 1: 3}), "the tokens that it left are still good")
	f.requireSaved(entries{0: 6, 1: 3, 3: 9})
}

func updateChangesTheTopics(f fixture) {
	old := f.claim(0, 1)
	require.NoError(f, f.save(old, entries{0: 5, 1: 6}))
	_, err := f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
		r.Topics, r.Pattern, r.Tokens = []string{"refunds", "orders"}, "audit-.*", nil
		return nil
	})
	require.NoError(f, err)

	wider := view()
	wider.Topics, wider.Pattern = []string{topic, "persistent://public/default/refunds"}, "audit-.*"
	require.Equal(f, wider, f.load().View)
	f.requireFenced(f.save(old, entries{0: 6}), 0, 1)
	_, tokens, err := f.store.Claim(f.Context(), wider, partitions(0), position.Set{})
	require.NoError(f, err)
	require.NoError(f, f.save(tokens, entries{0: 7}))
	f.requireSaved(entries{0: 7, 1: 6})
}

func failedUpdateChangesNothing(f fixture) {
	_, err := f.store.Update(f.Context(), name, moveTo(entries{0: 1}))
	require.ErrorIs(f, err, checkpoint.ErrNotFound)
	f.requireNotFound()

	tokens := f.claim(0)
	require.NoError(f, f.save(tokens, entries{0: 5}))
	errRefused := errors.New("refused")
	_, err = f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
		r.Set = position.Set{}
		clear(r.Tokens)
		return errRefused
	})
	require.ErrorIs(f, err, errRefused)
	for what, spoil := range map[string]func(*checkpoint.Record){
		"another name":    func(r *checkpoint.Record) { r.Name = "other" },
		"no topics":       func(r *checkpoint.Record) { r.Topics = nil },
		"a made-up token": func(r *checkpoint.Record) { r.Tokens[""] = "made up" },
	} {
		_, err := f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
			spoil(r)
			return nil
		})
		require.Error(f, err, what)
	}
	r := f.load()
	require.Equal(f, view(), r.View)
	require.Equal(f, tokens, r.Tokens)
	f.requireSaved(entries{0: 5})
}

func readingIsKeptAndIsNoMismatch(f fixture) {
	claimAs := func(reading *checkpoint.Reading) checkpoint.Tokens {
		v := view()
		v.Reading = reading
		_, tokens, err := f.store.Claim(f.Context(), v, partitions(0), position.Set{})
		require.NoError(f, err)
		return tokens
	}
	claimAs(nil)
	require.Nil(f, f.load().Reading)
	for i, reading := range []*checkpoint.Reading{{Compacted: true}, {}, {Holds: true}} {
		require.NoError(f, f.save(claimAs(reading), entries{0: int64(i)}))
		require.Equal(f, reading, f.load().Reading)
	}
	claimAs(nil)
	require.Equal(f, &checkpoint.Reading{Holds: true}, f.load().Reading, "a claim that does not say leaves it")

	_, err := f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
		r.Reading.Compacted = true
		return nil
	})
	require.NoError(f, err)
	require.NoError(f, f.store.Rewind(f.Context(), f.load().View, position.Set{}))
	require.Equal(f, &checkpoint.Reading{Compacted: true, Holds: true}, f.load().Reading)

	rebuilt := view()
	rebuilt.Reading = &checkpoint.Reading{}
	require.NoError(f, f.store.Rewind(f.Context(), rebuilt, position.Set{}))
	require.Equal(f, rebuilt.Reading, f.load().Reading, "a rewind takes on the view's")
}

// aPatternGainsAndLosesTopics begins and ends with a record that has no partition.
func aPatternGainsAndLosesTopics(f fixture) {
	matching := checkpoint.View{Name: name, Pattern: "public/default/.*"}
	_, tokens, err := f.store.Claim(f.Context(), matching, nil, position.Set{})
	require.NoError(f, err)
	require.Empty(f, tokens)
	require.NoError(f, f.load().Check(matching), "a claim of no partitions makes the record")

	const refunds = "persistent://public/default/refunds"
	var saved position.Set
	for _, appeared := range []string{topic, refunds} {
		_, tokens, err := f.store.Claim(f.Context(), matching, []string{appeared}, position.Set{})
		require.NoError(f, err)
		set := position.Set(mark.NewSet(mark.Progress{Partition: layout.Of(appeared), Through: mark.NewID(7, 1, mark.Whole, 0)}))
		require.NoError(f, f.store.Save(f.Context(), name, tokens, set))
		saved = saved.Merge(set)
	}
	f.requireSameSet(saved, f.load().Set)

	old := f.load().Tokens
	_, err = f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
		r.Set = position.Set{}
		clear(r.Tokens)
		return nil
	})
	require.NoError(f, err)
	require.ErrorIs(f, f.store.Save(f.Context(), name, old, saved), checkpoint.ErrFenced)
	r, _, err := f.store.Claim(f.Context(), matching, nil, saved)
	require.NoError(f, err)
	require.Zero(f, r.Set.Len(), "a record with no partitions is still there, so start does not count")
	require.Empty(f, r.Tokens)
}

// updatesAndSavesLoseNothing has each writer save a partition of its own, and count in one that they share.
func updatesAndSavesLoseNothing(f fixture) {
	const shared = writers
	f.together(func(writer int32) error {
		_, tokens, err := f.store.Claim(f.Context(), view(), partitions(writer), position.Set{})
		if err != nil {
			return err
		}
		for entry := int64(1); entry <= rounds; entry++ {
			if err := f.save(tokens, entries{writer: entry}); err != nil {
				return err
			}
			_, err := f.store.Update(f.Context(), name, func(r *checkpoint.Record) error {
				counted := entriesOf(r.Set)
				counted[shared]++
				r.Set = counted.set()
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	want := entries{shared: writers * rounds}
	for writer := range int32(writers) {
		want[writer] = rounds
	}
	f.requireSaved(want)
}
