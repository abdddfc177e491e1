package storetest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
)

const (
	writers = 4
	rounds  = 15
)

// together runs work once for each writer, all at the same time.
func (f fixture) together(work func(writer int32) error) {
	f.Helper()
	var group sync.WaitGroup
	start := make(chan struct{})
	for writer := range int32(writers) {
		group.Go(func() {
			<-start
			assert.NoError(f, work(writer))
		})
	}
	close(start)
	group.Wait()
}

func concurrentOwnersLoseNoSave(f fixture) {
	f.together(func(writer int32) error {
		a, b := writer, writer+writers
		_, tokens, err := f.store.Claim(f.Context(), view(), partitions(a, b), position.Set{})
		if err != nil {
			return err
		}
		for entry := int64(1); entry <= rounds; entry++ {
			if err := f.save(tokens, entries{a: entry, b: entry}); err != nil {
				return err
			}
			r, err := f.store.Load(f.Context(), name)
			if err != nil {
				return err
			}
			seen := entriesOf(r.Set)
			if seen[a] != entry {
				return fmt.Errorf("saved entry %d of partition %d, then loaded %v", entry, a, seen)
			}
			for other := range int32(writers) {
				if seen[other] != seen[other+writers] {
					return fmt.Errorf("loaded half of a save: %v", seen)
				}
			}
		}
		return nil
	})
	want := entries{}
	for index := range int32(2 * writers) {
		want[index] = rounds
	}
	f.requireSaved(want)
}

func concurrentClaimsLeaveOneOwner(f fixture) {
	for range 5 {
		require.NoError(f, f.store.Delete(f.Context(), name))
		var (
			tokens  [writers]checkpoint.Tokens
			records [writers]checkpoint.Record
		)
		f.together(func(writer int32) (err error) {
			records[writer], tokens[writer], err = f.store.Claim(f.Context(), view(), partitions(0, 1), entries{0: int64(writer)}.set())
			return err
		})
		owners := 0
		for writer := range writers {
			f.requireSameSet(records[0].Set, records[writer].Set)
			if err := f.save(tokens[writer], entries{0: 9}); err != nil {
				f.requireFenced(err, 0, 1)
			} else {
				owners++
			}
		}
		require.Equal(f, 1, owners)
	}
}

// claimSeesEveryAcceptedSave is what exactly-once rests on: rivals that each
// claim and then add one must count every accepted save once.
func claimSeesEveryAcceptedSave(f fixture) {
	var accepted [writers]int64
	f.together(func(writer int32) error {
		for range rounds {
			r, tokens, err := f.store.Claim(f.Context(), view(), partitions(0), entries{0: 0}.set())
			if err != nil {
				return err
			}
			if err := f.save(tokens, entries{0: entriesOf(r.Set)[0] + 1}); err == nil {
				accepted[writer]++
			} else if !errors.Is(err, checkpoint.ErrFenced) {
				return err
			}
		}
		return nil
	})
	var total int64
	for _, n := range accepted {
		total += n
	}
	require.Positive(f, total)
	f.requireSaved(entries{0: total})
}
