package stock

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"golang.org/x/sync/semaphore"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

type stockSource struct {
	client pulsar.Client
	config source.Config
	admin  Admin // nil if none
	// clientClosed is sticky, because a closed client dials again when asked to.
	clientClosed atomic.Bool
	// experiment holds a token during an experiment.
	experiment chan struct{}
	// requests is acquired once for each request in flight, and wholly by Close.
	requests *semaphore.Weighted
	hosts    hosts
	// existing has the topics that checkExists has let through, and unlistable says that it gets no list.
	existing   sync.Map
	unlistable atomic.Bool
}

// Admin is the admin API, which knows some of what the client hides.
type Admin interface {
	Storage(ctx context.Context, partition layout.Name, origin bool) (source.Storage, error)
	// Dispatched says how many messages the broker has sent to a subscription's one
	// consumer, counting each chunk, and after that where its mark-delete position is.
	Dispatched(ctx context.Context, partition layout.Name, subscription string) (messages int64, markDelete mark.ID, err error)
}

// New returns a Source for one reader of named topics. admin may be nil.
func New(client pulsar.Client, config source.Config, admin Admin) source.Source {
	if config.Schema == nil {
		config.Schema = noSchema{}
	}
	return &stockSource{
		client: client, config: config, admin: admin,
		experiment: make(chan struct{}, 1), requests: semaphore.NewWeighted(math.MaxInt64),
	}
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

func (s *stockSource) Partitions(ctx context.Context, topic layout.Name) ([]layout.Name, error) {
	names, err := pastBadHosts(ctx, s, topic, func(ctx context.Context) ([]layout.Name, error) { return s.askPartitions(ctx, topic) }, nil)
	if err != nil {
		return nil, s.explainRefusal(ctx, topic, err)
	}
	if names[0] == topic {
		return names, s.checkExists(ctx, topic)
	}
	return names, nil
}

func (s *stockSource) askPartitions(ctx context.Context, topic layout.Name) ([]layout.Name, error) {
	names, err := call(ctx, s, func() ([]string, error) { return s.client.TopicPartitions(topic.String()) }, nil)
	return layout.OfAll(names), err
}

func (s *stockSource) Topics(context.Context, string, string) ([]layout.Name, error) {
	return nil, fmt.Errorf("%w: a stock client cannot list topics: use direct.NewClient", source.ErrRejected)
}

func (s *stockSource) Partition(name layout.Name) source.Partition {
	index := name.Index()
	return &partition{source: s, name: name, index: index, ending: ending{diedAt: mark.Start}}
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
	if strings.Contains(text, "no partitioned metadata") {
		return errCodeless
	}
	if strings.Contains(text, "strconv.Atoi") {
		return fmt.Errorf(`%w: a stock client cannot parse a name that has "-partition-" and does not end in a number: use direct.NewClient`, source.ErrRejected)
	}
	if strings.Contains(text, "connection error") {
		text += "; check the URL, the credentials and the trusted certificates (the client logs the cause)"
	}
	return fmt.Errorf("pulsar client: %s", text)
}
