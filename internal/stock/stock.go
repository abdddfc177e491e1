package stock

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/semaphore"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

type stockSource struct {
	client pulsar.Client
	config source.Config
	// clientClosed is sticky, because a closed client dials again when asked to.
	clientClosed atomic.Bool
	// listingDrops counts the listings that lost their connection. A success clears
	// it only below dropsForBacklog, as a topic stays terminated.
	listingDrops atomic.Int32
	// experiment holds a token during an experiment.
	experiment chan struct{}
	// requests is acquired once for each request in flight, and wholly by Close.
	requests *semaphore.Weighted
	hosts    hosts
}

// New returns a Source for one reader.
func New(client pulsar.Client, config source.Config) source.Source {
	return &stockSource{client: client, config: config, experiment: make(chan struct{}, 1), requests: semaphore.NewWeighted(math.MaxInt64)}
}

// drainPatience is how long Close waits. A request to a healthy broker takes about a millisecond.
const drainPatience = 250 * time.Millisecond

// Close gives the requests in flight a moment to end, since users close the
// client right after the reader, and that would strand them.
func (s *stockSource) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	_ = s.requests.Acquire(ctx, math.MaxInt64) // after that the client's own timeout ends them
}

func (s *stockSource) Partitions(ctx context.Context, topic string) ([]string, error) {
	return pastBadHosts(ctx, s, topic, func(ctx context.Context) ([]string, error) { return s.askPartitions(ctx, topic) }, nil)
}

func (s *stockSource) askPartitions(ctx context.Context, topic string) ([]string, error) {
	return call(ctx, s, func() ([]string, error) { return s.client.TopicPartitions(topic) }, nil)
}

func (s *stockSource) Partition(name string) source.Partition {
	return s.partition(name, s.config.ReadCompacted)
}

func (s *stockSource) partition(name string, compacted bool) *partition {
	_, index, _ := mark.SplitPartition(name)
	return &partition{source: s, name: name, index: index, compacted: compacted, ending: ending{diedAt: mark.Start}}
}

// call runs work, which takes no context, until ctx ends. If ctx ends first, a
// successful result goes to discard.
func call[T any](ctx context.Context, s *stockSource, work func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if s.clientClosed.Load() {
		return none, source.ErrClientClosed
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := make(chan result)
	go func() {
		value, err := work()
		select {
		case done <- result{value, err}:
		case <-ctx.Done():
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-done:
		return r.value, Classify(r.err)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// connectionClosed recognises a call that was under way when its connection was lost.
func connectionClosed(err error) bool {
	return err != nil && strings.Contains(err.Error(), "connection closed")
}

// statuses are the lasting answers to a lookup over HTTP, as the codes that say the same.
var statuses = map[string]string{"Code: 401": "AuthenticationError", "Code: 403": "AuthorizationError", "Code: 404": "TopicNotFound"}

// Classify takes an error of the client's, and never wraps it: it may hold the
// context.DeadlineExceeded of the operation timeout, which would pass for the caller's.
func Classify(err error) error {
	if err == nil || retry.Permanent(err) {
		return err
	}
	text := strings.ReplaceAll(err.Error(), "\n", ": ")
	for status, code := range statuses {
		if strings.Contains(text, status) {
			text = code + ": " + text
		}
	}
	if refusal := source.RefusalIn(text); refusal != nil {
		return refusal
	}
	if strings.Contains(text, "strconv.Atoi") {
		return fmt.Errorf(`%w: a stock client cannot parse a name that has "-partition-" and does not end in a number: use direct.NewClient`, source.ErrRejected)
	}
	if strings.Contains(text, "connection error") {
		text += "; check the URL, the credentials and the trusted certificates (the client logs the cause)"
	}
	return fmt.Errorf("pulsar client: %s", text)
}
