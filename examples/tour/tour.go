package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

// A tour numbers its messages from 0, and checks each thing that it shows.
type tour struct {
	out              io.Writer
	topic, partition string
	client           pulsar.Client
	producer         pulsar.Producer
	relay            *relay // nil if the connection cannot be dropped
	reader           *reader.Reader

	ids    []pulsar.MessageID
	middle time.Time // after message 4 was published, and not after 5
}

func (t *tour) run(ctx context.Context) error {
	defer func() {
		if t.reader != nil {
			_ = t.reader.Close()
		}
	}()
	for _, step := range []func(context.Context) error{t.fill, t.fromTime, t.fromID, t.seekBack, t.dropConnection, t.atTheEnd} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *tour) fill(ctx context.Context) error {
	t.say("\nSend messages 0 to 9.")
	if err := t.send(ctx, 5); err != nil {
		return err
	}
	t.middle = time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	time.Sleep(time.Until(t.middle)) // publish times are whole milliseconds
	return t.send(ctx, 5)
}

func (t *tour) fromTime(ctx context.Context) (err error) {
	t.say("\nReplay from a time: %s, between 4 and 5.", t.middle.Format("15:04:05.000"))
	t.reader, err = reader.Open(ctx, t.client, reader.Options{Topics: []string{t.partition}, From: seek.Time(t.middle)})
	if err != nil {
		return err
	}
	return t.readToEnd(ctx, 5)
}

func (t *tour) fromID(ctx context.Context) error {
	at := position.Of(t.ids[7])
	t.say("\nReplay from an ID: %s, which is message 7.", at)
	if err := t.reader.Seek(ctx, seek.At(at)); err != nil {
		return err
	}
	return t.readToEnd(ctx, 7)
}

func (t *tour) seekBack(ctx context.Context) error {
	t.say("\nSeek to the earliest, and read four.")
	if err := t.reader.Seek(ctx, seek.Earliest()); err != nil {
		return err
	}
	got, err := t.read(ctx, 4)
	if err != nil {
		return err
	}
	return show(t, "read", got, slices.Equal(got, []int{0, 1, 2, 3}))
}

func (t *tour) dropConnection(ctx context.Context) error {
	if t.relay == nil {
		t.say("\nSend 10 and 11, and read on. (The tour can drop a connection only to a plain pulsar:// URL with one host.)")
	} else {
		t.say("\nDrop the connection, send 10 and 11, and read on: nothing is lost or repeated.")
		t.relay.drop()
	}
	if err := t.send(ctx, 2); err != nil {
		return err
	}
	return t.readToEnd(ctx, 4)
}

func (t *tour) atTheEnd(ctx context.Context) error {
	t.say("\nSeek to an hour from now, and then to the latest: HasNext is false at once.")
	for _, to := range []seek.Target{seek.Time(time.Now().Add(time.Hour)), seek.Latest()} {
		if err := t.reader.Seek(ctx, to); err != nil {
			return err
		}
		if err := t.hasNext(ctx, false); err != nil {
			return err
		}
	}
	t.say("\nSend 12: now it is true.")
	if err := t.send(ctx, 1); err != nil {
		return err
	}
	if err := t.hasNext(ctx, true); err != nil {
		return err
	}
	return t.readToEnd(ctx, 12)
}

func (t *tour) send(ctx context.Context, count int) error {
	for range count {
		id, err := t.producer.Send(ctx, &pulsar.ProducerMessage{Payload: []byte(strconv.Itoa(len(t.ids)))})
		if err != nil {
			return err
		}
		t.ids = append(t.ids, id)
	}
	return nil
}

// read is the loop that the library is for. It stops early at a limit.
func (t *tour) read(ctx context.Context, limit int) (numbers []int, err error) {
	for len(numbers) < limit {
		if more, err := t.reader.HasNext(ctx); !more {
			return numbers, err
		}
		m, err := t.reader.Next(ctx)
		if err != nil {
			return numbers, err
		}
		n, err := strconv.Atoi(string(m.Payload()))
		if err != nil {
			return numbers, err
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}

func (t *tour) readToEnd(ctx context.Context, first int) error {
	var want []int
	for n := first; n < len(t.ids); n++ {
		want = append(want, n)
	}
	got, err := t.read(ctx, len(t.ids)+1)
	if err != nil {
		return err
	}
	if err := show(t, "read", got, slices.Equal(got, want)); err != nil {
		return err
	}
	return t.hasNext(ctx, false)
}

func (t *tour) hasNext(ctx context.Context, want bool) error {
	got, err := t.reader.HasNext(ctx)
	if err != nil {
		return err
	}
	return show(t, "HasNext", got, got == want)
}

func show[T bool | []int](t *tour, what string, got T, right bool) error {
	t.say("  %-8s %v", what, got)
	if !right {
		return fmt.Errorf("%s gave %v, which is not what was sent", what, got)
	}
	return nil
}

func (t *tour) say(format string, args ...any) { _, _ = fmt.Fprintf(t.out, format+"\n", args...) }
