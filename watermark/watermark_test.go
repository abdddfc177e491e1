package watermark_test

import (
	"cmp"
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/watermark"
)

type mark = watermark.Watermark[int, string]

func newMark() *mark { return watermark.New[int, string](cmp.Compare) }

func observe(t testing.TB, w *mark, p int, commit time.Time) watermark.Ticket {
	t.Helper()
	ticket, err := w.Observe(p, "key", commit)
	require.NoError(t, err)
	return ticket
}

func TestTheTimeIsNeverNewerThanUnfinishedWork(t *testing.T) {
	w := newMark()
	first := observe(t, w, 1, time.Unix(100, 0))
	assert.Zero(t, w.State().Time, "nothing is covered yet")
	w.Finish(first)
	assert.Equal(t, time.Unix(100, 0), w.State().Time)

	unknown, late := observe(t, w, 2, time.Time{}), observe(t, w, 3, time.Unix(50, 0))
	w.Advance(4, time.Unix(200, 0))
	assert.Equal(t, time.Unix(50, 0), w.State().Time)
	w.Finish(unknown)
	assert.Equal(t, time.Unix(50, 0), w.State().Time)
	w.Finish(late)
	assert.Equal(t, time.Unix(200, 0), w.State().Time)

	w.Reset(0)
	w.Finish(observe(t, w, 1, time.Time{}))
	assert.Zero(t, w.State().Time)
}

func TestAnotherWatermarksTicketDoesNothing(t *testing.T) {
	a, b := newMark(), newMark()
	observe(t, a, 1, time.Time{})
	a.Finish(observe(t, b, 1, time.Time{}))
	assert.Equal(t, 1, a.State().Unfinished)
}

func TestAnEqualAdvanceReplacesThePosition(t *testing.T) {
	w := watermark.New[string, struct{}](func(a, b string) int { return cmp.Compare(strings.ToLower(a), strings.ToLower(b)) })
	ticket, err := w.Observe("a", struct{}{}, time.Time{})
	require.NoError(t, err)
	w.Advance("A", time.Time{})
	assert.False(t, w.State().HasFloor, "the work at that position is still unfinished")
	w.Finish(ticket)
	assert.Equal(t, "A", w.State().Floor)
	w.Advance("a", time.Time{})
	assert.Equal(t, "a", w.State().Floor)
}

func TestTheOldestWorkAges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newMark()
		time.Sleep(time.Hour)
		first := observe(t, w, 1, time.Time{})
		time.Sleep(time.Minute)
		observe(t, w, 2, time.Time{})
		time.Sleep(time.Second)
		assert.Equal(t, watermark.Work[int, string]{Position: 1, Key: "key", Age: 61 * time.Second}, w.State().Oldest)
		w.Finish(first)
		assert.Equal(t, time.Second, w.State().Oldest.Age)
	})
}

func TestEachWaitEndsForItsOwnReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newMark()
		wait := func(ctx context.Context, p int) chan error {
			result := make(chan error, 1)
			go func() { result <- w.Wait(ctx, p) }()
			synctest.Wait()
			return result
		}
		short, cancel := context.WithCancel(t.Context())
		far, near, cancelled, middle := wait(t.Context(), 90), wait(t.Context(), 5), wait(short, 20), wait(t.Context(), 20)

		first, second := observe(t, w, 10, time.Time{}), observe(t, w, 15, time.Time{})
		w.Advance(30, time.Time{})
		synctest.Wait()
		assert.Empty(t, near)
		w.Finish(first)
		require.NoError(t, <-near)
		cancel()
		require.ErrorIs(t, <-cancelled, context.Canceled)
		assert.Empty(t, middle)
		w.Finish(second)
		require.NoError(t, <-middle)
		w.Reset(100)
		require.ErrorIs(t, <-far, watermark.ErrReset)
	})
}

func TestTheFloorNeverPassesWorkThatOtherGoroutinesHold(t *testing.T) {
	const count = 20_000
	type job struct {
		position int
		ticket   watermark.Ticket
	}
	w, jobs := newMark(), make(chan job, 500)
	var applied [count]atomic.Bool
	var workers sync.WaitGroup
	for range 8 {
		workers.Go(func() {
			for j := range jobs {
				if s := w.State(); s.HasFloor && (s.Floor >= j.position || !applied[s.Floor].Load()) {
					t.Errorf("the floor is %d while %d is in hand", s.Floor, j.position)
				}
				applied[j.position].Store(true)
				w.Finish(j.ticket)
			}
		})
	}
	workers.Go(func() { assert.NoError(t, w.Wait(t.Context(), count-1)) })
	for p := range count {
		jobs <- job{p, observe(t, w, p, time.Time{})}
	}
	close(jobs)
	workers.Wait()
}

func TestSteadyWorkDoesNotAllocate(t *testing.T) {
	w, p := newMark(), 0
	assert.Zero(t, testing.AllocsPerRun(10_000, func() {
		p++
		ticket, _ := w.Observe(p, "key", time.Unix(int64(p%7), 0))
		w.Finish(ticket)
	}))
	assert.Equal(t, p, w.State().Floor)
}

func TestPassedPositionsAreLetGo(t *testing.T) {
	type position struct{ n [8]int }
	w := watermark.New[*position, int](func(a, b *position) int { return cmp.Compare(a.n[0], b.n[0]) })
	var held []weak.Pointer[position]
	next := func() *position {
		p := &position{[8]int{len(held)}}
		held = append(held, weak.Make(p))
		return p
	}
	alive := func() (n int) {
		runtime.GC()
		for _, p := range held {
			if p.Value() != nil {
				n++
			}
		}
		return n
	}
	for i := range 1000 {
		_, err := w.Observe(next(), i%2, time.Time{})
		require.NoError(t, err)
	}
	for range 1000 {
		w.Advance(next(), time.Time{})
	}
	assert.Equal(t, 1001, alive(), "the work, and the last Advance")
	w.FinishKey(0, w.State().Highest)
	w.FinishKey(1, w.State().Highest)
	assert.Equal(t, 1, alive(), "the floor")
	runtime.KeepAlive(w)
}
