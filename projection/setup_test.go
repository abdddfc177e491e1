package projection_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
)

// These tests use the in-memory broker. Those in integration/projection use a real one.
func TestMain(m *testing.M) { testbroker.Main(m) }

var errBroken = errors.New("broken")

// A fixture is a topic, and the options of a view that tallies it.
type fixture struct {
	*testbroker.Broker
	t      *testing.T
	ctx    context.Context
	memory *pulsartest.Broker
	client pulsar.Client
	topic  string
	sent   []pulsar.MessageID
	tally  *viewtest.Tally
	opts   projection.Options
}

func setUp(t *testing.T, partitions int) *fixture {
	t.Parallel()
	f := &fixture{t: t, ctx: testbroker.Context(t), tally: &viewtest.Tally{}}
	f.memory = pulsartest.New(t, pulsartest.Options{EntryIndex: true})
	f.Broker = scenario.InMemory(f.memory)
	f.client, f.topic = f.Client(t), f.PartitionedTopic(t, partitions)
	f.opts = viewtest.Options(f.topic, f.tally.Handle)
	return f
}

// send adds numbered messages, in batches of 10, with the keys 0 to 6 in turn.
func (f *fixture) send(count int) {
	f.sent = append(f.sent, f.Send(f.t, f.topic, testbroker.Messages{
		First: len(f.sent), Count: count, Batch: min(count, 10), Size: 100, Key: func(n int) string { return strconv.Itoa(n % 7) },
	})...)
}

func (f *fixture) start() viewtest.View   { return viewtest.Start(f.t, f.client, f.opts) }
func (f *fixture) catchUp() viewtest.View { return viewtest.CatchUp(f.t, f.client, f.opts) }
func (f *fixture) saved() position.Set    { return viewtest.Saved(f.t, f.opts.Store) }

// through is the Set of the messages up to and including number n.
func (f *fixture) through(n int) position.Set { return viewtest.Through(f.t, f.topic, f.sent[:n+1]...) }

// before runs hook ahead of the handler for message n, and fails with its error.
func (f *fixture) before(n int, hook func(context.Context) error) {
	handle := f.opts.Handle
	f.opts.Handle = func(ctx context.Context, m reader.Message) error {
		if testbroker.Number(m) == n {
			if err := hook(ctx); err != nil {
				return err
			}
		}
		return handle(ctx, m)
	}
}

// stickAt holds the handler at message n until release is closed.
func (f *fixture) stickAt(n int) (stuck, release chan struct{}) {
	stuck, release = make(chan struct{}, 1), make(chan struct{})
	f.before(n, func(ctx context.Context) error {
		stuck <- struct{}{}
		select {
		case <-release:
		case <-f.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
		return nil
	})
	return stuck, release
}

func atOnce(attempts int) projection.RetryPolicy {
	return func(failed int, _ error) (time.Duration, bool) { return 0, failed < attempts }
}

// A flakyStore refuses saves while it is down, and obeys contexts.
type flakyStore struct {
	checkpoint.Store
	down atomic.Bool
}

func (s *flakyStore) Save(ctx context.Context, name string, tokens checkpoint.Tokens, set position.Set) error {
	if s.down.Load() {
		return errBroken
	}
	return s.Store.Save(ctx, name, tokens, set)
}

func (f *fixture) flaky() *flakyStore {
	store := &flakyStore{Store: f.opts.Store}
	store.down.Store(true)
	f.opts.Store = store
	return store
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
