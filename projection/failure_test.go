package projection_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestAFailureIsRetriedAndThenStopsTheRunAtItsPosition(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"error": func(context.Context) error { return errBroken },
		"panic": func(context.Context) error { panic(errBroken) },
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, 0)
			f.send(20)
			f.before(12, fail)
			f.opts.Retry = atOnce(3)
			v := f.start()

			err := v.Result(t)
			var failed *projection.HandlerError
			require.ErrorAs(t, err, &failed)
			assert.ErrorIs(t, err, errBroken)
			assert.Equal(t, 3, failed.Attempts)
			assert.Equal(t, f.topic, failed.Partition)
			assert.Zero(t, failed.Position.Compare(position.Of(f.sent[12])))
			assert.ErrorContains(t, err, failed.Position.String())
			assert.True(t, f.saved().Covers(f.through(11)))
			assert.False(t, f.saved().Covers(f.through(12)))

			assert.Equal(t, err, v.Status().Err)
			assert.ErrorIs(t, v.WaitCaughtUp(f.ctx), projection.ErrStopped)
			assert.ErrorIs(t, v.WaitForHead(f.ctx), errBroken)
			assert.NoError(t, v.WaitFor(f.ctx, f.through(11)))
		})
	}
}

func TestARetryThatSucceedsKeepsTheOrder(t *testing.T) {
	f := setUp(t, 0)
	f.send(10)
	calls := 0
	f.before(4, func(context.Context) error {
		if calls++; calls < 3 {
			panic("not yet")
		}
		return nil
	})
	f.catchUp()
	assert.Equal(t, testbroker.Numbers(0, 10), f.tally.Numbers())
}

func TestAHandlerThatEndsItsGoroutineStopsTheRun(t *testing.T) {
	f := setUp(t, 0)
	f.send(1)
	f.before(0, func(context.Context) error {
		runtime.Goexit()
		return nil
	})
	assert.ErrorContains(t, f.start().Result(t), "without returning")
}

func TestOnlyTheMessageAtFaultInABatchIsSkipped(t *testing.T) {
	f := setUp(t, 0)
	f.send(20)
	f.opts.Handle, f.opts.Retry = nil, atOnce(2)
	f.opts.HandleBatch = func(ctx context.Context, batch []reader.Message) error {
		for _, m := range batch {
			if testbroker.Number(m) == 12 {
				return errBroken
			}
		}
		for _, m := range batch {
			_ = f.tally.Handle(ctx, m)
		}
		return nil
	}
	var skipped viewtest.Tally
	f.opts.SkipFailed = func(e *projection.HandlerError) bool { return skipped.Handle(f.ctx, e.Message) == nil }
	f.catchUp()
	assert.Equal(t, []int{12}, skipped.Numbers())
	assert.Equal(t, append(testbroker.Numbers(0, 12), testbroker.Numbers(13, 20)...), f.tally.Numbers())
	assert.True(t, f.saved().Covers(f.through(19)))
}

func TestAStopDuringARetryNeitherWaitsNorSkips(t *testing.T) {
	f := setUp(t, 0)
	f.send(3)
	f.before(1, func(context.Context) error { return errBroken })
	retrying := make(chan struct{})
	f.opts.Retry = func(int, error) (time.Duration, bool) {
		close(retrying)
		return time.Hour, true
	}
	f.opts.SkipFailed = func(*projection.HandlerError) bool { return true }
	v := f.start()
	viewtest.Receive(t, retrying)
	v.Stop(t)
	assert.False(t, f.saved().Covers(f.through(1)))
}

func TestAttemptsDoublesItsWait(t *testing.T) {
	policy := projection.Attempts(100)
	for attempts, want := range map[int]time.Duration{1: 100 * time.Millisecond, 3: 400 * time.Millisecond, 99: 5 * time.Second} {
		wait, again := policy(attempts, errBroken)
		assert.Equal(t, want, wait)
		assert.True(t, again)
	}
	_, again := policy(100, errBroken)
	assert.False(t, again)
}

// loseMessages handles 0 to 9, and then trims them and 10 to 19 away. 20 to 29 remain.
func (f *fixture) loseMessages() {
	f.send(10)
	f.catchUp().Stop(f.t)
	f.send(10)
	f.RollLedger(f.t, f.topic)
	f.send(10)
	f.Trim(f.t, f.topic, f.sent[19])
}

func TestLostDataStopsTheRunUntilItIsSkipped(t *testing.T) {
	f := setUp(t, 0)
	f.loseMessages()
	var lost *reader.LostError
	require.ErrorAs(t, f.start().Result(t), &lost)
	require.ErrorAs(t, f.start().Result(t), &lost, "a failed run must not save past the gap")
	assert.Equal(t, testbroker.Numbers(0, 10), f.tally.Numbers())

	f.opts.SkipLost = func(*reader.LostError) bool { return true }
	f.catchUp()
	assert.Equal(t, append(testbroker.Numbers(0, 10), testbroker.Numbers(20, 30)...), f.tally.Numbers())
}

func TestRebuildGetsPastLostData(t *testing.T) {
	f := setUp(t, 0)
	f.loseMessages()
	require.NoError(t, viewtest.New(t, f.client, f.opts).Rebuild(f.ctx, nil))
	f.catchUp()
	assert.Equal(t, testbroker.Numbers(20, 30), f.tally.Numbers()[10:])
}

func TestAnotherDefinitionNeedsARebuildThatFinishes(t *testing.T) {
	f := setUp(t, 0)
	f.send(3)
	f.catchUp().Stop(t)
	old := f.opts
	f.opts.Definition = "2"
	p := viewtest.New(t, f.client, f.opts)
	require.ErrorIs(t, p.Run(f.ctx), checkpoint.ErrMismatch)
	require.ErrorIs(t, p.Rewind(f.ctx, seek.Earliest()), checkpoint.ErrMismatch)

	require.ErrorIs(t, p.Rebuild(f.ctx, func(context.Context) error { return errBroken }), errBroken)
	require.ErrorIs(t, p.Run(f.ctx), checkpoint.ErrMismatch)
	require.ErrorIs(t, viewtest.New(t, f.client, old).Run(f.ctx), checkpoint.ErrMismatch, "the old view may be half gone")

	require.NoError(t, p.Rebuild(f.ctx, func(context.Context) error { return nil }))
	viewtest.Go(t, p.Run)
	require.NoError(t, p.WaitCaughtUp(f.ctx))
	assert.Equal(t, []int{0, 1, 2, 0, 1, 2}, f.tally.Numbers())
}

func TestOtherTopicsAreAMismatch(t *testing.T) {
	f := setUp(t, 0)
	f.catchUp().Stop(t)
	f.opts.Topics = append(f.opts.Topics, f.Topic(t))
	assert.ErrorIs(t, f.start().Result(t), checkpoint.ErrMismatch)
}

func TestRewindMovesTheCheckpointEitherWay(t *testing.T) {
	f := setUp(t, 0)
	f.send(10)
	v := f.catchUp()
	require.ErrorIs(t, v.Rewind(f.ctx, seek.Earliest()), projection.ErrRunning)
	require.ErrorIs(t, v.Run(f.ctx), projection.ErrRunning)
	v.Stop(t)
	require.ErrorContains(t, v.Rewind(f.ctx, seek.Target{}), "no target")

	require.NoError(t, v.Rewind(f.ctx, seek.At(position.Of(f.sent[7]))))
	f.catchUp().Stop(t)
	f.send(10)
	require.NoError(t, v.Rewind(f.ctx, seek.Last(2)))
	f.catchUp()
	assert.Equal(t, []int{7, 8, 9, 18, 19}, f.tally.Numbers()[10:])
}

func TestAStaleOwnerIsFencedAndMovesNothing(t *testing.T) {
	f := setUp(t, 0)
	f.opts.SaveEvery = 1
	stale := f.catchUp()
	f.catchUp().Stop(t)
	f.send(1)
	require.ErrorIs(t, stale.Result(t), checkpoint.ErrFenced)
	assert.False(t, f.saved().Covers(f.through(0)))
}

func TestBadOptionsNameTheRemedy(t *testing.T) {
	f := setUp(t, 0)
	for want, spoil := range map[string]func(*projection.Options){
		"name the view":         func(o *projection.Options) { o.Name = "" },
		"name a topic":          func(o *projection.Options) { o.Topics = nil },
		"is not a topic name":   func(o *projection.Options) { o.Topics = []string{"a/b"} },
		"checkpoint.NewMemory":  func(o *projection.Options) { o.Store = nil },
		"exactly one":           func(o *projection.Options) { o.Handle = nil },
		"Workers is negative":   func(o *projection.Options) { o.Workers = -1 },
		"is no Order":           func(o *projection.Options) { o.Order = 7 },
		"use ByKey":             func(o *projection.Options) { o.Coalesce, o.Order = true, projection.Unordered },
		"in one process":        func(o *projection.Options) { o.Shared, o.Until = true, seek.Latest() },
		"not in Options.Reader": func(o *projection.Options) { o.Reader.From = seek.Latest() },
		"set Topics, Pattern":   func(o *projection.Options) { o.Reader.Pattern = ".*" },
		"use sqlstore":          func(o *projection.Options) { o.Handle, o.HandleTx = nil, addUp },
	} {
		opts := f.opts
		spoil(&opts)
		_, err := projection.New(f.client, opts)
		assert.ErrorContains(t, err, want)
	}
	_, err := projection.New(nil, f.opts)
	assert.ErrorContains(t, err, "client is nil")
}
