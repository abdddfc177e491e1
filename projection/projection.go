package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/projection/internal/caughtup"
	"github.com/pulsarseek/pulsarseek/reader"
)

// callTimeout bounds one call to the store or the broker, so that a silent
// connection becomes a failure that is shown and retried.
const callTimeout = 30 * time.Second

// A Projection keeps one view up to date. Its methods may be called concurrently.
type Projection struct {
	client pulsar.Client
	opts   Options
	topics layout.Selection
	log    *slog.Logger

	// mu is held only to copy or change state. Only the Tracker's own lock is taken under it.
	mu    sync.Mutex
	state state
	// changed is closed and replaced at each change.
	changed chan struct{}
}

// state is what the parts of a Run publish, for Status and the waits. Each Run starts it afresh.
type state struct {
	phase phase
	// calls counts those of Run, Rewind and Rebuild.
	calls int
	// session is nil between sessions, and shared unless the view is Shared.
	session *session
	shared  *shared
	// last is the reader's status as the last session stopped.
	last reader.Status
	// saved never passes the stored checkpoint.
	saved mark.Set
	// head is the newest seen.
	head mark.Set
	// ended are those of other processes' partitions that are terminated.
	ended   mark.Set
	verdict caughtup.State
	fresh   caughtup.Freshness
	recent  recentHeads
	errs    failures
}

type phase int

const (
	idle phase = iota
	resetting
	running
	stopped
)

// failures are the last of each activity, until it succeeds.
type failures struct{ run, save, hold, head, load, schema error }

// New checks opts and returns a Projection. It touches neither the broker nor the store.
// The client must come from direct.NewClient.
func New(client pulsar.Client, opts Options) (*Projection, error) {
	if err := topics.RequireDirect(client, "a view"); err != nil {
		return nil, fmt.Errorf("projection: %w", err)
	}
	selection, err := layout.Select(opts.Topics, opts.Pattern)
	if err = cmp.Or(opts.validate(), err); err != nil {
		return nil, fmt.Errorf("projection: %w", err)
	}
	opts.Topics = slices.Clone(opts.Topics)
	log := cmp.Or(opts.Reader.Logger, slog.New(slog.DiscardHandler)).With("view", opts.Name)
	return &Projection{client: client, opts: opts.withDefaults(), topics: selection, log: log, changed: make(chan struct{})}, nil
}

// Run builds the view and keeps it current until ctx ends. It then finishes the
// work that has begun, saves the checkpoint, and returns nil if that went well.
// No handler runs after it has returned, and it may then be called again.
//
// With an Until, nil means that all before it is processed and saved. If ctx ends
// sooner, Run stops in the same way, and returns an error that wraps ctx's.
//
// At a stop, workers finish every message up to the furthest one that any of them
// had begun, so the next run repeats nothing. After StopTimeout the handlers' context
// is cancelled, and what is unfinished will be repeated. Run waits for them to return.
//
// Run fails if it cannot start. From then on it outlasts any outage of the
// broker or the store, and stops only for what a retry cannot mend, chiefly:
//
//   - a *HandlerError, *reader.LostError or *reader.UnreadableError that is not skipped;
//   - checkpoint.ErrMismatch, when the topics or the definition have changed;
//   - checkpoint.ErrFenced, when another process has taken over a view that is not Shared.
func (p *Projection) Run(ctx context.Context) error {
	if err := p.occupy(running); err != nil {
		return err
	}
	r := &runner{Projection: p, claim: p.newClaim(), refusals: map[layout.Name]refusal{}}
	err := r.run(ctx)
	if err == nil && !p.opts.Until.IsZero() && !r.finished {
		err = fmt.Errorf("stopped before Until: %w", retry.GaveUp(ctx, p.Status().Err))
	}
	if errors.Is(err, mark.ErrOtherTopics) && !p.opts.AllowTopicChanges {
		err = fmt.Errorf("%w, or set AllowTopicChanges to keep the view", err)
	}
	if err != nil {
		err = fmt.Errorf("projection %q: %w", p.opts.Name, err)
	}
	p.update(func(s *state) { s.phase, s.errs.run, s.errs.head, s.errs.load = stopped, err, nil, nil })
	return err
}

// occupy admits one of Run, Rewind and Rebuild at a time.
func (p *Projection) occupy(as phase) (err error) {
	p.update(func(s *state) {
		if s.phase == running || s.phase == resetting {
			err = ErrRunning
		} else {
			*s = state{phase: as, calls: s.calls + 1}
		}
	})
	return err
}

// update changes the state and wakes those who wait on it.
func (p *Projection) update(change func(*state)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	processed := p.state.fresh.Processed
	change(&p.state)
	if p.opts.Shared && p.topics.HasPattern() {
		p.state.noteRecent(processed)
	}
	if p.buffers() {
		p.state.fresh.Note(caughtup.Head{}, p.state.saved)
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// snapshot returns the state, and a channel that is closed when it next changes.
func (p *Projection) snapshot() (state, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state, p.changed
}

// buffers reports whether a processed message may not show in the view until it is saved.
func (p *Projection) buffers() bool { return p.opts.Flush != nil }

// afterStop gives one step of a stop its own time, as ctx has ended by then.
func (p *Projection) afterStop(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), p.opts.StopTimeout)
}

// A signal has room for one request. Those that come before it is taken count as one.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
