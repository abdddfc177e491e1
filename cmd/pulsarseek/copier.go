package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/reader"
)

// A copier sends the messages of a scan to a destination.
type copier struct {
	*scan
	flags *copyFlags
	to    *destination
	fans  map[[2]string]fanOut // by source partition and destination topic
	job   string               // begins the names of its producers; empty in a dry run

	copied, bytes, already atomic.Int64
	leftOut                int64
}

// each passes the messages to copy to send. The others are done at once.
func (c *copier) each(ctx context.Context, send func(produce.Route, produce.Message) error) error {
	c.fans = map[[2]string]fanOut{}
	defer c.showProgress(ctx)()
	for {
		batch, err := c.next(ctx)
		if err != nil {
			return err
		}
		for _, m := range batch {
			if err := c.offer(ctx, m, send); err != nil {
				return fmt.Errorf("%s: message %s: %w", m.Topic(), m.Position(), err)
			}
		}
	}
}

func (c *copier) offer(ctx context.Context, m reader.Message, send func(produce.Route, produce.Message) error) (err error) {
	own := c.job != "" && strings.HasPrefix(m.ProducerName(), c.job) // its own copy has come round
	if own && c.flags.follow {
		return errLoop(m.Topic())
	}
	passes := false
	if !own {
		if _, passes, err = c.sift(ctx, m); err != nil {
			return err
		}
	}
	if !passes {
		c.leftOut++
		c.feed.Done(m)
		return nil
	}
	route, err := c.route(ctx, m)
	if err != nil {
		return err
	}
	out := produce.Message{Message: m}
	switch out.Schema, out.Named, err = c.schemas.Find(ctx, m); {
	case errors.Is(err, schemas.ErrGone) && c.flags.skipUnreadable:
		c.console.warnf("warning: %s: message %s: %v, so its copy has none", m.Topic(), m.Position(), err)
		out.Named = false
	case errors.Is(err, schemas.ErrGone):
		return fmt.Errorf("%w: pass --skip-unreadable to copy it without one", err)
	case err != nil:
		return err
	}
	return send(route, out)
}

// run copies until the end. The checkpoint is the watermark, and a message is done once the broker has it.
func (c *copier) run(ctx context.Context) (err error) {
	began, job := time.Now(), newJob()
	if c.saver != nil {
		if job, err = c.saver.job(ctx); err == nil {
			err = c.saver.start(ctx, c.feed)
		}
		if err != nil {
			return err
		}
	}
	c.job = "pulsarseek-copy-" + job
	sender := produce.NewSender(c.senderOptions())
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(sender.Failure(), func() { stop(context.Cause(sender.Failure())) })()
	stopSaving := c.keepSaving(stop)

	err = c.each(reading, func(route produce.Route, m produce.Message) error { return sender.Send(reading, route, m) })
	if ctx.Err() == nil && reading.Err() != nil {
		err = context.Cause(reading)
	}
	if unsent := sender.Close(reading); unsent != nil {
		if c.to.busy = true; err != io.EOF && reading.Err() == nil { //nolint:errorlint // a cause may wrap an EOF of the network
			c.console.warnf("%v", err)
		}
		err = unsent
	}
	if r, isReader := c.feed.(*reader.Reader); isReader && err == io.EOF { //nolint:errorlint // as above
		_, _ = r.HasNext(ctx) // it tells the saver of a deleted partition whose last copy has only now been stored
	}
	err = c.finish(ctx, cmp.Or(stopSaving(), err))
	return errors.Join(err, c.printCounts(time.Since(began)))
}

func (c *copier) senderOptions() produce.Options {
	var altered sync.Map
	opts := produce.Options{
		Client: c.to.client, Refusals: c.to.refusals, Job: c.job, Resumable: c.saver != nil,
		InOrder: c.flags.timeOrder, Unbatched: c.flags.unbatched, Rate: c.flags.rate,
		Exists: func(ctx context.Context, partition string) error {
			_, err := c.to.list(ctx, partition)
			return err
		},
		Holds: c.to.holds, Stored: c.stored, Retrying: c.noteReconnects(),
		Altered: func(m reader.Message, how string) {
			if _, told := altered.LoadOrStore(how, true); !told {
				c.console.warnf("warning: %s: message %s, and any like it: %s", m.Topic(), m.Position(), how)
			}
		},
	}
	if c.flags.toOrigin { // a batch would share the fate of the message in it that fails again
		opts.Drop, opts.Unbatched = retryCounters, true
	}
	if c.saver != nil {
		opts.Deduplicates = func(topic string, on bool) {
			if on {
				c.console.notef("%s has deduplication on, so resuming after a crash loses nothing and repeats nothing, "+
					"as long as the broker remembers an idle producer (6 hours by default)", topic)
			} else {
				c.console.notef("%s has deduplication off, so resuming after a crash loses nothing, but may repeat the last messages", topic)
			}
		}
	}
	return opts
}

func (c *copier) stored(messages []produce.Message, already bool) {
	var bytes int64
	for _, m := range messages {
		bytes += int64(len(m.Payload()))
		c.feed.Done(m.Message)
	}
	if already {
		c.already.Add(int64(len(messages)))
	} else {
		c.copied.Add(int64(len(messages)))
		c.bytes.Add(bytes)
	}
}

// keepSaving offers the watermark to the saver until stop is called, or fails the run.
func (c *copier) keepSaving(fail context.CancelCauseFunc) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		var err error
		for c.saver != nil && err == nil && retry.Sleep(ctx, saveEvery) {
			err = c.saver.offer()
			if err != nil {
				fail(err)
			}
		}
		result <- err
	}()
	return func() error {
		cancel()
		return <-result
	}
}

func (c *copier) printCounts(took time.Duration) error {
	counts := struct {
		Copied       int64 `json:"copied"`
		Bytes        int64 `json:"bytes"`
		AlreadyThere int64 `json:"alreadyThere"`
		LeftOut      int64 `json:"leftOut"`
	}{c.copied.Load(), c.bytes.Load(), c.already.Load(), c.leftOut}
	if c.flags.format.json {
		return printJSON(c.app, counts)
	}
	_, err := fmt.Fprintf(c.out, "copied %d (%d bytes), already there %d, left out %d, in %v\n",
		counts.Copied, counts.Bytes, counts.AlreadyThere, counts.LeftOut, took.Round(time.Millisecond))
	return err
}

// A rehearsalRow is what a dry run would send to one topic.
type rehearsalRow struct {
	Topic    string `json:"topic"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
}

// rehearse is --dry-run. It stops where the copy would, and counts as far as that.
func (c *copier) rehearse(ctx context.Context) error {
	counts, total := map[string]rehearsalRow{}, 0
	if !c.flags.toOrigin {
		topic := placeOf(c.flags.to).Topic
		counts[topic] = rehearsalRow{Topic: topic}
	}
	err := c.each(ctx, func(route produce.Route, m produce.Message) error {
		topic := placeOf(route.To).Topic
		counts[topic] = rehearsalRow{topic, counts[topic].Messages + 1, counts[topic].Bytes + int64(len(m.Payload()))}
		total++
		return nil
	})
	if err == io.EOF { //nolint:errorlint // a cause may wrap an EOF of the network
		err = nil
	}
	rows := slices.SortedFunc(maps.Values(counts), func(a, b rehearsalRow) int { return strings.Compare(a.Topic, b.Topic) })
	if c.flags.format.json {
		return errors.Join(err, printJSON(c.app, rows...))
	}
	table := [][]string{{"DESTINATION", "MESSAGES", "BYTES"}}
	for _, r := range rows {
		table = append(table, []string{place{Topic: r.Topic}.with()[0], strconv.FormatInt(r.Messages, 10), strconv.FormatInt(r.Bytes, 10)})
	}
	defer c.console.notef("dry run: would copy %d and leave out %d; nothing was sent or saved", total, c.leftOut)
	return errors.Join(err, c.printTable(table))
}
