package stock

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/backoff"
)

// A terminated topic drops the connection of every consumer that has no backlog.
// So the more listings have been dropped, the more a listing pays to get past.
const (
	// dropsForBacklog makes it start at the earliest, and fetch an entry or two of each partition.
	dropsForBacklog = 2
	// dropsForReconnect is for a terminated partition that is empty.
	dropsForReconnect = 4
	listingAttempts   = 8
	// listingPatience ends the wait for a consumer that has reconnected and deadlocked.
	listingPatience = time.Minute
)

var errListingStuck = errors.New("the client has not listed the pattern's topics within a minute")

// Topics subscribes to the pattern for a moment: the client has no other way to
// list a namespace. That consumer does not reconnect unless it must, because the
// client deadlocks if one partition does so while another fails to subscribe.
func (s *stockSource) Topics(ctx context.Context, namespace, pattern string) ([]string, error) {
	if strings.Contains(pattern, "/") || strings.Contains(pattern, "-partition-") {
		pattern = ".*" // the client would parse it as a topic name, and fail
	}
	opts := pulsar.ConsumerOptions{
		TopicsPattern:     "persistent://" + regexp.QuoteMeta(namespace) + "/(?:" + pattern + ")$",
		SubscriptionMode:  pulsar.NonDurable,
		Name:              s.config.Name,
		Properties:        s.config.Properties,
		ReceiverQueueSize: 1,
		Decryption:        s.decryption(),
	}
	for range listingAttempts {
		drops := s.listingDrops.Load()
		names, err := s.list(ctx, opts, drops)
		if err == nil && drops < dropsForBacklog {
			s.listingDrops.Store(0)
		}
		if !errors.Is(err, errDisconnected) {
			return names, err
		}
		s.listingDrops.Store(min(drops+1, dropsForReconnect))
	}
	return nil, errDisconnected
}

func (s *stockSource) list(ctx context.Context, opts pulsar.ConsumerOptions, drops int32) ([]string, error) {
	wait, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if drops >= dropsForBacklog {
		opts.SubscriptionInitialPosition = pulsar.SubscriptionPositionEarliest
	}
	if drops < dropsForReconnect {
		opts.MaxReconnectToBroker = new(uint)
		opts.BackOffPolicyFunc = func() backoff.Policy { return noRetry(stop) }
	} else {
		defer time.AfterFunc(listingPatience, func() { stop(errListingStuck) }).Stop()
	}
	opts.SubscriptionName = s.subscriptionName()
	names, err := call(wait, s, func() ([]string, error) {
		consumer, err := s.client.Subscribe(opts)
		if err != nil && strings.Contains(err.Error(), "unable to subscribe") && strings.Contains(err.Error(), "TopicNotFound") {
			return nil, errors.New("a matching topic was deleted during the listing")
		} else if err != nil {
			return nil, err
		}
		defer consumer.Close()
		// The client may be closed by now, and then nothing would end a request that waits for a reconnect.
		if wait.Err() != nil || !s.requests.TryAcquire(1) {
			return nil, errDiscarded
		}
		defer s.requests.Release(1)
		ids, err := consumer.GetLastMessageIDs()
		names := make([]string, len(ids))
		for i, id := range ids {
			names[i] = id.Topic()
		}
		return names, err
	}, nil)
	switch {
	case err == nil || ctx.Err() != nil:
	case wait.Err() != nil:
		err = context.Cause(wait)
	case connectionClosed(err):
		err = errDisconnected
	}
	return names, err
}

// noRetry reports a failed request at once, and leaves it to run out its timeout unrepeated.
type noRetry context.CancelCauseFunc

func (stop noRetry) Next() time.Duration {
	stop(errDisconnected)
	return time.Hour
}

func (noRetry) IsMaxBackoffReached() bool { return true }
func (noRetry) Reset()                    {}
