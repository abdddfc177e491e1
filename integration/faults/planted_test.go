package faults

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/history"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A plant is a fault put into a sound reader or projection, to show that the
// checker can fail. The zero plant changes nothing.
type plant struct {
	options   func(*reader.Options)
	reader    func(*bent)
	view      func(*projection.Options)
	patience  time.Duration
	compacted bool
}

func (p plant) changeOptions(opts *reader.Options) {
	if p.options != nil {
		p.options(opts)
	}
}

func (p plant) changeView(opts *projection.Options) {
	if p.view != nil {
		p.view(opts)
	}
}

func (p plant) wrapReader(r *reader.Reader) subject {
	if p.reader == nil {
		return r
	}
	b := &bent{r, r.HasNext, r.Next, r.Seek, r.Head, r.Position, r.Watermark}
	p.reader(b)
	return b
}

// bent is a reader whose calls can be replaced. The sound ones are on Reader.
type bent struct {
	*reader.Reader
	hasNext             func(context.Context) (bool, error)
	next                func(context.Context) (reader.Message, error)
	seek                func(context.Context, seek.Target) error
	head                func(context.Context) (position.Set, error)
	position, watermark func() position.Set
}

func (b *bent) HasNext(ctx context.Context) (bool, error)        { return b.hasNext(ctx) }
func (b *bent) Next(ctx context.Context) (reader.Message, error) { return b.next(ctx) }
func (b *bent) Seek(ctx context.Context, to seek.Target) error   { return b.seek(ctx, to) }
func (b *bent) Head(ctx context.Context) (position.Set, error)   { return b.head(ctx) }
func (b *bent) Position() position.Set                           { return b.position() }
func (b *bent) Watermark() position.Set                          { return b.watermark() }

// atFifth replaces the fifth message of a reader with what change returns.
func atFifth(change func(r *reader.Reader, m reader.Message) []reader.Message) plant {
	return plant{reader: func(b *bent) {
		var queue []reader.Message
		count := 0
		b.next = func(ctx context.Context) (reader.Message, error) {
			if len(queue) == 0 {
				m, err := b.Reader.Next(ctx)
				if count++; err != nil || count != 5 {
					return m, err
				}
				queue = change(b.Reader, m)
			}
			m := queue[0]
			queue = queue[1:]
			return m, nil
		}
	}}
}

// andNext is for a change that needs the message after, if that is in hand.
func andNext(change func(m, after reader.Message) []reader.Message) plant {
	return atFifth(func(r *reader.Reader, m reader.Message) []reader.Message {
		ctx, cancel := context.WithTimeout(context.Background(), 100*ms)
		defer cancel()
		if after, err := r.Next(ctx); err == nil {
			return change(m, after)
		}
		return []reader.Message{m}
	})
}

type garbled struct{ pulsar.Message }

func (garbled) Payload() []byte { return []byte("garbled") }

func onGap(change func(*reader.Gap) (report bool)) plant {
	return plant{options: func(opts *reader.Options) {
		report := opts.OnGap
		opts.OnGap = func(gap reader.Gap) {
			if change(&gap) {
				report(gap)
			}
		}
	}}
}

var plants = map[history.Check]plant{
	history.NoLoss:   andNext(func(_, after reader.Message) []reader.Message { return []reader.Message{after} }),
	history.InOrder:  andNext(func(m, after reader.Message) []reader.Message { return []reader.Message{after, m} }),
	history.NoRepeat: atFifth(func(_ *reader.Reader, m reader.Message) []reader.Message { return []reader.Message{m, m} }),
	history.AsSent: atFifth(func(_ *reader.Reader, m reader.Message) []reader.Message {
		m.Message = garbled{m.Message}
		return []reader.Message{m}
	}),
	history.TrueIsInHand: {reader: func(b *bent) {
		b.hasNext = func(context.Context) (bool, error) { return true, nil }
	}},
	history.FalseIsTheEnd: {reader: func(b *bent) { // as the stock reader does, it takes an error for the end
		b.hasNext = func(ctx context.Context) (bool, error) {
			more, _ := b.Reader.HasNext(ctx)
			return more, nil
		}
	}},
	history.SeekIsWhole: {reader: func(b *bent) { // a message in hand survives the seek
		var last, stale atomic.Pointer[reader.Message]
		b.seek = func(ctx context.Context, to seek.Target) error {
			defer stale.Store(last.Load())
			return b.Reader.Seek(ctx, to)
		}
		b.next = func(ctx context.Context) (reader.Message, error) {
			if m := stale.Swap(nil); m != nil {
				return *m, nil
			}
			m, err := b.Reader.Next(ctx)
			if err == nil {
				last.Store(&m)
			}
			return m, err
		}
	}},
	history.WithinBound:     {options: func(opts *reader.Options) { opts.Until = seek.Target{} }},
	history.PositionIsExact: {reader: func(b *bent) { b.position = b.Reader.Watermark }},
	history.WatermarkIsDone: {reader: func(b *bent) { b.watermark = b.Reader.Position }},
	history.HeadIsTheEnd: {reader: func(b *bent) {
		b.head = func(context.Context) (position.Set, error) { return b.Reader.Position(), nil }
	}},
	history.GapIsReported: onGap(func(*reader.Gap) bool { return false }),
	history.LostIsLost: onGap(func(gap *reader.Gap) bool {
		gap.Lost = true
		return true
	}),
	history.NoStrayError: {reader: func(b *bent) {
		b.head = func(context.Context) (position.Set, error) { return position.Set{}, reader.ErrClosed }
	}},
	history.HasLastValues: {compacted: true, view: func(opts *projection.Options) { // deletions do not reach it
		opts.Filter = func(m reader.Message) bool { return len(m.Payload()) > 0 }
	}},
	history.SavedIsDurable: {view: func(opts *projection.Options) { opts.Flush = nil }},
	history.CaughtUpIsTrue: {view: func(opts *projection.Options) { // it is announced at the first save
		announce := sync.OnceFunc(func() { opts.OnCaughtUp(position.Set{}) })
		opts.Hooks.Saved = func(error) { announce() }
	}},
	history.Progresses: {view: func(opts *projection.Options) { // a handler hangs, so it never catches up
		opts.StopTimeout, opts.HandleBatch = 10*ms, nil
		opts.Handle = func(ctx context.Context, _ reader.Message) error {
			<-ctx.Done()
			return ctx.Err()
		}
	}},
}

func TestEachCheckCatchesAPlantedFault(t *testing.T) {
	for check, fault := range plants {
		t.Run(string(check), func(t *testing.T) {
			t.Parallel()
			fault.patience = 5 * time.Second // a bent reader may hang
			requireCaught(t, check, fault, func(ctx context.Context, p plan) (*history.History, error) {
				return playInMemory(ctx, p, fault, &tally{})
			})
		})
	}
}

func requireCaught(t *testing.T, check history.Check, fault plant, play func(context.Context, plan) (*history.History, error)) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var seeds atomic.Uint64
	var caught atomic.Pointer[history.Violation]
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for seed := seeds.Add(1); caught.Load() == nil && seed <= 500; seed = seeds.Add(1) {
				p := newPlan(seed)
				p.Projection, p.Hold, p.Faults = fault.view != nil, false, min(p.Faults, 3)
				p.Compacted, p.Table, p.Odd, p.Grows = fault.compacted, false, p.Odd && !fault.compacted, p.Grows && !fault.compacted
				h, err := play(ctx, p)
				if ctx.Err() != nil || !assert.NoError(t, err) {
					return
				}
				if v := h.Check(); v != nil && v.Check == check && caught.CompareAndSwap(nil, v) {
					stop()
				}
			}
		})
	}
	all.Wait()
	require.NotNil(t, caught.Load(), "500 runs did not show it")
	t.Log(caught.Load())
}
