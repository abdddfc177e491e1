package stock

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// The client takes the hosts of its URL in rotation, good or bad, and waits for a frozen
// one for as long as its timeouts allow. A subscription takes up to three turns in a row,
// so it may meet a bad host every time. Attempts that run together use up each other's
// bad turns. They are made only on evidence, as they would add to the load of a slow broker.

const (
	// hostPatience is how long a request may take before the hosts are looked into.
	hostPatience = 2 * time.Second
	// verdictLife is how long the outcome of that stands.
	verdictLife = 10 * time.Second
	burstSize   = 8
	burstPace   = 500 * time.Millisecond
	maxBursts   = 10
)

// hosts is what is known of the rotation.
type hosts struct {
	mu      sync.Mutex
	checked time.Time
	mixed   bool // some serve, and some do not
}

// areMixed makes a few requests together if it has no verdict and may look. Callers wait for one another.
func (s *stockSource) areMixed(topic layout.Name, look bool) bool {
	h := &s.hosts
	h.mu.Lock()
	defer h.mu.Unlock()
	if fresh := time.Since(h.checked) < verdictLife; fresh || !look {
		return fresh && h.mixed
	}
	ctx, cancel := context.WithTimeout(context.Background(), hostPatience/2)
	defer cancel()
	began, outcomes := time.Now(), make(chan error, burstSize)
	for range burstSize {
		go func() {
			_, err := s.askPartitions(ctx, topic)
			outcomes <- err
		}()
	}
	// A broker that is overloaded answers late, or says so. A good host beside a bad one does neither.
	served, overloaded := 0, false
	for range burstSize {
		if err := <-outcomes; err == nil {
			served, overloaded = served+1, overloaded || time.Since(began) > hostPatience/4
		} else if strings.Contains(err.Error(), "TooManyRequests") {
			overloaded = true
		}
	}
	h.checked, h.mixed = time.Now(), 0 < served && served < burstSize && !overloaded
	return h.mixed
}

// pastBadHosts returns the outcome of attempt, or of another that is made beside it. Any
// later success goes to discard. An attempt must end with its context.
func pastBadHosts[T any](ctx context.Context, s *stockSource, topic layout.Name, attempt func(context.Context) (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	attempts, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, verdict := make(chan outcome), make(chan bool, 2)
	launch := func() {
		value, err := attempt(attempts)
		select {
		case outcomes <- outcome{value, err}:
		case <-attempts.Done():
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}
	go launch()
	go func() {
		// A good host may have been slow just then, so no verdict of "not mixed" is the last.
		for look := false; !s.areMixed(topic, look); look = true {
			if !retry.Sleep(attempts, hostPatience) {
				return
			}
		}
		verdict <- true
	}()
	var none T
	var again <-chan time.Time
	var refused error
	for bursts := 0; ; {
		select {
		case o := <-outcomes:
			var refusal *source.Refusal
			if !errors.As(o.err, &refusal) || retry.Permanent(o.err) {
				return o.value, o.err
			}
			if refused == nil && bursts == 0 {
				go func() { verdict <- s.areMixed(topic, true) }()
			}
			refused = o.err
		case mixed := <-verdict:
			if mixed && again == nil {
				again = time.After(0)
			} else if !mixed && refused != nil {
				return none, refused
			}
		case <-again:
			if bursts++; bursts > maxBursts {
				return none, errors.New("one of the URL's hosts does not serve, and the client keeps turning to it")
			}
			for range burstSize {
				go launch()
			}
			again = time.After(burstPace)
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}
