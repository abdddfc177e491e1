package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/idlist"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/watermark"
)

const idsHelp = `--ids takes an ID on each line, as any client or pulsar-admin prints it, the lines
of read --format json, or CSV with commas and a column headed id. An ID with no
batch index stands for its whole batch.`

func (s *scan) loadIDs(ctx context.Context) ([]idlist.Item, error) {
	for _, other := range []string{"from", "after", "last", "until", "follow", "time-order"} {
		if s.flags.given(other) {
			return nil, usagef("--ids names the messages itself: leave out --%s", other)
		}
	}
	var items []idlist.Item
	err := retry.Detach(ctx, func() (err error) {
		file := os.Stdin
		if s.flags.ids != "-" {
			if file, err = os.Open(s.flags.ids); err != nil {
				if _, notID := position.Parse(s.flags.ids); notID == nil {
					err = fmt.Errorf("it takes a file, not an ID: write echo %q | pulsarseek ... --ids -", s.flags.ids)
				}
				return err
			}
			defer file.Close()
		} else if term.IsTerminal(int(file.Fd())) {
			s.console.notef("type or paste IDs, one on each line, and then Ctrl-D")
		}
		items, err = idlist.Parse(file)
		return err
	})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, usagef("--ids: %w", err)
	case len(items) == 0:
		s.console.warnf("warning: --ids holds no ID")
	}
	return items, nil
}

// A picker is the feed of --ids. It searches one partition after another, each in the order of its log.
type picker struct {
	*scan
	heads position.Set
	stop  context.CancelFunc
	// found is closed after err is set.
	found chan reader.Message
	err   error

	// resumed is what an earlier run has dealt with. It is still searched for, to tell it from what is missing.
	resumed   position.Set
	marks     map[string]*watermark.Watermark[position.Position, position.Position]
	published atomic.Int64 // of the last message
	noted     bool         // that an ID stands for a whole batch
}

func (s *scan) openPicker(ctx context.Context, of topics) (*picker, error) {
	heads, err := s.source.resolve(ctx, of, seek.Latest())
	if err != nil {
		return nil, err
	}
	p := &picker{scan: s, heads: heads, found: make(chan reader.Message, 8)}
	p.resumed, _ = s.opts.From.Set()
	p.marks = map[string]*watermark.Watermark[position.Position, position.Position]{}
	for partition := range heads.All() {
		p.marks[partition] = watermark.New[position.Position, position.Position](position.Position.Compare)
	}
	ctx, p.stop = context.WithCancel(ctx)
	go func() {
		defer close(p.found)
		for partition, head := range heads.All() {
			p.err = p.search(ctx, partition, idlist.NewSearch(s.ids, layout.Of(partition), head))
			if p.err != nil {
				return
			}
		}
		p.err = io.EOF
	}()
	return p, nil
}

func (p *picker) search(ctx context.Context, partition string, search *idlist.Search) (err error) {
	var r *reader.Reader
	for !search.Over() {
		if to, far := search.Jump(); far && r != nil {
			err = r.Seek(ctx, seek.At(to))
		} else if far {
			r, err = p.source.open(ctx, reader.Options{
				Topics: []string{partition}, From: seek.At(to), Until: seek.Latest(), PrefetchBytes: probeBytes, Hooks: p.opts.Hooks,
			})
			if err == nil {
				defer r.Close()
			}
		}
		if err != nil {
			return err
		}
		m, err := r.Next(ctx)
		unreadable := new(reader.UnreadableError)
		switch {
		case err == nil:
			err = p.meet(ctx, search, m)
		case err == io.EOF: //nolint:errorlint // a cause may wrap an EOF of the network
			return nil
		case errors.As(err, &unreadable) && search.Wants(unreadable.Position) && !p.flags.skipUnreadable:
		case errors.As(err, &unreadable), errors.As(err, new(*reader.LostError)): // what matters of it is reported as not found
			err = r.Skip(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *picker) meet(ctx context.Context, search *idlist.Search, m reader.Message) error {
	id := m.Position()
	item := search.Meet(id, len(m.Payload()))
	if item == nil {
		return nil
	}
	if item.ID.BatchIndex() < 0 && id.BatchIndex() > 0 && !p.noted {
		p.noted = true
		p.console.warnf("warning: --ids: line %d: %s has no batch index, so it stands for all %d messages of its batch, as does any ID like it",
			item.Line, item.ID, id.BatchSize())
	}
	select {
	case p.found <- m:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *picker) NextBatch(ctx context.Context, buf []reader.Message) (int, error) {
	for {
		select {
		case m, more := <-p.found:
			if !more {
				return 0, p.outcome()
			}
			if p.wasDealtWith(m) {
				continue
			}
			_, err := p.marks[m.Topic()].Observe(m.Position(), m.Position(), time.Time{})
			buf[0] = m
			if !p.opts.TrackDone {
				p.Done(m)
			}
			p.published.Store(m.PublishTime().UnixMilli())
			return 1, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// wasDealtWith reports whether an earlier run has passed m.
func (p *picker) wasDealtWith(m reader.Message) bool {
	saved, _ := p.resumed.Get(m.Topic())
	return m.Position().Compare(saved) <= 0
}

// outcome names each ID that the search did not find.
func (p *picker) outcome() error {
	if p.err != io.EOF { //nolint:errorlint // a cause may wrap an EOF of the network
		return p.err
	}
	missing, partitions := 0, layout.OfAll(p.heads.Partitions())
	for _, item := range p.ids {
		if item.Found {
			continue
		}
		missing++
		p.console.warnf("warning: --ids: line %d: %s is not found%s", item.Line, item.ID, whyNotSearched(item, partitions))
	}
	if missing == 0 || p.flags.skipLost {
		return io.EOF
	}
	return fmt.Errorf("not found: %d of the %d IDs; they are from another topic, or retention has removed them (--skip-lost makes this a warning)", missing, len(p.ids))
}

// whyNotSearched is empty unless item names a topic or a partition that was not read.
func whyNotSearched(item idlist.Item, partitions []layout.Name) string {
	index := item.ID.PartitionIndex()
	hasTopic := slices.ContainsFunc(partitions, func(name layout.Name) bool { return name.Topic() == item.Topic })
	hasIndex := slices.ContainsFunc(partitions, func(name layout.Name) bool { return name.Index() == index })
	switch {
	case !item.Topic.IsZero() && !hasTopic:
		return fmt.Sprintf(": it is from %s, which is not among the topics", item.Topic)
	case index > 0 && !hasIndex:
		return fmt.Sprintf(": it is from partition %d, which is not among the partitions", index)
	}
	return ""
}

// Skip has nothing to do: the search has skipped all that may be.
func (p *picker) Skip(err error) error { return err }

// Seek takes only a Resume, before the first message.
func (p *picker) Seek(_ context.Context, to seek.Target) error {
	p.resumed, _ = to.Set()
	return nil
}

func (p *picker) Done(m reader.Message) { p.marks[m.Topic()].FinishKey(m.Position(), m.Position()) }

func (p *picker) Watermark() position.Set {
	floors := make(map[string]position.Position, len(p.marks))
	for partition, done := range p.marks {
		floors[partition] = done.State().Floor
	}
	set, _ := position.NewSet(floors) // the names are those of a Set
	return set.Merge(p.resumed)
}

func (p *picker) Close() error {
	p.stop()
	for range p.found { // until the search has closed its reader
	}
	return nil
}
