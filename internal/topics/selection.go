package topics

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A Selection is some topics or partitions by name, and those that match a pattern.
type Selection struct {
	names   []string        // canonical
	named   map[string]bool // the same
	pattern *pattern        // nil if none
	// Optional is View.Optional.
	Optional func(partition string) bool
}

// Select checks the names and the pattern, which may be empty.
func Select(names []string, pattern string) (s Selection, err error) {
	s.named = map[string]bool{}
	for _, name := range names {
		if name, err = mark.Canonical(name); err != nil {
			return Selection{}, err
		}
		s.names, s.named[name] = append(s.names, name), true
	}
	if pattern != "" {
		s.pattern, err = parsePattern(pattern)
	}
	return s, err
}

// HasPattern reports whether topics can join the selection.
func (s Selection) HasPattern() bool { return s.pattern != nil }

// Names reports whether a partition, or its topic, was given by name. It is then
// an error for it not to exist, whereas what a pattern matches may come and go.
func (s Selection) Names(partition string) bool {
	return s.hasName(partition) && (s.Optional == nil || !s.Optional(partition))
}

func (s Selection) hasName(partition string) bool {
	return s.named[partition] || s.named[mark.TopicOf(partition)]
}

// Covers reports whether a listing would have the partition, if it existed.
func (s Selection) Covers(partition string) bool {
	return s.hasName(partition) || s.HasPattern() && s.pattern.matches(partition)
}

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

// systemTopic is SystemTopicNames.isSystemTopic of Pulsar 4.2.
var systemTopic = regexp.MustCompile(`/(__change_events|__transaction_buffer_snapshot(_segments|_indexes)?)$|__transaction_pending_ack$|` +
	`^persistent://pulsar/system/(transaction_coordinator_assign|__transaction_log_)`)

// matches leaves out the broker's own topics, as the Java client does.
func (p *pattern) matches(partition string) bool {
	topic := mark.TopicOf(partition)
	return p.whole.MatchString(topic) && !systemTopic.MatchString(topic)
}
