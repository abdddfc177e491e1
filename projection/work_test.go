package projection_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

var orders = map[string]projection.Order{
	"by key": projection.ByKey, "by partition": projection.ByPartition, "unordered": projection.Unordered,
}

func (f *fixture) inBatches() {
	handle := f.opts.Handle
	f.opts.Handle = nil
	f.opts.HandleBatch = func(ctx context.Context, batch []reader.Message) error {
		for _, m := range batch {
			if err := handle(ctx, m); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestWorkersKeepTheOrderAskedFor(t *testing.T) {
	for name, order := range orders {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 3)
			f.send(2100)
			f.opts.Workers, f.opts.Order = 4, order
			f.opts.Handle = func(ctx context.Context, m reader.Message) error {
				runtime.Gosched()
				return f.tally.Handle(ctx, m)
			}
			f.catchUp()

			require.Equal(t, testbroker.Numbers(0, 2100), f.tally.Sorted())
			// Numbers that agree modulo 3 share a partition, and modulo 21 also a key.
			modulus := map[projection.Order]int{projection.ByKey: 21, projection.ByPartition: 3, projection.Unordered: 2100}[order]
			last := map[int]int{}
			for _, n := range f.tally.Numbers() {
				require.GreaterOrEqual(t, n, last[n%modulus])
				last[n%modulus] = n
			}
		})
	}
}

func TestAllWorkersRunAtOnce(t *testing.T) {
	for _, order := range []projection.Order{projection.ByPartition, projection.Unordered} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			f := setUp(t, 4)
			f.send(4)
			var together sync.WaitGroup
			together.Add(4)
			f.opts.Workers, f.opts.Order = 4, order
			f.opts.Handle = func(context.Context, reader.Message) error {
				together.Done()
				together.Wait()
				return nil
			}
			f.catchUp()
			assert.True(t, f.saved().Covers(f.through(3)))
		})
	}
}

func TestBatchesAreWhatWaitsUpToMaxBatch(t *testing.T) {
	f := setUp(t, 0)
	f.send(500)
	stuck, release := f.stickAt(0)
	f.inBatches()
	handle, largest := f.opts.HandleBatch, 0
	f.opts.MaxBatch = 40
	f.opts.HandleBatch = func(ctx context.Context, batch []reader.Message) error {
		largest = max(largest, len(batch))
		return handle(ctx, batch)
	}
	v := f.start()
	viewtest.Receive(t, stuck)
	awaitUnfinished(t, v, 500)
	close(release)
	require.NoError(t, v.WaitCaughtUp(f.ctx))
	v.Stop(t)

	assert.Equal(t, testbroker.Numbers(0, 500), f.tally.Numbers())
	assert.LessOrEqual(t, largest, 40)
	assert.Greater(t, largest, 20)
}

func awaitUnfinished(t *testing.T, v viewtest.View, n int) {
	viewtest.Await(t, "the messages wait", func() bool {
		parts := v.Status().Partitions
		return len(parts) > 0 && parts[0].Unfinished >= n
	})
}

func TestFilteredMessagesCountAsProcessed(t *testing.T) {
	f := setUp(t, 0)
	f.send(30)
	f.opts.Filter = func(m reader.Message) bool { return testbroker.Number(m)%10 == 3 }
	f.catchUp()
	assert.Equal(t, []int{3, 13, 23}, f.tally.Numbers())
	assert.True(t, f.saved().Covers(f.through(29)))
}

func TestCoalescingKeepsTheNewestAndHoldsTheWatermarkForIt(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	f.opts.Coalesce = true
	stuckFirst, releaseFirst := f.stickAt(0)
	stuckLast, releaseLast := f.stickAt(70)
	v := f.start()
	viewtest.Receive(t, stuckFirst)
	f.send(70)
	f.Send(t, f.topic, testbroker.Messages{First: 71, Count: 3}) // with no key
	awaitUnfinished(t, v, 74)
	close(releaseFirst)

	viewtest.Receive(t, stuckLast)
	var lagging *projection.LaggingError
	require.ErrorAs(t, v.WaitForID(briefly(t), f.topic, f.sent[7]), &lagging, "message 70, which replaces 7, is not in the view yet")
	close(releaseLast)
	require.NoError(t, v.WaitForHead(f.ctx))
	assert.Equal(t, append([]int{0}, testbroker.Numbers(64, 74)...), f.tally.Numbers())
}

func TestOneStuckMessageBoundsWhatIsRead(t *testing.T) {
	for name, bound := range map[string]func(*projection.Options){
		"count": func(o *projection.Options) { o.MaxUnfinished = 50 },
		"bytes": func(o *projection.Options) { o.MaxUnfinishedBytes = 50 * 100 },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 0)
			f.send(1000)
			bound(&f.opts)
			f.opts.Workers, f.opts.Order = 4, projection.Unordered
			stuck, release := f.stickAt(0)
			v := f.start()
			viewtest.Receive(t, stuck)
			viewtest.Await(t, "the others are done", func() bool { return len(f.tally.Numbers()) >= 49 })
			require.Error(t, v.WaitFor(briefly(t), f.through(0)))

			part := v.Status().Partitions[0]
			assert.Zero(t, part.Received.Compare(position.Of(f.sent[49])))
			assert.Equal(t, testbroker.Numbers(1, 50), f.tally.Sorted())
			require.NotNil(t, part.Oldest)
			assert.Zero(t, part.Oldest.Position.Compare(position.Of(f.sent[0])))

			close(release)
			require.NoError(t, v.WaitCaughtUp(f.ctx))
			assert.Equal(t, testbroker.Numbers(0, 1000), f.tally.Sorted())
		})
	}
}

func TestAMessageLargerThanTheByteBoundGetsThrough(t *testing.T) {
	f := setUp(t, 0)
	f.send(5)
	f.opts.MaxUnfinishedBytes = 1
	f.catchUp()
	assert.Equal(t, testbroker.Numbers(0, 5), f.tally.Numbers())
}

func TestCleanStopsRepeatNothing(t *testing.T) {
	for name, order := range orders {
		for _, batches := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, batches %t", name, batches), func(t *testing.T) {
				const total = 3000
				f := setUp(t, 3)
				f.send(total)
				f.opts.Workers, f.opts.Order, f.opts.MaxBatch, f.opts.MaxUnfinished = 4, order, 17, 400
				for handled := 0; handled < total; handled = len(f.tally.Numbers()) {
					ctx, cancel := context.WithCancel(f.ctx)
					var left atomic.Int64
					left.Store(int64(min(300, total-handled)))
					f.opts.Handle = func(ctx context.Context, m reader.Message) error {
						if left.Add(-1) == 0 {
							cancel()
						}
						if m.Key() == "3" {
							time.Sleep(50 * time.Microsecond) // lets one worker trail the others
						}
						return f.tally.Handle(ctx, m)
					}
					if f.opts.HandleBatch = nil; batches {
						f.inBatches()
					}
					require.NoError(t, viewtest.New(t, f.client, f.opts).Run(ctx))
					cancel()
				}
				assert.Equal(t, testbroker.Numbers(0, total), f.tally.Sorted())
			})
		}
	}
}

func TestAStopDoesNotWaitForWorkThatHasNotBegun(t *testing.T) {
	f := setUp(t, 0)
	f.send(1000)
	stuck, _ := f.stickAt(5)
	f.opts.StopTimeout = 500 * time.Millisecond
	v := f.start()
	viewtest.Receive(t, stuck)
	v.Stop(t)
	assert.Equal(t, testbroker.Numbers(0, 5), f.tally.Numbers())
	assert.True(t, f.saved().Covers(f.through(4)))
	assert.False(t, f.saved().Covers(f.through(5)), "the cancelled message is not saved")
}

func TestUntilEndsTheRunWithAllSaved(t *testing.T) {
	f := setUp(t, 3)
	f.send(100)
	f.opts.Until, f.opts.Workers = seek.Latest(), 3
	v := f.start()
	require.NoError(t, v.Result(t))
	assert.Equal(t, testbroker.Numbers(0, 100), f.tally.Sorted())
	assert.True(t, f.saved().Covers(f.through(99)))
	assert.ErrorContains(t, v.WaitCaughtUp(f.ctx), "Until")

	f.send(5)
	require.NoError(t, v.Run(f.ctx))
	assert.Equal(t, testbroker.Numbers(0, 105), f.tally.Sorted())
}

func TestHooksCountWhatHappens(t *testing.T) {
	f := setUp(t, 0)
	f.send(20)
	f.before(4, func(context.Context) error { return errBroken })
	store := f.flaky()
	var (
		handled, failed, skipped int
		saves                    []error
	)
	f.opts.Retry, f.opts.SkipFailed = atOnce(3), func(*projection.HandlerError) bool { return true }
	f.opts.Hooks = projection.Hooks{
		Handled: func(n int) { handled += n },
		Failed:  func(error) { failed++ },
		Skipped: func(error) { skipped++ },
		Saved: func(err error) {
			saves = append(saves, err)
			store.down.Store(false)
		},
	}
	f.catchUp().Stop(t)
	assert.Equal(t, []int{19, 3, 1}, []int{handled, failed, skipped})
	assert.ErrorIs(t, saves[0], errBroken)
	assert.Equal(t, 1, slices.Index(saves, nil))
}

func TestACleanStopOfASlowCoalescingViewRepeatsNothing(t *testing.T) {
	f := setUp(t, 0)
	f.Send(t, f.topic, testbroker.Messages{Count: 1000, Batch: 1000, Key: strconv.Itoa})
	f.opts.Coalesce, f.opts.StopTimeout = true, 5*time.Second
	f.opts.Handle = func(ctx context.Context, m reader.Message) error {
		time.Sleep(10 * time.Millisecond)
		return f.tally.Handle(ctx, m)
	}
	v := f.start()
	viewtest.Await(t, "some are handled", func() bool { return len(f.tally.Numbers()) > 5 })
	v.Stop(t)
	f.opts.Handle = f.tally.Handle
	f.catchUp()
	assert.Equal(t, 1000, len(f.tally.Numbers()))
}

func TestAStopHandlesWhatALaterMessageWouldHaveReplaced(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	f.opts.Coalesce = true
	stuckFirst, releaseFirst := f.stickAt(0)
	stuck, release := f.stickAt(8)
	v := f.start()
	viewtest.Receive(t, stuckFirst)
	f.send(14) // 8 to 14 replace 1 to 7
	awaitUnfinished(t, v, 15)
	close(releaseFirst)
	viewtest.Receive(t, stuck)
	v.Cancel()
	close(release)
	require.NoError(t, v.Result(t))
	assert.True(t, f.saved().Covers(f.through(8)))

	f.catchUp()
	numbers := f.tally.Sorted()
	assert.Subset(t, numbers, testbroker.Numbers(8, 15))
	assert.Len(t, slices.Compact(slices.Clone(numbers)), len(numbers), "nothing is repeated")
}
