package watermark_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/watermark"
)

// A record is one call of Observe, Advance or Reset. The model keeps them all.
type record struct {
	position, key int
	commit        time.Time
	open          bool
	ticket        watermark.Ticket
}

type model struct {
	w       *watermark.Watermark[int, int]
	records []record
	void    []watermark.Ticket
	clock   int64
}

func (m *model) highest() int {
	if len(m.records) == 0 {
		return 0
	}
	return m.records[len(m.records)-1].position
}

// commit mostly moves on, and sometimes stands, goes back or is not known.
func (m *model) commit(t *rapid.T) time.Time {
	step := rapid.Int64Range(-4, 6).Draw(t, "step")
	if step == 6 {
		return time.Time{}
	}
	m.clock += step
	return time.Unix(m.clock, 0)
}

func (m *model) observe(t *rapid.T, p, key int, commit time.Time) {
	ticket, err := m.w.Observe(p, key, commit)
	if len(m.records) > 0 && p <= m.highest() {
		require.ErrorIs(t, err, watermark.ErrOutOfOrder)
		require.Zero(t, ticket)
		return
	}
	require.NoError(t, err)
	m.records = append(m.records, record{p, key, commit, true, ticket})
}

func (m *model) finish(i int) {
	m.w.Finish(m.records[i].ticket)
	m.records[i].open = false
}

func (m *model) check(t *rapid.T) {
	want := watermark.State[int, int]{Highest: m.highest(), HasHighest: len(m.records) > 0}
	end := slices.IndexFunc(m.records, func(r record) bool { return r.open })
	if end < 0 {
		end = len(m.records)
	} else {
		want.Oldest = watermark.Work[int, int]{Position: m.records[end].position, Key: m.records[end].key}
	}
	for _, r := range m.records[:end] {
		want.Floor, want.HasFloor = r.position, true
		if !r.commit.IsZero() {
			want.Time = r.commit
		}
	}
	for _, r := range m.records[end:] {
		if r.open {
			want.Unfinished++
		}
		if !r.commit.IsZero() && r.commit.Before(want.Time) {
			want.Time = r.commit
		}
	}
	got := m.w.State()
	got.Oldest.Age = 0
	require.Equal(t, want, got)

	ended, cancel := context.WithCancel(context.Background())
	cancel()
	require.Equal(t, want.HasFloor, m.w.Wait(ended, want.Floor) == nil)
	require.ErrorIs(t, m.w.Wait(ended, want.Floor+1), context.Canceled)
}

func TestTheWatermarkAgreesWithAModelThatKeepsEverything(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{w: watermark.New[int, int](cmp.Compare), void: []watermark.Ticket{{}}}
		near, keys := rapid.IntRange(-1, 4), rapid.IntRange(0, 3)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check,
			"observe": func(t *rapid.T) {
				m.observe(t, m.highest()+near.Draw(t, "gap"), keys.Draw(t, "key"), m.commit(t))
			},
			"observe enough to cross blocks and resize the ring": func(t *rapid.T) {
				for i := range rapid.SampledFrom([]int{2, 63, 64, 65, 200, 4200}).Draw(t, "count") {
					m.clock++
					m.observe(t, m.highest()+1, i%4, time.Unix(m.clock, 0))
				}
			},
			"finish one": func(t *rapid.T) {
				if len(m.records) > 0 {
					m.finish(rapid.IntRange(0, len(m.records)-1).Draw(t, "which"))
				}
			},
			"finish all but the last few, shuffled": func(t *rapid.T) {
				random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
				for _, i := range random.Perm(max(0, len(m.records)-rapid.IntRange(0, 70).Draw(t, "left"))) {
					m.finish(i)
				}
			},
			"finish a void ticket": func(t *rapid.T) { m.w.Finish(rapid.SampledFrom(m.void).Draw(t, "ticket")) },
			"finish a key": func(t *rapid.T) {
				key, through := keys.Draw(t, "key"), m.highest()-rapid.IntRange(-1, 100).Draw(t, "back")
				m.w.FinishKey(key, through)
				for i, r := range m.records {
					m.records[i].open = r.open && (r.key != key || r.position > through)
				}
			},
			"advance": func(t *rapid.T) {
				p, commit := m.highest()+near.Draw(t, "gap"), m.commit(t)
				m.w.Advance(p, commit)
				if len(m.records) == 0 || p >= m.highest() {
					m.records = append(m.records, record{position: p, commit: commit})
				}
			},
			"reset": func(t *rapid.T) {
				for _, r := range m.records[:min(3, len(m.records))] {
					m.void = append(m.void, r.ticket)
				}
				floor := rapid.IntRange(0, 50).Draw(t, "floor")
				m.w.Reset(floor)
				m.records = []record{{position: floor}}
			},
		})
	})
}
