package dispatch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader"
)

var partitions = []string{"t-partition-0", "t-partition-1", "t-partition-2"}

type fake struct {
	pulsar.Message
	n              int
	partition, key string
}

func (f fake) Topic() string   { return f.partition }
func (f fake) Key() string     { return f.key }
func (f fake) Payload() []byte { return []byte("1234") }

func message(n, partition int, key string) reader.Message {
	return reader.Message{Message: fake{n: n, partition: partitions[partition], key: key}}
}

func routesOf(workers int, partitions []string) *Routes {
	routes := NewRoutes(workers)
	routes.Add(layout.OfAll(partitions)...)
	return routes
}

func of(m reader.Message) fake { return m.Message.(fake) }

func after(n int) mark.Set {
	return mark.NewSet(mark.Progress{Partition: layout.Of("t"), Through: mark.NewID(1, int64(n), mark.Whole, 0)})
}

// A record checks each call against the promises as it comes.
type record struct {
	t    *testing.T
	opts Options

	mu            sync.Mutex
	applied, done map[int]bool
	// last is the newest message applied of each sequence whose order is kept.
	last map[string]int
	// ends gives, for each message, the last of its run.
	ends []int
}

func (r *record) sequence(f fake) string {
	if r.opts.ByKey || r.opts.Coalesce {
		return f.partition + "/" + f.key
	}
	return f.partition
}

func (r *record) apply(_ context.Context, batch []reader.Message, through mark.Set) error {
	runtime.Gosched()
	r.mu.Lock()
	defer r.mu.Unlock()
	assert.NotEmpty(r.t, batch)
	assert.LessOrEqual(r.t, len(batch), r.opts.MaxBatch)
	assert.Equal(r.t, after(r.ends[of(batch[len(batch)-1]).n]), through)
	for _, m := range batch {
		f := of(m)
		assert.False(r.t, r.applied[f.n] || r.done[f.n], "%d came again", f.n)
		if before, ok := r.last[r.sequence(f)]; ok && !r.opts.Unordered {
			assert.Less(r.t, before, f.n)
		}
		r.applied[f.n], r.last[r.sequence(f)] = true, f.n
	}
	return nil
}

func (r *record) finish(messages []reader.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range messages {
		f := of(m)
		replaced := r.opts.Coalesce && f.key != "" && r.last[r.sequence(f)] > f.n
		assert.True(r.t, r.applied[f.n] || replaced || !r.opts.Filter(m), "%d is done, and has had no effect", f.n)
		assert.False(r.t, r.done[f.n], "%d is done twice", f.n)
		r.done[f.n] = true
	}
}

func randomOptions(random *rand.Rand) Options {
	o := Options{
		Workers: 1 + random.IntN(4), MaxBatch: []int{1, 3, 50}[random.IntN(3)],
		MaxUnfinished: 1 + random.IntN(60), MaxUnfinishedBytes: 1 << 20, Coalesce: random.IntN(2) == 0,
		Filter: func(m reader.Message) bool { return of(m).n%7 != 3 },
	}
	o.Routes = routesOf(o.Workers, partitions)
	switch random.IntN(4) {
	case 0:
		o.ByKey = true
	case 1:
		o.Unordered, o.Coalesce = true, false
	case 2:
		o.Commits = true
	}
	return o
}

func TestOrderLimitsAndAStopHoldUnderAnyOptions(t *testing.T) {
	const count = 120
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			r := &record{t: t, opts: randomOptions(random), applied: map[int]bool{}, done: map[int]bool{}, last: map[string]int{}}
			r.opts.Apply, r.opts.Done, r.opts.Fail = r.apply, r.finish, func(err error) { t.Error(err) }
			d := Start(t.Context(), r.opts)
			var all []reader.Message
			for oldest := 0; len(all) < count; {
				room, _ := d.Room(t.Context())
				first, size := len(all), 1+random.IntN(room)
				r.mu.Lock()
				for range size {
					all = append(all, message(len(all), random.IntN(len(partitions)), []string{"", "a", "b", "c"}[random.IntN(4)]))
					r.ends = append(r.ends, first+size-1)
				}
				for r.done[oldest] {
					oldest++
				}
				r.mu.Unlock()
				require.LessOrEqual(t, len(all)-oldest, r.opts.MaxUnfinished)
				require.True(t, d.Add(all[first:], after(len(all)-1)))
			}
			drained := seed%2 == 0
			if drained {
				d.Drain(t.Context())
			}
			d.Stop()

			if drained {
				require.Len(t, r.done, len(all))
			}
			// A commit is of whole runs of its partitions. Anything else leaves no hole at all.
			for _, left := range all {
				for _, m := range all {
					l, f := of(left), of(m)
					bound := l.n < f.n
					if r.opts.Commits {
						bound = l.partition == f.partition && r.ends[l.n] <= r.ends[f.n]
					}
					if bound && !r.done[l.n] && r.applied[f.n] {
						t.Fatalf("%d was applied and %d was left", f.n, l.n)
					}
				}
			}
		})
	}
}

func simple(apply func() error, fail func(error)) Options {
	return Options{
		Routes: routesOf(1, partitions[:1]), Workers: 1, MaxBatch: 1, MaxUnfinished: 100, MaxUnfinishedBytes: 16,
		Apply: func(context.Context, []reader.Message, mark.Set) error { return apply() }, Done: func([]reader.Message) {}, Fail: fail,
	}
}

func TestARunWithAMessageOfAnotherPartitionIsLeftWhole(t *testing.T) {
	d := Start(t.Context(), simple(func() error { return errors.New("applied") }, func(err error) { t.Error(err) }))
	assert.False(t, d.Add([]reader.Message{message(0, 0, ""), message(1, 1, "")}, mark.Set{}))
	d.Drain(t.Context())
	d.Stop()
}

func TestBytesFillTheWindowUntilTheOldestIsDone(t *testing.T) {
	release := make(chan struct{})
	d := Start(t.Context(), simple(func() error { <-release; return nil }, func(err error) { t.Error(err) }))
	defer d.Stop()
	d.Add(slices.Repeat([]reader.Message{message(0, 0, "")}, 4), mark.Set{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	count, _ := d.Room(ended)
	assert.Zero(t, count)

	close(release)
	count, bytes := d.Room(t.Context())
	assert.Equal(t, 25, count)
	assert.EqualValues(t, 4, bytes)
}

func TestAWorkerThatEndsSaysWhy(t *testing.T) {
	broken := errors.New("broken")
	for want, apply := range map[error]func() error{
		broken:    func() error { return broken },
		errExited: func() error { runtime.Goexit(); return nil },
	} {
		failed := make(chan error, 1)
		d := Start(t.Context(), simple(apply, func(err error) { failed <- err }))
		d.Add([]reader.Message{message(0, 0, "")}, mark.Set{})
		assert.Equal(t, want, <-failed)
		d.Stop()
	}
}
