package subscription

import (
	"context"
	"errors"
	"io"

	"github.com/pulsarseek/pulsarseek/internal/durable/entries"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	// prefetchBytes is also the least that a jump must save, as it throws that much away.
	prefetchBytes = 1 << 20
	// What an entry and a message weigh besides their bytes, much as a reader reckons.
	entryOverhead   = 704
	messageOverhead = 48
)

// A walk reads the messages of some entries of one partition, in order.
type walk struct {
	s      *Subscription
	look   look
	wanted entries.Set
	reader *reader.Reader
	// at is the entry of the last message read, wanted or not.
	at      entries.ID
	wantsAt bool
	// bytes is the weight of all that has been read.
	bytes int64
}

func (s *Subscription) openReader(ctx context.Context, opts reader.Options) (r *reader.Reader, err error) {
	opts.PrefetchBytes, opts.SubscriptionRolePrefix, opts.Schema, opts.Decryption = prefetchBytes, s.opts.SubscriptionRolePrefix, s.opts.Schema, s.opts.Decryption
	err = retry.For(ctx, topics.OpenPatience(ctx), func() (err error) {
		r, err = reader.Open(ctx, s.client, opts)
		return err
	})
	return r, err
}

// walk begins at from, which must be wanted. replay, if set, is where a chunked message
// that ends later may have begun. Nothing that is wanted may be past the head.
func (s *Subscription) walk(ctx context.Context, l look, wanted entries.Set, from entries.ID, replay mark.ID) (*walk, error) {
	start := mark.Progress{Partition: l.partition, Through: from.Plus(-1).In(l.partition), Replay: replay, Head: l.head}
	r, err := s.openReader(ctx, reader.Options{
		Topics: []string{l.partition.String()}, StrictGaps: true,
		From: seek.Resume(position.Set(mark.NewSet(start))), Until: seek.After(position.Position(wanted.Last().In(l.partition))),
	})
	if err != nil {
		return nil, err
	}
	return &walk{s: s, look: l, wanted: wanted, reader: r, at: entries.Start}, nil
}

func (w *walk) close() { _ = w.reader.Close() }

// next returns io.EOF at the end. It has already stepped over an error that is passable.
func (w *walk) next(ctx context.Context) (reader.Message, error) {
	for {
		m, err := w.reader.Next(ctx)
		if err != nil {
			if !passable(err) {
				return m, err
			}
			concerned, failure := w.concerns(ctx, err)
			if failure = errors.Join(failure, w.reader.Skip(err)); failure != nil {
				return m, failure
			} else if concerned {
				return m, err
			}
			continue
		}
		id, weight := mark.ID(m.Position()), int64(len(m.Payload()))+messageOverhead
		if w.bytes += weight; entries.Of(id) != w.at {
			// No consumer gets a chunked message whose first chunk is acknowledged.
			w.at, w.bytes = entries.Of(id), w.bytes+entryOverhead
			if w.wantsAt = w.wanted.Has(w.at) && w.wanted.Has(entries.Of(id.FirstEntry())); !w.wantsAt {
				if err := w.jump(ctx, entryOverhead+weight*int64(max(id.Size(), 1))); err != nil {
					return reader.Message{}, err
				}
			}
		}
		if w.wantsAt {
			return m, nil
		}
	}
}

// jump seeks to the next wanted entry, if it is far at so many bytes for each one on the way.
func (w *walk) jump(ctx context.Context, perEntry int64) error {
	to, found := w.wanted.Next(w.at.Plus(1))
	if !found || w.look.Stored.Count(w.at.Plus(1), to.Plus(-1))*perEntry < prefetchBytes || w.unfinished() != entries.End {
		return nil
	}
	return w.reader.Seek(ctx, seek.After(position.Position(to.Plus(-1).In(w.look.partition))))
}

// unfinished is the first wanted entry in which a chunked message that is yet to be returned may have begun, or else End.
func (w *walk) unfinished() entries.ID {
	place, _ := mark.Set(w.reader.Position()).Get(w.look.partition)
	if begun, found := w.wanted.Next(entries.Of(place.Replay)); found && !place.Replay.IsZero() && !entries.Of(place.Through).Before(begun) {
		return begun
	}
	return entries.End
}

// replay is unfinished, for another walk to go on from.
func (w *walk) replay() mark.ID {
	if begun := w.unfinished(); begun != entries.End {
		return begun.In(w.look.partition)
	}
	return mark.ID{}
}

func ended(err error) bool { return err == io.EOF } //nolint:errorlint // a cause may wrap an EOF of the network

func passable(err error) bool {
	return errors.As(err, new(*reader.LostError)) || errors.As(err, new(*reader.UnreadableError))
}

// concerns reports whether a passable error stands for a wanted entry.
func (w *walk) concerns(ctx context.Context, err error) (bool, error) {
	var lost *reader.LostError
	if !errors.As(err, &lost) {
		return w.wanted.Has(entries.Of(unreadableAt(err))), nil
	}
	missing, found := w.wanted.Next(entries.Of(mark.ID(lost.After)).Plus(1))
	if !found || !lost.Before.IsZero() && !missing.Before(entries.Of(mark.ID(lost.Before).FirstEntry())) {
		return false, nil
	}
	// An entry that is still stored and was not sent is a marker, unless the reader knows better.
	now, err := w.s.cursor(ctx, w.look.partition)
	return lost.Lost || !now.Stored.Has(missing), err
}

// unreadableAt is "none" unless err is an *UnreadableError.
func unreadableAt(err error) mark.ID {
	if unreadable := (*reader.UnreadableError)(nil); errors.As(err, &unreadable) {
		return mark.ID(unreadable.Position)
	}
	return mark.ID{}
}
