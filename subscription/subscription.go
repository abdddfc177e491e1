package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
	"github.com/pulsarseek/pulsarseek/position"
)

// newcomerGrace is how long the broker may take to give a partition that it has added the topic's subscriptions.
const newcomerGrace = 3 * time.Second

// A Subscription is a handle on a durable subscription. All of its methods may be called
// concurrently; calls of Seek take turns, and so do those of Status. Each asks the
// broker, and waits out a failover as Open does.
type Subscription struct {
	opts   Options
	client pulsar.Client
	admin  admin.API
	topics *topics.Directory
	// copies reads as consumers with ReadCompacted do.
	copies *topics.Directory
	// known are the partitions that there were at Open.
	known []layout.Name

	life  context.Context
	close func()

	// seeking holds a token during a Seek, and counting during a Status, which it gives counters.
	seeking, counting chan struct{}
	counters          map[layout.Name]*counter
}

// Open checks that every partition has the subscription, and attaches no consumer. It
// fails if no broker can be reached, and waits out a failover until ctx's deadline, or for
// 90 seconds if there is none. ctx bounds only the call.
//
// The client reads heads and messages. It must come from direct.NewClient.
func Open(ctx context.Context, client pulsar.Client, opts Options) (*Subscription, error) {
	opts, err := opts.checked()
	if err != nil {
		return nil, err
	}
	if err := topics.RequireDirect(client, "a subscription"); err != nil {
		return nil, err
	}
	selection, err := layout.Select(opts.Topics, "")
	if err != nil {
		return nil, err
	}
	config := source.Config{SubscriptionPrefix: opts.SubscriptionRolePrefix, Schema: opts.Schema, Decryption: opts.Decryption}
	directory, err := topics.Open(client, selection, config, opts.Admin)
	if err != nil {
		return nil, err
	}
	config.ReadCompacted = true
	copies, err := topics.Open(client, selection, config, opts.Admin)
	if err != nil {
		directory.Close()
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	s := &Subscription{
		opts: opts, client: client, admin: admin.New(opts.Admin), topics: directory, copies: copies, life: life,
		seeking: make(chan struct{}, 1), counting: make(chan struct{}, 1),
	}
	s.close = sync.OnceFunc(func() {
		end()
		directory.Close()
		copies.Close()
	})
	if err := s.check(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// check finds the partitions, and refuses options that do not fit them.
func (s *Subscription) check(ctx context.Context) error {
	if s.opts.BatchIndexAck && !s.admin.Complete() {
		return errors.New("BatchIndexAck is set, and the stock admin client leaves out the batch index: make Admin with subscription.NewAdmin")
	}
	known, err := s.list(ctx, topics.FirstPatience)
	if err != nil {
		return err
	}
	s.known = known
	if _, err := each(ctx, s.known, s.stats); err != nil {
		return err
	}
	if _, err := s.topics.List(ctx, topics.FirstPatience, mark.Set{}); err != nil {
		return err
	}
	return s.checkCluster(ctx)
}

// checkCluster refuses a client and an Admin that see different ledgers. With those, a wait could end at once.
func (s *Subscription) checkCluster(ctx context.Context) error {
	// One message shows it, and the first partition usually has one.
	for _, names := range [][]layout.Name{s.known[:1], s.known[1:]} {
		heads, err := each(ctx, names, s.head)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(heads, func(head mark.ID) bool { return !head.IsZero() })
		if i >= 0 {
			return s.checkHead(ctx, names[i], heads[i])
		}
	}
	return nil
}

func (s *Subscription) checkHead(ctx context.Context, partition layout.Name, head mark.ID) error {
	// A head that is the same afterwards has not been trimmed meanwhile.
	l, err := s.look(ctx, partition)
	if err == nil && head == l.head && !l.Stored.Has(l.end()) {
		err = fmt.Errorf("the client reads message %s, and the admin API has no such entry: point Options.Admin at the client's cluster", head)
	}
	return topics.Named(partition, err)
}

// Close ends every call that waits with ErrClosed. It is prompt, and leaves the client, the
// admin client and the subscription as they are. Closing again does nothing.
func (s *Subscription) Close() error {
	s.close()
	return nil
}

// Position says through where each partition is acknowledged, without a hole. A reader
// that resumes from it begins with the oldest unacknowledged message, and a Seek to
// seek.Resume of it undoes a later Seek.
func (s *Subscription) Position(ctx context.Context) (set position.Set, err error) {
	err = s.call(ctx, func(ctx context.Context) error {
		places, err := everywhere(ctx, s, func(ctx context.Context, partition layout.Name) (mark.Progress, error) {
			l, err := s.look(ctx, partition)
			if err != nil {
				return mark.Progress{}, err
			}
			return s.resumable(ctx, l), nil
		})
		set = position.Set(mark.NewSet(places...))
		return err
	})
	return set, err
}

// resumable is the partition's part of Position.
func (s *Subscription) resumable(ctx context.Context, l look) mark.Progress {
	if len(l.Stored) == 0 {
		// A partition that never had an entry has no place. As in a reader's position, its head is the start of its ledger.
		storage, _ := s.topics.Storage(ctx, l.partition, true)
		if storage.Untrimmed {
			return mark.Progress{Partition: l.partition, Head: l.Confirmed.In(l.partition)}
		}
	}
	return l.position()
}

// call runs do with a context that Close ends.
func (s *Subscription) call(ctx context.Context, do func(context.Context) error) error {
	if s.life.Err() != nil {
		return ErrClosed
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.life, stop)()
	err := do(ctx)
	if err == nil || s.life.Err() == nil {
		return err
	}
	var failed *SeekError
	if !errors.As(err, &failed) {
		return ErrClosed
	}
	failed.Err = ErrClosed // the rest of it still says where each partition stands
	return err
}

// list returns the partitions that there are now, in order.
func (s *Subscription) list(ctx context.Context, patience time.Duration) ([]layout.Name, error) {
	return partitionsOf(ctx, s.admin, s.topics.Given(), patience)
}

// each asks about topics or partitions in parallel. It returns all the answers, or the first error.
func each[T any](ctx context.Context, names []layout.Name, ask func(ctx context.Context, name layout.Name) (T, error)) ([]T, error) {
	answers := make([]T, len(names))
	err := topics.Each(ctx, names, func(ctx context.Context, i int, name layout.Name) (err error) {
		answers[i], err = ask(ctx, name)
		return topics.Named(name, err)
	})
	if err != nil {
		return nil, err
	}
	return answers, nil
}

// everywhere is each for the partitions that there are now.
func everywhere[T any](ctx context.Context, s *Subscription, ask func(ctx context.Context, partition layout.Name) (T, error)) ([]T, error) {
	names, err := s.list(ctx, topics.OpenPatience(ctx))
	if err != nil {
		return nil, err
	}
	return each(ctx, names, ask)
}

func (s *Subscription) isNewcomer(partition layout.Name) bool {
	_, known := slices.BinarySearchFunc(s.known, partition, layout.Name.Compare)
	return !known
}

// insist repeats a request about the subscription in one partition, through a failover.
func insist[T any](ctx context.Context, s *Subscription, partition layout.Name, attempt func() (T, error)) (answer T, err error) {
	for began, backoff := time.Now(), retry.Broker(); ; {
		err = retry.For(ctx, topics.OpenPatience(ctx), func() (err error) {
			answer, err = attempt()
			return err
		})
		if !errors.Is(err, ErrNotFound) {
			return answer, err
		}
		if !s.isNewcomer(partition) || time.Since(began) > newcomerGrace || !backoff.Wait(ctx) {
			return answer, s.notFound(ctx, partition)
		}
	}
}

// notFound lists the subscriptions that the partition does have.
func (s *Subscription) notFound(ctx context.Context, partition layout.Name) error {
	others, err := s.admin.Subscriptions(ctx, partition)
	switch {
	case err != nil:
		return fmt.Errorf("%w: there is none named %q", ErrNotFound, s.opts.Name)
	case len(others) == 0:
		return fmt.Errorf("%w: there is none named %q, and no other durable one: check the topic, or start its consumer first", ErrNotFound, s.opts.Name)
	}
	return fmt.Errorf("%w: there is none named %q: the durable ones are %q", ErrNotFound, s.opts.Name, others)
}

// acquire puts a token in, unless ctx ends first.
func acquire(ctx context.Context, token chan struct{}) (release func(), err error) {
	select {
	case token <- struct{}{}:
		return func() { <-token }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
