package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/reader/internal/loss"
	"github.com/pulsarseek/pulsarseek/seek"
)

const (
	defaultPrefetch = 64 << 20
	century         = 100 * 365 * 24 * time.Hour
	defaultPoll     = 5 * time.Second
)

// settings are Options after checking and defaulting.
type settings struct {
	Options
	selection layout.Selection
	source    source.Config
	mode      loss.Mode
	// leftOut is View.LeftOut, by Name.Key.
	leftOut map[layout.Name]bool
	backoff func() backoff.Policy
}

func newSettings(opts Options) (*settings, error) {
	switch {
	case len(opts.Topics) == 0 && opts.Pattern == "":
		return nil, errors.New("nothing to read: set Topics or Pattern")
	case opts.PrefetchBytes < 0:
		return nil, fmt.Errorf("PrefetchBytes is %d: give a positive size, or 0 for the default", opts.PrefetchBytes)
	case opts.ClockSkew < 0:
		return nil, fmt.Errorf("ClockSkew is %s: give a positive bound, or 0 for none", opts.ClockSkew)
	case opts.PollInterval < 0:
		return nil, fmt.Errorf("PollInterval is %s: give a positive interval, or 0 for the default", opts.PollInterval)
	}
	selection, err := layout.Select(opts.Topics, opts.Pattern)
	if err != nil {
		return nil, err
	}
	view := opts.View
	s := &settings{Options: opts, selection: selection, backoff: func() backoff.Policy { return retry.Broker() }}
	if end, isTime := opts.Until.Time(); isTime && opts.UntilHead {
		s.Until = seek.Target(mark.NewTarget(mark.Spec{Kind: mark.Latest, Time: end}))
	}
	s.ClockSkew = min(opts.ClockSkew, century) // so that sums cannot overflow
	s.PrefetchBytes = cmp.Or(opts.PrefetchBytes, defaultPrefetch)
	s.PollInterval = cmp.Or(opts.PollInterval, defaultPoll)
	s.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s.source = source.Config{
		Name:               opts.Name,
		SubscriptionPrefix: opts.SubscriptionRolePrefix,
		Properties:         maps.Clone(opts.Properties),
		Schema:             opts.Schema,
		Decryption:         opts.Decryption,
		ReadCompacted:      opts.ReadCompacted,
		SnapshotOnly:       opts.ReadCompacted && view.Stateful,
		Logger:             s.Logger,
	}
	if view.FetchSchema != nil {
		s.source.FetchSchema = func(partition layout.Name, attempt func(context.Context) error) error {
			return view.FetchSchema(partition.String(), attempt)
		}
	}
	s.leftOut = map[layout.Name]bool{}
	for _, name := range layout.OfAll(view.LeftOut) {
		s.leftOut[name.Key()] = true
	}
	s.mode = loss.Mode{
		Compacted:  opts.ReadCompacted,
		View:       s.source.SnapshotOnly,
		Disposable: view.Disposable,
		Held:       view.Hold != nil,
		Strict:     opts.StrictGaps,
	}
	return s, nil
}

// skew is ClockSkew in whole milliseconds, as publish times are.
func (s *settings) skew() int64 { return (s.ClockSkew + time.Millisecond - 1).Milliseconds() }
