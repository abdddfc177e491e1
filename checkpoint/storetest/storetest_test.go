package storetest_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/storetest"
	"github.com/pulsarseek/pulsarseek/position"
)

const envFault = "STORETEST_FAULT"

// faulty is a Backend with the named fault, or with none.
type faulty struct {
	fault  string
	mu     sync.Mutex
	values map[string][]byte
}

func (b *faulty) key(name string) string {
	if b.fault == "folds case" {
		return strings.ToLower(name)
	}
	return name
}

func (b *faulty) Get(_ context.Context, name string) ([]byte, error) {
	if b.fault == "never compares" {
		defer time.Sleep(time.Millisecond) // as a network would, so that writers overlap
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.values[b.key(name)], nil
}

func (b *faulty) CompareAndSet(_ context.Context, name string, old, next []byte) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.fault != "never compares" && !bytes.Equal(b.values[b.key(name)], old):
		return false, nil
	case b.fault == "never deletes" && next == nil:
		return true, nil
	case b.fault == "cuts values short":
		next = next[:min(len(next), 4096)]
	}
	b.values[b.key(name)] = next
	return true, nil
}

type hidesFencing struct{ checkpoint.Store }

func (s hidesFencing) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	if err := s.Store.Save(ctx, name, tokens, set); !errors.Is(err, checkpoint.ErrFenced) {
		return err
	}
	return nil
}

// updatesInTwoSteps lets other changes come between its load and its write.
type updatesInTwoSteps struct{ checkpoint.Store }

func (s updatesInTwoSteps) Update(ctx context.Context, name string, change func(*checkpoint.Record) error) (checkpoint.Record, error) {
	loaded, err := s.Load(ctx, name)
	if err != nil {
		return loaded, err
	}
	time.Sleep(time.Millisecond) // as a network would, so that writers overlap
	return s.Store.Update(ctx, name, func(r *checkpoint.Record) error {
		*r = loaded
		return change(r)
	})
}

type dropsReading struct{ checkpoint.Store }

func (s dropsReading) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	view.Reading = nil
	return s.Store.Claim(ctx, view, partitions, start)
}

// claimsBadly has one of the faults that only a pattern or a shared view would meet.
type claimsBadly struct {
	checkpoint.Store
	fault string
}

func (s claimsBadly) Claim(ctx context.Context, view checkpoint.View, partitions []string, start position.Set) (checkpoint.Record, checkpoint.Tokens, error) {
	switch {
	case s.fault == "needs topics" && len(view.Topics) == 0:
		return checkpoint.Record{}, nil, errors.New("no topics")
	case s.fault == "skips an empty claim" && len(partitions) == 0:
		return checkpoint.Record{View: view, Set: start}, nil, nil
	}
	r, tokens, err := s.Store.Claim(ctx, view, partitions, start)
	if s.fault == "hides others' tokens" {
		r.Tokens = tokens
	}
	return r, tokens, err
}

type rewindsWithOldReading struct{ checkpoint.Store }

func (s rewindsWithOldReading) Rewind(ctx context.Context, view checkpoint.View, to position.Set) error {
	old, _ := s.Load(ctx, view.Name)
	view.Reading = old.Reading
	return s.Store.Rewind(ctx, view, to)
}

// TestSuite passes, unless TestSuiteFailsBrokenStores runs it with a fault.
func TestSuite(t *testing.T) {
	fault := os.Getenv(envFault)
	storetest.Run(t, func(*testing.T) checkpoint.Store {
		store := checkpoint.NewStore(&faulty{fault: fault, values: map[string][]byte{}})
		switch fault {
		case "hides fencing":
			return hidesFencing{store}
		case "updates in two steps":
			return updatesInTwoSteps{store}
		case "drops the reading":
			return dropsReading{store}
		case "needs topics", "skips an empty claim", "hides others' tokens":
			return claimsBadly{store, fault}
		case "keeps the old reading":
			return rewindsWithOldReading{store}
		}
		return store
	})
}

func TestSuiteFailsBrokenStores(t *testing.T) {
	for fault, check := range map[string]string{
		"never compares":        "ConcurrentOwnersLoseNoSave",
		"never deletes":         "DeleteFencesForGood",
		"cuts values short":     "ManyPartitions",
		"folds case":            "NamesAreTextAndStayApart",
		"updates in two steps":  "UpdatesAndSavesLoseNothing",
		"drops the reading":     "ReadingIsKeptAndIsNoMismatch",
		"needs topics":          "APatternGainsAndLosesTopics",
		"skips an empty claim":  "APatternGainsAndLosesTopics",
		"hides others' tokens":  "OwnersShareAView",
		"keeps the old reading": "ReadingIsKeptAndIsNoMismatch",
		"hides fencing":         "ClaimFencesTheEarlierOwner",
	} {
		t.Run(fault, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSuite$/^"+check+"$")
			child.Env = append(os.Environ(), envFault+"="+fault)
			output, err := child.CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(output), "--- FAIL: TestSuite/"+check)
		})
	}
}
