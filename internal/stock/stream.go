package stock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/crypto"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

var (
	errQuiet         = errors.New("an awaited entry has not come")
	errUndecryptable = errors.New("it is encrypted, and Decryption has no key for it")
)

// A stream belongs to the goroutine that calls Read, but for the fields under mu.
type stream struct {
	part   *partition
	in     *inner // nil if there was nothing left to read of a terminated topic
	queue  queue
	burst  burst
	window window

	at   mark.Cut // after all that was shown or passed
	next mark.ID  // the entry after the last one shown
	// from is where the inner reader began, and rewound says that it was set back for chunks.
	from    mark.ID
	rewound bool
	// setAside is the end of the entry that was in hand when it was set back, until the stream has got there again.
	setAside *mark.Cut
	// backlogEnd is after the last head that was known when the stream began.
	backlogEnd mark.Cut
	// heldBack is twice the last silence that an entry ended, as one does under a dispatch limit.
	heldBack time.Duration
	// final is where the partition ends, if terminated.
	final      mark.Cut
	terminated bool
	// probing says that the stream only looks at messages for the reader, and so need not explain its holes.
	probing bool
	accounts

	// done is closed by Close.
	done chan struct{}

	mu      sync.Mutex
	closed  bool
	census  *census // nil if none is open
	awaited mark.ID
	waiter  waiter
}

func (p *partition) Open(ctx context.Context, opts source.StreamOptions) (source.Stream, error) {
	from := opts.From.WithSlot(mark.Whole, 0)
	s := &stream{
		part:   p,
		queue:  p.newQueue(opts),
		window: window{chunked: opts.Replaying},
		at:     from.Previous().After(),
		next:   from,
		done:   make(chan struct{}),

		probing:  opts.Budget == nil,
		accounts: accounts{start: from, settled: mark.Later(from, opts.Through.WithSlot(mark.Whole, 0))},
	}
	p.mu.Lock()
	s.backlogEnd = p.head.WithSlot(mark.Whole, 0).After()
	p.mu.Unlock()
	var err error
	if s.final, s.terminated, err = p.end(ctx, s.at, opts.Replaying); err != nil {
		return nil, err
	}
	if !s.ended() {
		if err = s.begin(ctx, from); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *stream) begin(ctx context.Context, from mark.ID) error {
	opts := innerOptions{start: startAt(from), inclusive: true, queue: s.queue.size}
	if s.wantsWitness() {
		reached := s.settled.After()
		opts.begins = func(in *inner) {
			in.onReconnect = func() { s.part.noteLost(s.done) }
			s.part.delivers(in, reached)
		}
	}
	in, err := s.part.openInner(ctx, opts)
	if err != nil {
		return err
	}
	// Do not let it reconnect by itself while nobody is reading.
	context.AfterFunc(in.life, in.close)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.in != nil {
		s.in.close()
	}
	s.queue.far = in.opening > farOpening
	if s.in, s.from = in, from; s.closed {
		in.close()
	}
	return nil
}

func (s *stream) ended() bool { return s.terminated && !s.at.Before(s.final) }

func (s *stream) Read(ctx context.Context) (source.Run, error) {
	switch {
	case s.ended():
		return s.finish(ctx)
	case s.queue.unfit(s.at):
		return source.Run{}, source.ErrReplace
	}
	s.tellWitness()
	began := time.Now()
	patience := min(max(firstPatience, s.in.opening), maxPatience)
	if s.heldBack > 0 && s.farBehind() {
		patience = max(patience, s.heldBack)
	}
	run, err := s.read(ctx, patience)
	quiet := errors.Is(err, errQuiet)
	if quiet {
		if run, err = s.settle(ctx); len(run.Entries) > 0 {
			s.heldBack = min(2*time.Since(began), maxProbeWait)
		}
	}
	if err != nil {
		// A probe meets the end only once it is past the tail, however long that takes.
		s.part.noteDeath(quiet || young(began) || young(s.censusBegan), s.at, err)
	}
	s.checkSetAside(&run)
	return run, err
}

// checkSetAside marks a run that passes the entry which was set aside, and does not have it. Retention has then taken it.
func (s *stream) checkSetAside(run *source.Run) {
	if s.setAside == nil {
		return
	}
	for i := range run.Entries {
		order := run.Entries[i].End().Compare(*s.setAside)
		if order >= 0 {
			run.Entries[i].Missed = order > 0
			s.setAside = nil
			return
		}
	}
	if !run.Passed.WithSlot(mark.Whole, 0).After().Before(*s.setAside) {
		run.Missed = true
		s.setAside = nil
	}
}

// farBehind reports whether more is awaited than a tail of hidden entries is likely to be.
func (s *stream) farBehind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.awaited.Slot() > 0 || s.awaited.Entry()-s.at.Entry > probeQueue
}

// read is receive, for a Run. After a rewind it drops what has been shown or passed.
func (s *stream) read(ctx context.Context, patience time.Duration) (source.Run, error) {
	for {
		entry, err := s.receive(ctx, patience)
		if err != nil {
			return source.Run{}, err
		}
		entry.Starved = s.burst.exhausts(s.queue.size)
		if s.rewound && !s.at.Before(entry.End()) {
			continue
		}
		run, err := s.show(ctx, entry)
		if !errors.Is(err, errRewound) {
			return run, err
		}
		end := entry.End()
		s.setAside = &end
	}
}

// show returns entry, behind an error for each entry that the client has hidden on the way to it.
func (s *stream) show(ctx context.Context, entry source.Entry) (source.Run, error) {
	found, err := s.accountBefore(ctx, entry.ID)
	if err != nil {
		return source.Run{}, err
	}
	expected, replay := s.next, s.window.oldest()
	if found.chunkless && expected.Ledger() == entry.ID.Ledger() {
		expected = entry.ID // there is nothing to read again
	}
	s.queue.weigh(entry.End(), len(entry.Messages), entry.Bytes)
	if entry.Starved && s.isNews(entry.End()) {
		s.queue.outrun = true
	}
	entry.HoleChecked = !s.probing
	entry.Replay = s.window.observe(expected, &entry)
	s.at, s.next = entry.End(), s.part.entryAfter(entry.ID)
	return source.Run{Entries: append(unreadable(found.hidden, mark.Earlier(replay, entry.Replay)), entry)}, nil
}

// isNews reports whether an entry that ends at end was written after the stream began.
func (s *stream) isNews(end mark.Cut) bool { return s.backlogEnd.Before(end) }

func (p *partition) entryAfter(id mark.ID) mark.ID {
	return mark.NewID(id.Ledger(), id.Entry()+1, mark.Whole, p.index)
}

// receive returns the next entry, or errQuiet if one is awaited and none begins within patience.
func (s *stream) receive(ctx context.Context, patience time.Duration) (source.Entry, error) {
	// The rest of a batch is in the client already, so only its first message is waited for.
	asked := time.Now()
	first, err := s.first(ctx, patience)
	now := time.Now()
	if err != nil {
		s.burst.add(0, now, now.Sub(asked), s.in.opening)
		return source.Entry{}, cause(ctx, err)
	}
	id := mark.ID(position.Of(first.ID())).WithPartition(s.part.index)
	entry := source.Entry{
		ID:        id.WithSlot(min(id.Slot(), 0), 0),
		Messages:  make([]pulsar.Message, max(id.Size(), id.Slot()+1, 1)),
		Published: first.PublishTime().UnixMilli(),
	}
	s.burst.add(len(entry.Messages), now, now.Sub(asked), s.in.opening)
	if index := first.Index(); index != nil {
		entry.Index, entry.Indexed = *index+uint64(len(entry.Messages)-1-int(max(id.Slot(), 0))), true
	}
	if encrypted := first.GetEncryptionContext(); encrypted != nil {
		s.queue.leaked += max(encrypted.BatchSize-1, 0)
		return s.undecrypted(entry, first), nil
	}
	if err := source.CheckFormat(first.Properties()[source.FormatProperty]); err != nil && len(entry.Messages) == 1 {
		entry.ID, entry.Messages, entry.Err = entry.ID.WithSlot(mark.Whole, 0), nil, err
		return entry, nil
	}
	var stray bool
	take := func(m pulsar.Message) bool {
		at := m.ID()
		slot := int(max(at.BatchIdx(), 0))
		if stray = at.EntryID() != id.Entry() || at.LedgerID() != id.Ledger() || slot >= len(entry.Messages); stray {
			return false
		}
		entry.Messages[slot] = m
		entry.Bytes += len(m.Payload()) + messageOverhead
		return slot < len(entry.Messages)-1
	}
	if take(first) {
		if err := s.in.receive(s.waiter.live, take); err != nil {
			return source.Entry{}, cause(ctx, err)
		}
	}
	if stray {
		return source.Entry{}, errors.New("the client delivered only part of a batch")
	}
	return entry, nil
}

func (s *stream) first(ctx context.Context, patience time.Duration) (first pulsar.Message, err error) {
	s.mu.Lock()
	s.waiter.begin(ctx, s.in, patience)
	s.timeIfBehind()
	s.mu.Unlock()

	err = s.in.receive(s.waiter.patient, func(m pulsar.Message) bool {
		first = m
		return false
	})

	s.mu.Lock()
	s.waiter.finish()
	s.mu.Unlock()
	if errors.Is(err, context.Canceled) && s.waiter.live.Err() == nil {
		err = errQuiet
	}
	return first, err
}

// timeIfBehind runs under mu. It may read at, which stands still during a wait.
func (s *stream) timeIfBehind() {
	if s.waiter.patience > 0 && s.at.Before(s.awaited.After()) {
		s.waiter.startTimer()
	}
}

// cause prefers the caller's own error to the one that it set off.
func cause(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.Canceled):
		return errDisconnected
	}
	return err
}

// undecrypted applies the failure action that the user chose.
func (s *stream) undecrypted(entry source.Entry, m pulsar.Message) source.Entry {
	entry.ID, entry.Messages = entry.ID.WithSlot(mark.Whole, 0), nil
	action := crypto.ConsumerCryptoFailureActionFail
	if decryption := s.part.source.config.Decryption; decryption != nil {
		action = decryption.ConsumerCryptoFailureAction
	}
	switch action {
	case crypto.ConsumerCryptoFailureActionConsume:
		entry.Messages, entry.Bytes = []pulsar.Message{m}, len(m.Payload())+messageOverhead
	case crypto.ConsumerCryptoFailureActionDiscard:
	default:
		entry.Err = errUndecryptable
	}
	return entry
}

func (s *stream) Await(head mark.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awaited.Compare(head) < 0 {
		s.awaited = head
		s.timeIfBehind()
	}
}

func (s *stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		close(s.done)
	}
	s.closed = true
	if s.in != nil {
		s.in.close()
	}
	if s.census != nil {
		s.census.close()
	}
}
