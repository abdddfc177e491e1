// Package storetest checks that a checkpoint.Store keeps its contract.
//
//	func TestMyStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) checkpoint.Store {
//			return checkpoint.NewStore(newEmptyBackend(t))
//		})
//	}
//
// It covers round trips, fencing, shared views, patterns, updating, rewinding, deleting,
// concurrent use and contexts, which is all that a projection asks of its Store. It
// cannot tell whether a change would survive a power cut, nor whether Durable is
// true to the store: a view keeps a hold by default only if that reports true.
package storetest

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// Run runs the suite as subtests of t. Each calls open once, for an empty store.
// A store that holds only one view must answer checkpoint.ErrMismatch for others.
func Run(t *testing.T, open func(t *testing.T) checkpoint.Store) {
	for _, c := range []struct {
		name  string
		check func(fixture)
	}{
		{"LoadCreatesNothing", loadCreatesNothing},
		{"RecordsComeBackExactly", recordsComeBackExactly},
		{"StartCountsOnlyOnce", startCountsOnlyOnce},
		{"ClaimFencesTheEarlierOwner", claimFencesTheEarlierOwner},
		{"FencedSaveChangesNothing", fencedSaveChangesNothing},
		{"SaveNeverMovesBackwards", saveNeverMovesBackwards},
		{"OwnersShareAView", ownersShareAView},
		{"PlainTopicIsItsPartitionZero", plainTopicIsItsPartitionZero},
		{"AnotherViewIsRefused", anotherViewIsRefused},
		{"RewindReplacesAndFences", rewindReplacesAndFences},
		{"UpdateStoresWhatChangeLeaves", updateStoresWhatChangeLeaves},
		{"UpdateChangesTheTopics", updateChangesTheTopics},
		{"FailedUpdateChangesNothing", failedUpdateChangesNothing},
		{"ReadingIsKeptAndIsNoMismatch", readingIsKeptAndIsNoMismatch},
		{"APatternGainsAndLosesTopics", aPatternGainsAndLosesTopics},
		{"DeleteFencesForGood", deleteFencesForGood},
		{"NamesAreTextAndStayApart", namesAreTextAndStayApart},
		{"AnyPartitionThatABrokerAllowsIsKept", anyPartitionThatABrokerAllowsIsKept},
		{"BadInputIsRefused", badInputIsRefused},
		{"EndedContextChangesNothing", endedContextChangesNothing},
		{"ManyPartitions", manyPartitions},
		{"ConcurrentOwnersLoseNoSave", concurrentOwnersLoseNoSave},
		{"ConcurrentClaimsLeaveOneOwner", concurrentClaimsLeaveOneOwner},
		{"UpdatesAndSavesLoseNothing", updatesAndSavesLoseNothing},
		{"ClaimSeesEveryAcceptedSave", claimSeesEveryAcceptedSave},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(fixture{t, open(t)}) })
	}
}

const (
	name  = "orders-view"
	topic = "persistent://public/default/orders"
)

func view() checkpoint.View {
	return checkpoint.View{Name: name, Topics: []string{topic}, Definition: "1"}
}

// entries gives the entry reached in each partition, by index.
type entries map[int32]int64

func (e entries) set() position.Set {
	var parts []mark.Progress
	for index, entry := range e {
		parts = append(parts, mark.Progress{Partition: layout.Of(partition(index)), Through: mark.NewID(7, entry, mark.Whole, index)})
	}
	return position.Set(mark.NewSet(parts...))
}

func entriesOf(s position.Set) entries {
	e := entries{}
	for p := range mark.Set(s).All() {
		index := p.Partition.Index()
		e[index] = p.Through.Entry()
	}
	return e
}

func partition(index int32) string { return layout.Of(topic).Partition(index).String() }

func partitions(indexes ...int32) []string {
	names := make([]string, len(indexes))
	for i, index := range indexes {
		names[i] = partition(index)
	}
	return names
}

type fixture struct {
	*testing.T
	store checkpoint.Store
}

func (f fixture) claim(indexes ...int32) checkpoint.Tokens {
	f.Helper()
	_, tokens, err := f.store.Claim(f.Context(), view(), partitions(indexes...), position.Set{})
	require.NoError(f, err)
	require.Len(f, tokens, len(indexes))
	return tokens
}

func (f fixture) save(tokens checkpoint.Tokens, e entries) error {
	return f.store.Save(f.Context(), name, tokens, e.set())
}

func (f fixture) load() checkpoint.Record {
	f.Helper()
	r, err := f.store.Load(f.Context(), name)
	require.NoError(f, err)
	return r
}

func (f fixture) requireSaved(want entries) {
	f.Helper()
	require.Equal(f, want, entriesOf(f.load().Set))
}

func (f fixture) requireNotFound() {
	f.Helper()
	_, err := f.store.Load(f.Context(), name)
	require.ErrorIs(f, err, checkpoint.ErrNotFound)
}

func (f fixture) requireFenced(err error, indexes ...int32) {
	f.Helper()
	require.ErrorIs(f, err, checkpoint.ErrFenced)
	var fenced *checkpoint.FencedError
	require.ErrorAs(f, err, &fenced)
	require.Equal(f, partitions(indexes...), fenced.Partitions)
}

func (f fixture) requireSameSet(want, got position.Set) {
	f.Helper()
	wantJSON, err := json.Marshal(want)
	require.NoError(f, err)
	gotJSON, err := json.Marshal(got)
	require.NoError(f, err)
	require.JSONEq(f, string(wantJSON), string(gotJSON))
}
