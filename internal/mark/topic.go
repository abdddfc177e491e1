package mark

import (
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

// Canonical returns the full name of a persistent topic or partition.
func Canonical(topic string) (string, error) {
	path, full := strings.CutPrefix(topic, persistent)
	parts := strings.Split(path, "/")
	switch {
	case topic == "":
		return "", errors.New("the topic name is empty: " + topicForms)
	case strings.HasPrefix(topic, "non-persistent://"):
		return "", fmt.Errorf("topic %q is not persistent, so it has no positions to read from: use a persistent topic", topic)
	case !utf8.ValidString(topic) || strings.ContainsFunc(topic, unicode.IsControl) || strings.TrimSpace(topic) != topic:
		return "", fmt.Errorf("topic name %q has stray spaces or unprintable characters: remove them", topic)
	case !full && len(parts) == 1:
		return persistent + "public/default/" + topic, nil
	case len(parts) < 3 || !full && len(parts) > 3 || strings.Contains(path, "://") || strings.Contains("/"+path+"/", "//"):
		return "", fmt.Errorf("%q is not a topic name: %s", topic, topicForms)
	}
	return persistent + path, nil
}

// SplitPartition splits "orders-partition-3" into "orders" and 3. For any
// other name it returns the name, 0 and false: the Go client numbers a plain
// topic's only partition 0.
func SplitPartition(name string) (topic string, index int32, ok bool) {
	at := strings.LastIndex(name, partitionSuffix)
	if at < 0 {
		return name, 0, false
	}
	digits := name[at+len(partitionSuffix):]
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || digits != "0" && digits[0] < '1' { // a sign, or a leading zero
		return name, 0, false
	}
	return name[:at], int32(n), true
}

// TopicOf is the topic that a partition belongs to.
func TopicOf(partition string) string {
	topic, _, _ := SplitPartition(partition)
	return topic
}

// PartitionName is the name of one partition of a partitioned topic.
func PartitionName(topic string, index int32) string {
	return topic + partitionSuffix + strconv.Itoa(int(index))
}

// Key is what identifies a partition in a Set. A plain topic and partition 0
// share one key: the Go client's IDs do not tell them apart, and a topic is
// never both.
func Key(partition string) string {
	return strings.TrimSuffix(partition, partitionSuffix+"0")
}
