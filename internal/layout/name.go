package layout

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	persistent      = "persistent://"
	partitionSuffix = "-partition-"
	topicForms      = "write orders, tenant/namespace/orders or persistent://tenant/namespace/orders"
)

// A Name is the full name of a persistent topic, or of one of its partitions.
// Two Names are == when their texts are. The zero Name names nothing.
type Name struct {
	full string
	// topicLen is how much of full comes before "-partition-N", or all of it if it does not end so.
	topicLen int32
	index    int32
}

// Parse checks a name that a person has typed, in its short or its full form.
func Parse(typed string) (Name, error) {
	if isOdd(typed) {
		return Name{}, errOdd(typed)
	}
	return Accept(typed)
}

// Accept is Parse for a name that may also be one that the API has given out, or one from
// a stored form. A broker allows any character within a namespace, so a full name may too.
func Accept(text string) (Name, error) {
	path, isFull := strings.CutPrefix(text, persistent)
	namespace, _ := cutPath(path)
	parts := strings.Count(path, "/") + 1
	hasWrongParts := parts < 3 || !isFull && parts > 3
	hasEmptyPart := strings.Contains("/"+path+"/", "//")
	brokerAllows := isFull && utf8.ValidString(text) && !isOdd(namespace)
	switch {
	case text == "":
		return Name{}, errors.New("the topic name is empty: " + topicForms)
	case strings.HasPrefix(text, "non-persistent://"):
		return Name{}, fmt.Errorf("topic %q is not persistent, so it has no positions to read from: use a persistent topic", text)
	case isOdd(text) && !brokerAllows:
		return Name{}, errOdd(text)
	case !isFull && parts == 1:
		return Of(persistent + "public/default/" + text), nil
	case hasWrongParts || hasEmptyPart:
		return Name{}, fmt.Errorf("%q is not a topic name: %s", text, topicForms)
	}
	return Of(persistent + path), nil
}

// isOdd reports whether text has characters that a reader of it would not see.
func isOdd(text string) bool {
	isUnprintable := !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl)
	return isUnprintable || strings.TrimSpace(text) != text
}

func errOdd(text string) error {
	return fmt.Errorf("topic name %q has stray spaces or unprintable characters: remove them", text)
}

// Of takes a full name that needs no check: one from the broker, or one that String has given out.
func Of(full string) Name {
	plain := Name{full: full, topicLen: int32(len(full))}
	digitsAt := len(full)
	for digitsAt > 0 && '0' <= full[digitsAt-1] && full[digitsAt-1] <= '9' {
		digitsAt--
	}
	topic, hasSuffix := strings.CutSuffix(full[:digitsAt], partitionSuffix)
	digits := full[digitsAt:]
	if !hasSuffix || len(digits) > 1 && digits[0] == '0' {
		return plain
	}
	index, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return plain
	}
	return Name{full: full, topicLen: int32(len(topic)), index: int32(index)}
}

// OfAll is Of for each of several names.
func OfAll(full []string) []Name {
	names := make([]Name, len(full))
	for i, text := range full {
		names[i] = Of(text)
	}
	return names
}

// Strings are the names as the public API gives them out.
func Strings(names []Name) []string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.full
	}
	return texts
}

func (n Name) String() string { return n.full }

// Shown is the name for a message. It is quoted if some of it would not be seen otherwise.
func (n Name) Shown() string {
	if isOdd(n.full) {
		return strconv.Quote(n.full)
	}
	return n.full
}

// MarshalText lets a log in JSON show the name.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.full), nil }

// IsZero reports whether n names nothing.
func (n Name) IsZero() bool { return n.full == "" }

// IsPartition reports whether n ends in "-partition-" and a number.
func (n Name) IsPartition() bool { return int(n.topicLen) < len(n.full) }

// Index is the partition's number. As in the Go client, a plain topic's only partition is number 0.
func (n Name) Index() int32 { return n.index }

// Topic is the topic that a partition belongs to. A topic's is itself.
func (n Name) Topic() Name {
	if !n.IsPartition() {
		return n
	}
	return Of(n.full[:n.topicLen])
}

// Partition is the name of one of topic n's partitions.
func (n Name) Partition(index int32) Name {
	return Of(n.full + partitionSuffix + strconv.Itoa(int(index)))
}

// Key is what identifies a partition in a Set. A plain topic and its partition 0 share
// one key: the Go client's IDs do not tell them apart, and a topic is never both.
func (n Name) Key() Name {
	if n.index != 0 {
		return n
	}
	return n.Topic()
}

// Path is "tenant/namespace/orders".
func (n Name) Path() string { return strings.TrimPrefix(n.full, persistent) }

// Namespace is "tenant/namespace".
func (n Name) Namespace() string {
	namespace, _ := cutPath(n.Path())
	return namespace
}

// Local is the name within the namespace, with the partition's suffix.
func (n Name) Local() string {
	_, local := cutPath(n.Path())
	return local
}

func cutPath(path string) (namespace, local string) {
	parts := strings.SplitN(path, "/", 3)
	local = parts[len(parts)-1]
	return strings.TrimSuffix(path[:len(path)-len(local)], "/"), local
}

// Compare orders names by topic and then by index.
func (n Name) Compare(other Name) int {
	byTopic := strings.Compare(n.full[:n.topicLen], other.full[:other.topicLen])
	return cmp.Or(byTopic, cmp.Compare(n.index, other.index))
}
