package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// The operations whose latency is measured.
const (
	seekByID   = "seek by ID, to the first message"
	seekByTime = "seek by time, to the first message"
	atTheTail  = "HasNext at the tail"
	delivery   = "publish to delivery"
)

var (
	operations     = []string{seekByID, seekByTime, atTheTail, delivery}
	latencyReaders = []string{stockLoop, overStock, directPath, javaReader}
)

// latencies are milliseconds, by operation and then by reader.
type latencies map[string]map[string][]float64

// A subject is one reader under the stopwatch, and a producer for its topic.
type subject struct {
	name     string
	java     *java
	reader   goReader
	producer pulsar.Producer
}

// A target is a message, and a time just before its stretch of the topic.
type target struct {
	id   pulsar.MessageID
	time time.Time
}

func (b *bench) latency(ctx context.Context) (latencies, error) {
	if !b.cells.MatchString("latency") {
		return nil, nil
	}
	progress("latency")
	all := latencies{}
	for _, operation := range operations {
		all[operation] = map[string][]float64{}
	}
	err := b.withTargets(ctx, func(topic string, targets []target) error {
		return b.sample(ctx, all, func(string) string { return topic }, targets, b.scaled(60), seekByID, seekByTime)
	})
	if err != nil {
		return nil, err
	}
	// Each reader has a topic of its own here, so that it sees only its own messages.
	topics := map[string]string{}
	var withTopics func(names []string) error
	withTopics = func(names []string) error {
		if len(names) == 0 {
			return b.sample(ctx, all, func(name string) string { return topics[name] }, []target{{}}, b.scaled(1000), delivery, atTheTail)
		}
		return b.withTopic(ctx, 1, func(topic string) error {
			topics[names[0]] = topic
			return withTopics(names[1:])
		})
	}
	if err := withTopics(latencyReaders); err != nil {
		return nil, err
	}
	printLatency(all)
	return all, nil
}

// sample times each operation count times for each reader in turn, after a fifth as many to warm up.
func (b *bench) sample(ctx context.Context, into latencies, topicOf func(string) string, targets []target, count int, operations ...string) error {
	var subjects []*subject
	for _, name := range latencyReaders {
		if b.readers.MatchString(name) {
			s, err := b.newSubject(ctx, name, topicOf(name))
			if err != nil {
				return err
			}
			defer s.close()
			subjects = append(subjects, s)
		}
	}
	for _, operation := range operations {
		for i := -count / 5; i < count; i++ {
			to := targets[rand.IntN(len(targets))]
			for _, s := range subjects {
				elapsed, err := s.time(ctx, operation, to)
				if err != nil {
					return fmt.Errorf("%s: %s: %w", s.name, operation, err)
				}
				if i >= 0 {
					into[operation][s.name] = append(into[operation][s.name], elapsed.Seconds()*1000)
				}
				if !to.time.IsZero() {
					time.Sleep(15 * time.Millisecond) // its prefetch must not be charged to the next reader
				}
			}
		}
	}
	return nil
}

func (b *bench) newSubject(ctx context.Context, name, topic string) (s *subject, err error) {
	s = &subject{name: name}
	if name == javaReader {
		s.java = b.java
		_, err = s.java.ask("open", topic)
		return s, err
	}
	if s.producer, err = b.sender.CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true}); err == nil {
		s.reader, err = b.open(ctx, name, topic)
	}
	return s, err
}

func (s *subject) close() {
	if s.java != nil {
		_, _ = s.java.ask("close")
		return
	}
	s.reader.close()
	s.producer.Close()
}

func (s *subject) time(ctx context.Context, operation string, to target) (time.Duration, error) {
	if s.java != nil {
		return s.timeJava(operation, to)
	}
	var (
		began = time.Now()
		sent  = make(chan error, 1)
		err   error
	)
	switch operation {
	case atTheTail:
		has, err := s.reader.hasNext(ctx)
		if has {
			err = errors.New("a message at the tail")
		}
		return time.Since(began), err
	case seekByID:
		err = s.reader.seekID(ctx, to.id)
	case seekByTime:
		err = s.reader.seekTime(ctx, to.time)
	case delivery:
		s.producer.SendAsync(ctx, &pulsar.ProducerMessage{Payload: make([]byte, 100)},
			func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { sent <- err })
	}
	if err == nil {
		_, err = s.reader.next(ctx)
	}
	elapsed := time.Since(began)
	if err == nil && operation == delivery {
		err = <-sent
	}
	return elapsed, err
}

func (s *subject) timeJava(operation string, to target) (time.Duration, error) {
	switch operation {
	case seekByID:
		return s.java.timed("id", base64.StdEncoding.EncodeToString(to.id.Serialize()))
	case seekByTime:
		return s.java.timed("time", to.time.UnixMilli())
	case atTheTail:
		return s.java.timed("tail")
	}
	return s.java.timed("deliver")
}
