package layout

import (
	"fmt"
	"regexp"
	"strings"
)

// A Selection is some topics or partitions by name, and those that match a pattern.
type Selection struct {
	names   []Name
	named   map[Name]bool // the same
	pattern *pattern      // nil if none
}

// Select checks the names and the pattern, which may be empty.
func Select(typed []string, pattern string) (s Selection, err error) {
	s.named = map[Name]bool{}
	for _, text := range typed {
		name, err := Accept(text)
		if err != nil {
			return Selection{}, err
		}
		s.names = append(s.names, name)
		s.named[name] = true
	}
	if pattern != "" {
		s.pattern, err = parsePattern(pattern)
	}
	return s, err
}

// Given are the topics and partitions that were given by name, in their order.
func (s Selection) Given() []Name { return s.names }

// HasPattern reports whether topics can join the selection.
func (s Selection) HasPattern() bool { return s.pattern != nil }

// Pattern is the namespace to list, and the expression for the names within it. There must be one.
func (s Selection) Pattern() (namespace, local string) { return s.pattern.namespace, s.pattern.local }

// Matches reports whether there is a pattern, and it matches a partition's topic.
func (s Selection) Matches(partition Name) bool {
	return s.HasPattern() && s.pattern.matches(partition)
}

// Names reports whether a partition, or its topic, was given by name. It is then
// an error for it not to exist, whereas what a pattern matches may come and go.
func (s Selection) Names(partition Name) bool {
	return s.named[partition] || s.named[partition.Topic()]
}

// Covers reports whether a listing would have the partition, if it existed.
func (s Selection) Covers(partition Name) bool {
	return s.Names(partition) || s.Matches(partition)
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
		// Under the flag s, a dot matches a newline too.
		p.whole, err = regexp.Compile("^persistent://" + regexp.QuoteMeta(p.namespace) + "/(?s:" + p.local + ")$")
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
func (p *pattern) matches(partition Name) bool {
	topic := partition.Topic().String()
	return p.whole.MatchString(topic) && !systemTopic.MatchString(topic)
}
