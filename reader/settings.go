package reader

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsar/backoff"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const (
	defaultPrefetch = 64 << 20
	century         = 100 * 365 * 24 * time.Hour
	defaultPoll     = 5 * time.Second
)

// settings are Options after checking and defaulting, with Topics canonical.
type settings struct {
	Options
	pattern *pattern // nil if none
	source  source.Config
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
	s := &settings{Options: opts, backoff: newBackoff}
	s.Topics = slices.Clone(opts.Topics)
	var err error
	for i, topic := range s.Topics {
		if s.Topics[i], err = mark.Canonical(topic); err != nil {
			return nil, err
		}
	}
	if opts.Pattern != "" {
		if s.pattern, err = parsePattern(opts.Pattern); err != nil {
			return nil, err
		}
	}
	s.ClockSkew = min(opts.ClockSkew, century) // so that sums cannot overflow
	s.PrefetchBytes = cmp.Or(opts.PrefetchBytes, defaultPrefetch)
	s.PollInterval = cmp.Or(opts.PollInterval, defaultPoll)
	s.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	s.source = source.Config{
		Name:               opts.Name,
		SubscriptionPrefix: cmp.Or(opts.SubscriptionRolePrefix, "reader"),
		Properties:         maps.Clone(opts.Properties),
		Schema:             opts.Schema,
		Decryption:         opts.Decryption,
		ReadCompacted:      opts.ReadCompacted,
		Logger:             s.Logger,
	}
	return s, nil
}

// skew is ClockSkew in whole milliseconds, as publish times are.
func (s *settings) skew() int64 { return (s.ClockSkew + time.Millisecond - 1).Milliseconds() }

// A pattern matches topics of one namespace.
type pattern struct {
	namespace string
	local     string // the expression for the name within the namespace
	whole     *regexp.Regexp
}

var namespacePrefix = regexp.MustCompile(`^(?:persistent://)?([-=:.\w]+/[-=:.\w]+)/`)

func parsePattern(text string) (*pattern, error) {
	p := &pattern{namespace: "public/default", local: strings.TrimPrefix(text, "^")}
	if m := namespacePrefix.FindStringSubmatch(p.local); m != nil {
		p.namespace, p.local = m[1], p.local[len(m[0]):]
	} else if strings.Contains(strings.ReplaceAll(text, "[^/]", ""), "/") {
		return nil, fmt.Errorf("pattern %q does not name one persistent namespace: write it as orders-.* or persistent://tenant/namespace/orders-.*", text)
	}
	p.local = strings.TrimPrefix(p.local, "^")
	_, err := regexp.Compile(p.local)
	if err == nil {
		p.whole, err = regexp.Compile("^persistent://" + regexp.QuoteMeta(p.namespace) + "/(?:" + p.local + ")$")
	}
	if err != nil {
		return nil, fmt.Errorf("pattern %q must be a regular expression, such as orders-.*: %w", text, err)
	}
	return p, nil
}

// matches leaves out the broker's own topics, as the Java client does.
func (p *pattern) matches(partition string) bool {
	topic, _, _ := mark.SplitPartition(partition)
	return p.whole.MatchString(topic) && !strings.HasPrefix(topic, "persistent://"+p.namespace+"/__")
}
