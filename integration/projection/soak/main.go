// Soak runs live projections on a real broker under faults, and fails if one loses,
// repeats or reorders a message, or if goroutines, heap or file descriptors grow:
//
//	go run ./integration/projection/soak -for 30m
//
// It uses the cluster at PULSAR_URL and PULSAR_ADMIN_URL, or else starts a broker.
// Four views of one topic run side by side: on each read path, one with Hold and
// one with Hold and Shared. It needs Linux or macOS, to count file descriptors.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/internal/testing/gauge"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

func main() {
	length := flag.Duration("for", 30*time.Minute, "how long to go on; at least 2 minutes")
	rate := flag.Int("rate", 200, "messages a second, from 10 to 10,000")
	profile := flag.String("profile", "", "a file for a heap profile, taken with each sample")
	flag.Parse()
	if *profile != "" {
		runtime.MemProfileRate = 4 << 10
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *length, *rate, *profile)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, length time.Duration, rate int, profile string) (err error) {
	if length < 2*time.Minute || rate < 10 || rate > 10_000 {
		return errors.New("-for must be at least 2m, and -rate from 10 to 10000")
	}
	broker, err := testbroker.Connect(ctx)
	if err != nil {
		return err
	}
	defer broker.Close()
	proxy, err := testbroker.NewProxy(broker.URL)
	if err != nil {
		return err
	}
	defer proxy.Close()
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &soak{broker: broker, proxy: proxy, topic: testbroker.TopicName(), profile: profile}
	if err := broker.Controls.CreateTopic(ctx, s.topic, partitions); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Controls.Delete(context.WithoutCancel(ctx), s.topic)) }()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	jobs, ctx := errgroup.WithContext(ctx)
	for _, kind := range kinds {
		v, err := newView(kind, proxy.URL, s.topic, dir)
		if err != nil {
			return err
		}
		defer v.close()
		s.views = append(s.views, v)
	}
	for _, v := range s.views {
		jobs.Go(func() error { return v.Run(ctx) })
	}
	end := time.Now().Add(length)
	sent := make(chan int, 1)
	jobs.Go(func() error { return produce(ctx, broker.ClientOptions(), s.topic, rate, end, sent) })
	jobs.Go(func() error {
		defer cancel()
		return s.conduct(ctx, end, sent)
	})
	return jobs.Wait()
}

type soak struct {
	broker  *testbroker.Real
	proxy   *testbroker.Proxy
	topic   string
	views   []*view
	profile string
}

// conduct stages one fault after another, and takes a sample when each has healed.
func (s *soak) conduct(ctx context.Context, end time.Time, sent <-chan int) error {
	var samples []gauge.Sample
	faults := map[string]int{}
	if err := s.awaitViews(ctx); err != nil {
		return err
	}
	for began := time.Now(); time.Now().Before(end); {
		fault, err := s.upset(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", fault, err)
		}
		faults[fault]++
		if err := s.awaitViews(ctx); err != nil {
			return fmt.Errorf("after a %s: %w", fault, err)
		}
		pause(ctx, 4*time.Second)
		now, err := gauge.Take(s.profile)
		if err != nil {
			return err
		}
		samples = append(samples, now)
		fmt.Printf("%7s  after %-7s %s\n", time.Since(began).Round(time.Second), fault, now)
	}

	select {
	case total := <-sent:
		if err := s.awaitViews(ctx); err != nil {
			return err
		}
		for _, v := range s.views {
			if got := v.total(); got != total {
				return fmt.Errorf("view %s has %d of %d messages", v.name, got, total)
			}
		}
		fmt.Printf("each of %d views has all %d messages, once and in order, after these faults: %v\n", len(s.views), total, faults)
		return gauge.RequireFlat(samples)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *soak) upset(ctx context.Context) (fault string, err error) {
	length := time.Second + rand.N(7*time.Second)
	switch rand.N(4) {
	case 0:
		s.proxy.Drop()
		return "drop", nil
	case 1:
		s.proxy.Stall()
		defer s.proxy.Resume()
		pause(ctx, length)
		return "stall", nil
	case 2:
		s.proxy.Down()
		defer s.proxy.Up()
		pause(ctx, length)
		return "outage", nil
	}
	return "unload", s.broker.Controls.Unload(ctx, s.topic)
}

func (s *soak) awaitViews(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, testbroker.Patience)
	defer cancel()
	for _, v := range s.views {
		if err := errors.Join(v.WaitForHead(ctx), v.WaitCaughtUp(ctx)); err != nil {
			return fmt.Errorf("view %s: %w", v.name, err)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
