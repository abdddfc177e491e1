package storetest

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

func loadCreatesNothing(f fixture) {
	f.requireNotFound()
	f.requireFenced(f.save(checkpoint.Tokens{partition(0): "made up"}, entries{0: 1}), 0)
	require.NoError(f, f.store.Delete(f.Context(), name))
	f.requireNotFound()
}

func recordsComeBackExactly(f fixture) {
	tokens := f.claim(0, 1)
	require.Empty(f, entriesOf(f.load().Set), "a claim alone saves no position")
	set := position.Set(mark.NewSet(mark.Progress{Partition: layout.Of(partition(0))}, mark.Progress{
		Partition: layout.Of(partition(1)), Through: mark.NewID(1<<62+1, 9, 3, 1), Replay: mark.NewID(5, 2, mark.Whole, 1),
		Head: mark.NewID(1<<62+1, 11, 0, 1), NotBefore: 1_700_000_000_001, Published: 1_700_000_000_002,
		Index: 1<<60 + 1, Indexed: true, Fingerprint: 0xfeedbeef, Created: 1_600_000_000_000, Sparse: true, WasEmpty: true,
	}))
	require.NoError(f, f.store.Save(f.Context(), name, tokens, set))

	r := f.load()
	f.requireSameSet(set, r.Set)
	require.Equal(f, view(), r.View)
	require.Equal(f, tokens, r.Tokens)
	require.NotEmpty(f, r.Library)
	require.NotEmpty(f, r.Writer)
	require.NotZero(f, r.Time)

	clear(r.Tokens)
	r.Topics[0] = "changed"
	require.Equal(f, view(), f.load().View, "a loaded record is the caller's own")
	require.NoError(f, f.save(tokens, entries{0: 1}), "loading fences nobody")
}

func startCountsOnlyOnce(f fixture) {
	for _, start := range []entries{{0: 5, 1: 6}, {0: 9, 2: 9}} {
		r, _, err := f.store.Claim(f.Context(), view(), partitions(0), start.set())
		require.NoError(f, err)
		require.Equal(f, entries{0: 5, 1: 6}, entriesOf(r.Set))
		f.requireSaved(entries{0: 5, 1: 6})
	}
}

func claimFencesTheEarlierOwner(f fixture) {
	old := f.claim(0)
	require.NoError(f, f.save(old, entries{0: 5}))
	r, fresh, err := f.store.Claim(f.Context(), view(), partitions(0), position.Set{})
	require.NoError(f, err)
	require.Equal(f, entries{0: 5}, entriesOf(r.Set))

	f.requireFenced(f.save(old, entries{0: 6}), 0)
	f.requireFenced(f.save(old, entries{0: 5}), 0)
	f.requireFenced(f.save(old, entries{}), 0)
	f.requireSaved(entries{0: 5})
	require.NoError(f, f.save(fresh, entries{0: 7}))
	f.requireSaved(entries{0: 7})
}

func fencedSaveChangesNothing(f fixture) {
	tokens := f.claim(0, 1, 2)
	require.NoError(f, f.save(tokens, entries{0: 1, 1: 1, 2: 1}))
	f.claim(1)
	f.requireFenced(f.save(tokens, entries{0: 2, 1: 2, 2: 2}), 1)
	delete(tokens, partition(1))
	f.requireFenced(f.save(tokens, entries{0: 2, 1: 2, 3: 2}), 1, 3)
	f.requireFenced(f.save(checkpoint.Tokens{partition(3): ""}, entries{3: 2}), 3)
	f.requireSaved(entries{0: 1, 1: 1, 2: 1})
}

func saveNeverMovesBackwards(f fixture) {
	tokens := f.claim(0, 1)
	require.NoError(f, f.save(tokens, entries{0: 5, 1: 5}))
	require.NoError(f, f.save(tokens, entries{0: 4, 1: 6}))
	require.NoError(f, f.store.Save(f.Context(), name, tokens, position.Set(mark.NewSet(mark.Progress{Partition: layout.Of(partition(0))}))))
	f.requireSaved(entries{0: 5, 1: 6})

	newerEvidence := position.Set(mark.NewSet(mark.Progress{
		Partition: layout.Of(partition(0)), Through: mark.NewID(7, 5, mark.Whole, 0), Head: mark.NewID(8, 0, mark.Whole, 0),
	}))
	require.NoError(f, f.store.Save(f.Context(), name, tokens, newerEvidence))
	f.requireSameSet(entries{1: 6}.set().Merge(newerEvidence), f.load().Set)
}

func ownersShareAView(f fixture) {
	require.NoError(f, f.save(f.claim(0, 1, 2), entries{0: 1, 1: 2, 2: 3}))
	a, b := f.claim(0), f.claim(1)
	maps.Copy(a, f.claim(2, 3))
	f.requireSaved(entries{0: 1, 1: 2, 2: 3})
	require.NoError(f, f.save(a, entries{0: 10, 3: 13}))
	require.NoError(f, f.save(b, entries{1: 11}))
	f.requireSaved(entries{0: 10, 1: 11, 2: 3, 3: 13})

	r, c, err := f.store.Claim(f.Context(), view(), partitions(4), position.Set{})
	require.NoError(f, err)
	inForce := maps.Clone(c)
	maps.Copy(inForce, a)
	maps.Copy(inForce, b)
	require.Equal(f, entries{0: 10, 1: 11, 2: 3, 3: 13}, entriesOf(r.Set))
	require.Equal(f, inForce, r.Tokens, "a claim returns every owner's tokens")
	require.Equal(f, inForce, f.load().Tokens)
}

func plainTopicIsItsPartitionZero(f fixture) {
	old := f.claim(0)
	_, plain, err := f.store.Claim(f.Context(), view(), []string{topic}, position.Set{})
	require.NoError(f, err)
	f.requireFenced(f.save(old, entries{0: 1}), 0)
	require.NoError(f, f.save(plain, entries{0: 2}))
	f.requireSaved(entries{0: 2})
}

func anotherViewIsRefused(f fixture) {
	tokens := f.claim(0)
	for _, other := range []checkpoint.View{
		{Name: name, Topics: []string{"refunds"}, Definition: "1"},
		{Name: name, Topics: []string{topic, "refunds"}, Definition: "1"},
		{Name: name, Topics: []string{topic}, Pattern: "refunds-.*", Definition: "1"},
		{Name: name, Topics: []string{topic}, Definition: "2"},
	} {
		_, _, err := f.store.Claim(f.Context(), other, partitions(0), position.Set{})
		require.ErrorIs(f, err, checkpoint.ErrMismatch)
	}
	require.NoError(f, f.save(tokens, entries{0: 1}), "a refused claim fences nobody")
	same := checkpoint.View{Name: name, Topics: []string{"orders", "public/default/orders"}, Definition: "1"}
	_, _, err := f.store.Claim(f.Context(), same, partitions(0), position.Set{})
	require.NoError(f, err)
}

func rewindReplacesAndFences(f fixture) {
	require.NoError(f, f.store.Rewind(f.Context(), view(), entries{0: 1}.set()))
	f.requireSaved(entries{0: 1})
	old := f.claim(0, 1, 2)
	require.NoError(f, f.save(old, entries{0: 5, 1: 5, 2: 5}))
	require.NoError(f, f.store.Rewind(f.Context(), view(), entries{0: 2, 1: 5}.set()))
	f.requireFenced(f.save(old, entries{0: 6}), 0, 1, 2)
	f.requireSaved(entries{0: 2, 1: 5})
	require.Empty(f, f.load().Tokens)

	rebuilt := view()
	rebuilt.Definition = "2"
	require.NoError(f, f.store.Rewind(f.Context(), rebuilt, entries{1: 5}.set()))
	require.Equal(f, rebuilt, f.load().View)
	require.NoError(f, f.store.Rewind(f.Context(), rebuilt, position.Set{}))
	f.requireSaved(entries{})
	_, _, err := f.store.Claim(f.Context(), view(), partitions(0), position.Set{})
	require.ErrorIs(f, err, checkpoint.ErrMismatch)
}

func deleteFencesForGood(f fixture) {
	old := f.claim(0)
	require.NoError(f, f.save(old, entries{0: 5}))
	require.NoError(f, f.store.Delete(f.Context(), name))
	f.requireFenced(f.save(old, entries{0: 6}), 0)
	f.requireNotFound()
	f.claim(0)
	f.requireFenced(f.save(old, entries{0: 6}), 0)
	f.requireSaved(entries{})
}

func namesAreTextAndStayApart(f fixture) {
	names := []string{`'; DROP TABLE "x"; -- $1 ?`, "../a/b\\c:%_ é世", "view", "VIEW", "view ", strings.Repeat("n", 255)}
	stored := map[string]entries{}
	for i, n := range names {
		v := view()
		v.Name, v.Definition = n, "<\"\x00\n&>"
		_, _, err := f.store.Claim(f.Context(), v, partitions(0), entries{0: int64(i)}.set())
		// A store of one view refuses every name but the first; any other takes them all.
		if i > 0 && len(stored) == 1 && errors.Is(err, checkpoint.ErrMismatch) {
			require.ErrorIs(f, f.store.Rewind(f.Context(), v, position.Set{}), checkpoint.ErrMismatch)
			require.ErrorIs(f, f.store.Delete(f.Context(), n), checkpoint.ErrMismatch)
			continue
		}
		require.NoError(f, err)
		stored[n] = entries{0: int64(i)}
	}
	for n, want := range stored {
		r, err := f.store.Load(f.Context(), n)
		require.NoError(f, err)
		require.Equal(f, n, r.Name)
		require.Equal(f, "<\"\x00\n&>", r.Definition)
		require.Equal(f, want, entriesOf(r.Set))
		require.NoError(f, f.store.Delete(f.Context(), n))
	}
}

func anyPartitionThatABrokerAllowsIsKept(f fixture) {
	const odd = "persistent://public/default/a\x1b\n'b "
	_, tokens, err := f.store.Claim(f.Context(), view(), []string{odd}, position.Set{})
	require.NoError(f, err)
	set := position.Set(mark.NewSet(mark.Progress{Partition: layout.Of(odd), Through: mark.NewID(7, 1, mark.Whole, 0)}))
	require.NoError(f, f.store.Save(f.Context(), name, tokens, set))
	r, err := f.store.Update(f.Context(), name, func(*checkpoint.Record) error { return nil })
	require.NoError(f, err)
	require.Equal(f, tokens, r.Tokens)
	f.requireSameSet(set, f.load().Set)
}

func badInputIsRefused(f fixture) {
	for _, bad := range []checkpoint.View{
		{Topics: []string{topic}},
		{Name: "a\x00b", Topics: []string{topic}},
		{Name: strings.Repeat("n", 256), Topics: []string{topic}},
		{Name: name},
		{Name: name, Topics: []string{"a/b"}},
		{Name: name, Topics: []string{topic}, Definition: "\xff"},
	} {
		_, _, err := f.store.Claim(f.Context(), bad, partitions(0), position.Set{})
		require.Error(f, err)
		require.Error(f, f.store.Rewind(f.Context(), bad, position.Set{}))
	}
	_, _, err := f.store.Claim(f.Context(), view(), []string{""}, position.Set{})
	require.Error(f, err)
	require.Error(f, f.store.Delete(f.Context(), ""))
	f.requireNotFound()
}

func endedContextChangesNothing(f fixture) {
	tokens := f.claim(0)
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	_, err := f.store.Load(ctx, name)
	require.ErrorIs(f, err, context.Canceled)
	_, _, err = f.store.Claim(ctx, view(), partitions(0), position.Set{})
	require.ErrorIs(f, err, context.Canceled)
	require.ErrorIs(f, f.store.Save(ctx, name, tokens, entries{0: 9}.set()), context.Canceled)
	_, err = f.store.Update(ctx, name, moveTo(entries{0: 9}))
	require.ErrorIs(f, err, context.Canceled)
	require.ErrorIs(f, f.store.Rewind(ctx, view(), position.Set{}), context.Canceled)
	require.ErrorIs(f, f.store.Delete(ctx, name), context.Canceled)
	require.NoError(f, f.save(tokens, entries{0: 1}))
	f.requireSaved(entries{0: 1})
}

func manyPartitions(f fixture) {
	var indexes []int32
	want := entries{}
	for i := range int32(300) {
		indexes, want[i] = append(indexes, i), int64(i)
	}
	require.NoError(f, f.save(f.claim(indexes...), want))
	f.requireSaved(want)
	require.NoError(f, f.store.Delete(f.Context(), name))
	f.requireNotFound()
}
