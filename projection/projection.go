package projection

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A Projection keeps one view up to date. Its methods may be called concurrently.
type Projection struct {
	client pulsar.Client
	opts   Options
	log    *slog.Logger

	mu sync.Mutex
	// busy is set during Run, Rewind and Rebuild.
	busy bool
	state
	// changed is closed and replaced at each update of state.
	changed chan struct{}
}

// state is what a run knows. Each Run starts it afresh.
type state struct {
	running bool
	// stopped is set once Run has returned.
	stopped error
	// session is nil between sessions, and group unless the view is Shared.
	session *session
	group   *group
	// tokens are those of the last claim, or nil while it is not known if a newer one of ours took effect.
	tokens checkpoint.Tokens
	// until is Options.Until, fixed for all the sessions of the run.
	until seek.Target
	// refusals are by partition, and only used under mu.
	refusals map[string]refusal
	// saved never passes the stored checkpoint. saves counts our own changes to it.
	saved mark.Set
	saves int
	// head is the newest seen. reached is the last to be processed. With a Flush,
	// stored is one that the checkpoint covers, and storing the one that it is to cover next.
	head                     mark.Set
	reached, storing, stored datedHead
	caughtUp                 bool
	// last is the reader's status as Run stopped.
	last                  reader.Status
	err, saveErr, holdErr error
}

// A datedHead is a head, and when it was asked for.
type datedHead struct {
	head  mark.Set
	asked time.Time
}

// New checks opts and returns a Projection. It touches neither the broker nor the store.
func New(client pulsar.Client, opts Options) (*Projection, error) {
	if client == nil {
		return nil, errors.New("projection: the client is nil: make one with direct.NewClient or pulsar.NewClient")
	}
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("projection: %w", err)
	}
	opts.Topics = slices.Clone(opts.Topics)
	log := opts.Reader.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Projection{client: client, opts: opts.withDefaults(), log: log.With("view", opts.Name), changed: make(chan struct{})}, nil
}

// Run builds the view and keeps it current until ctx ends. It then finishes the
// work that has begun, saves the checkpoint, and returns nil if that went well.
// No handler runs after it has returned, and it may then be called again.
//
// Run fails if it cannot start. From then on it outlasts any outage of the
// broker or the store, and stops only for what a retry cannot mend, chiefly:
//
//   - a *HandlerError, *reader.LostError or *reader.UnreadableError that is not skipped;
//   - checkpoint.ErrMismatch, when the topics or the definition have changed;
//   - checkpoint.ErrFenced, when another process has taken over a view that is not Shared.
func (p *Projection) Run(ctx context.Context) error {
	if err := p.occupy(true); err != nil {
		return err
	}
	err := p.run(ctx)
	stopped := ErrStopped
	if err != nil {
		err = fmt.Errorf("projection %q: %w", p.opts.Name, err)
		stopped = fmt.Errorf("%w: %w", ErrStopped, err)
	}
	p.update(func() { p.busy, p.running, p.stopped, p.err = false, false, stopped, err })
	return err
}

// run is the one loop. Whatever changes or goes wrong, the remedy is the same:
// end the session, and start another from the stored checkpoint.
func (p *Projection) run(ctx context.Context) error {
	if err := p.fixUntil(ctx); err != nil {
		return unlessEnded(ctx, err)
	}
	started := false
	if p.opts.Shared {
		g, err := p.join(ctx)
		if err != nil {
			return unlessEnded(ctx, err)
		}
		defer g.leave(ctx)
		started = true
	}
	if p.opts.Until.IsZero() {
		var watcher sync.WaitGroup
		defer watcher.Wait()
		watching, cancel := context.WithCancel(ctx)
		defer cancel()
		watcher.Go(func() { p.watch(watching) })
	}

	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		s, err := p.begin(ctx)
		if err == nil {
			started = true
			err = s.run(ctx)
		} else if err = unlessEnded(ctx, err); err != nil && started {
			err = p.classify(err)
		}
		if _, again := err.(setback); !again { //nolint:errorlint // only our own outermost mark counts
			return err
		}
		if errors.Is(err, errReassigned) {
			sleep(ctx, pollInterval)
			continue
		}
		if time.Since(began) > callTimeout {
			failures = 0
		}
		failures++
		p.log.Warn("restarting from the checkpoint", "error", err)
		p.update(func() { p.err = err })
		if errors.Is(err, checkpoint.ErrFenced) {
			sleep(ctx, stepBack)
		}
		sleep(ctx, pauseAfter(failures))
	}
	return nil
}

// unlessEnded drops the error of a start that the caller itself cut short.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// occupy admits one of Run, Rewind and Rebuild at a time.
func (p *Projection) occupy(running bool) (err error) {
	p.update(func() {
		if p.busy {
			err = ErrRunning
			return
		}
		p.busy, p.state = true, state{running: running, refusals: map[string]refusal{}}
	})
	return err
}

// update changes the state and wakes those who wait on it.
func (p *Projection) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.buffers() {
		p.noteStored()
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

func listPartitions(ctx context.Context, client pulsar.Client, topics []string) ([]string, error) {
	set, err := reader.Resolve(ctx, client, topics, seek.Earliest())
	return partitionsOf(mark.Set(set)), err
}

func partitionsOf(set mark.Set) []string {
	var names []string
	for part := range set.All() {
		names = append(names, part.Partition)
	}
	return names
}
