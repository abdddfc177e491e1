package feed

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const probeBudget = 2 * scanWindow

var errClosed = errors.New("the stream is closed")

// A stream does the I/O that its Tail asks for. It has no goroutine of its own: Read does all the work.
type stream struct {
	*partition
	life    context.Context
	end     context.CancelCauseFunc
	wake    signal
	account *account

	// These are Read's.
	tail   tail.Tail
	chunks chunks
	names  producerNames
	timer  *time.Timer

	mu      sync.Mutex
	sub     *subscription // nil while there is none; only Read sets it
	awaited mark.ID
}

func (p *partition) Open(ctx context.Context, opts source.StreamOptions) (source.Stream, error) {
	budget := opts.Budget
	probe := budget == nil
	if probe {
		budget = source.NewBudget(probeBudget, true)
	}
	from := tail.PlaceOf(opts.From)
	config := tail.Config{Probe: probe, Compacted: p.compacted, OneEach: budget.OneEach, QueueSize: int64(p.config.QueueSize)}
	hasHadFirst := !opts.Through.IsZero() && opts.Through.EndsEntry() && tail.PlaceOf(opts.Through) == from
	if hasHadFirst {
		config.Repeat = &from
	}
	s := &stream{
		partition: p,
		wake:      make(signal, 1),
		account:   &account{budget: budget},
		tail:      tail.New(config, from, opts.Ahead),
	}
	s.chunks.resumed = !probe && from.Ledger >= 0 && from.Entry >= 0
	s.life, s.end = context.WithCancelCause(p.pool.Life())
	if err := s.resubscribe(ctx); err != nil {
		s.Close()
		return nil, err
	}
	if s.sub != nil {
		s.sub.grant(s.tail.FirstPermits())
	}
	return s, nil
}

func (s *stream) Close() {
	s.end(errClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sub != nil {
		s.sub.close()
	}
	s.account.close()
}

func (s *stream) Await(head mark.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if tail.PlaceOf(s.awaited).Before(tail.PlaceOf(head)) {
		s.awaited = head
		s.wake.raise()
	}
}

func (s *stream) Read(ctx context.Context) (source.Run, error) {
	if err := ctx.Err(); err != nil {
		s.end(err)
	}
	stop := context.AfterFunc(ctx, func() { s.end(ctx.Err()) })
	defer stop()
	for {
		var run source.Run
		if err := s.step(&run); err != nil {
			s.tail.Failed(err, s.status())
		}
		if err := s.failure(); err != nil {
			if run.Release != nil {
				run.Release()
			}
			s.end(err)
			s.Close()
			return source.Run{}, err
		}
		if len(run.Entries) > 0 || !run.Passed.IsZero() {
			run.Interrupted = s.tail.Interrupted()
			return run, nil
		}
	}
}

// failure is why the stream has ended, or nil.
func (s *stream) failure() error {
	if err := context.Cause(s.life); err != nil {
		return err
	}
	return s.tail.Err()
}

// step does the I/O of the Tail's state, and tells it the outcome unless that is an error. It may fill in run.
func (s *stream) step(run *source.Run) error {
	switch s.tail.State() {
	case tail.Subscribing, tail.Refetching:
		return s.resubscribe(s.life)
	case tail.Reading:
		return s.readQueue(run)
	case tail.Granting:
		s.obey(s.tail.Granted(s.measure()))
	case tail.Waiting, tail.Unwritten:
		return s.wait()
	case tail.CheckingCursor, tail.Proving, tail.PassingRemoved, tail.Terminating, tail.CheckingRefused, tail.CheckingBacklog:
		return s.askOwnCursor()
	case tail.LookingIntoHole:
		return s.lookIntoHole()
	case tail.Confirming:
		return s.peekAtUnsent()
	case tail.FindingLogEnd:
		return s.findLogEnd()
	case tail.MakingRoom:
		return s.makeRoom()
	case tail.AwaitingTurn:
		return s.awaitTurn(s.tail.EntryWeight())
	case tail.Ended:
	}
	return nil
}

func (s *stream) status() tail.Status {
	if s.sub == nil {
		return tail.Status{}
	}
	return s.sub.status()
}

func (s *stream) obey(orders tail.Orders) {
	if orders.Ack {
		s.sub.consumer.Acknowledge(orders.Through)
	}
	if orders.Permits > 0 {
		s.sub.grant(orders.Permits)
	}
	if orders.DropDemand {
		s.account.share(0)
	}
}

// resubscribe opens a cursor after the last entry taken, unless the partition is yet to be made.
func (s *stream) resubscribe(ctx context.Context) error {
	role := forStream
	if s.tail.IsProbe() {
		role = forProbe
	} else if s.status().GaveWay {
		role = forReturn
	}
	s.unsubscribe()
	sub := &subscription{role: role, from: s.tail.Last().Next(), compacted: s.compacted, account: s.account, wake: s.wake}
	err := s.subscribe(ctx, sub)
	if errors.Is(err, errUnwritten) {
		s.tail.NotMade(err)
		return s.tail.Err()
	}
	if err != nil {
		return err
	}

	s.mu.Lock()
	s.sub = sub
	s.mu.Unlock()
	if err := context.Cause(s.life); err != nil {
		sub.close() // Close may have come too early to see it
		return err
	}
	s.tail.Subscribed()
	return nil
}

func (s *stream) unsubscribe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sub != nil {
		s.sub.close()
		s.tail.Unsubscribed(s.sub.furthestReceived())
		s.sub = nil
	}
}

// readQueue makes a Run of the queue's entries, or of a head that is passed.
func (s *stream) readQueue(run *source.Run) error {
	status := s.status()
	if status.Queued > 0 {
		if !s.tail.MayTake(status, time.Now()) {
			return nil
		}
		return s.takeRun(run)
	}

	s.mu.Lock()
	awaited := s.awaited
	s.mu.Unlock()
	report := s.tail.Drained(status, tail.PlaceOf(awaited), len(s.chunks.unfinished) > 0)
	if report.Passed {
		*run = source.Run{Passed: awaited, Replay: s.id(s.chunks.oldest()), Missed: report.Missed}
	}
	return nil
}

// measure returns what a grant goes by. It takes the status first, so that an entry
// which arrives meanwhile is counted twice and never left out.
func (s *stream) measure() (tail.Status, tail.Room) {
	status := s.sub.status()
	room := tail.Room{Share: s.account.budget.OwnShare()}
	room.Held, room.Empty = s.account.holding()
	demand := s.tail.Demand(status, s.account.consumed(), s.sub.conn().RoundTrip())
	if demand > 0 {
		room.Share = s.account.share(demand)
	}
	return status, room
}

func (s *stream) wait() error {
	plan := s.tail.PlanWait(s.status())
	if !plan.KeepRoom {
		s.account.returnTicket()
	}
	if plan.Restart > 0 {
		s.restartTimer(plan.Restart)
	}
	var silence <-chan time.Time
	if plan.Timed {
		silence = s.timer.C
	}
	select {
	case <-s.wake:
		s.tail.Woken()
	case <-silence:
		s.obey(s.tail.Silent(s.status(), time.Now()))
	case <-s.life.Done():
		return context.Cause(s.life)
	}
	return nil
}

func (s *stream) restartTimer(patience time.Duration) {
	if s.sub != nil {
		patience += 2 * s.sub.conn().RoundTrip()
	}
	if s.timer == nil {
		s.timer = time.NewTimer(patience)
	} else {
		s.timer.Reset(patience)
	}
}

func (s *stream) askOwnCursor() error {
	answer, err := s.askTrueEnd(s.life, s.sub, false)
	if err != nil {
		return err
	}
	s.obey(s.tail.Answered(answer, s.status()))
	return nil
}

// lookIntoHole has a second cursor find the first entry after the last one taken, and asks where that cursor stands.
func (s *stream) lookIntoHole() error {
	from, through := s.tail.Hole()
	look, err := s.scan(s.life, from, s.compacted)
	if err != nil {
		return err
	}
	defer look.close()
	look.expect(2)
	e, err := look.next(s.life, through)
	for e != nil && !s.tail.Last().Before(e.at) {
		e, err = look.next(s.life, through)
	}
	if err != nil {
		return err
	}
	next := tail.Start
	if e != nil {
		next = e.at
	}
	answer, err := look.sub.askEnd(s.life)
	if err != nil {
		return err
	}
	s.tail.Looked(next, answer, s.status())
	return nil
}

func (s *stream) peekAtUnsent() error {
	from, through := s.tail.Unsent()
	e, err := s.peek(s.life, from, through, s.compacted)
	if err != nil {
		return err
	}
	s.tail.Peeked(e != nil, s.status())
	return nil
}

func (s *stream) findLogEnd() error {
	answer, err := s.askBareCursor(s.life, tail.Latest)
	if err != nil {
		return err
	}
	s.tail.FoundLogEnd(answer.Last)
	return nil
}

// makeRoom sets room aside for an entry that was refused.
func (s *stream) makeRoom() error {
	if err := s.awaitEmpty(); err != nil {
		return err
	}
	return s.awaitTurn(s.status().Refused)
}

// awaitTurn sets some of the common room aside for the next entry.
func (s *stream) awaitTurn(weight int64) error {
	if err := s.account.awaitTicket(s.life, weight); err != nil {
		return err
	}
	s.obey(s.tail.GotRoom(s.status()))
	return nil
}

// awaitEmpty waits until the reader has released all entries. The stream must keep none.
func (s *stream) awaitEmpty() error {
	for {
		_, empty := s.account.holding()
		if empty {
			return nil
		}
		select {
		case <-s.wake:
		case <-s.life.Done():
			return context.Cause(s.life)
		}
	}
}
