package membroker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// maxPartitions keeps a mistaken count from using up the memory.
const maxPartitions = 10_000

func (b *Broker) newLedger() int64 {
	b.ledgers++
	return b.ledgers - 1
}

func (b *Broker) addPartition(name string, index int32) *partition {
	p := &partition{
		log: newLog(b.newLedger()), broker: b, name: name, index: index,
		subscriptions: map[string]*subscription{}, producers: map[string]*producer{},
	}
	b.partitions[name] = p
	return p
}

func (b *Broker) grow(topic string, total int) {
	for i := b.partitioned[topic]; i < total; i++ {
		b.addPartition(layout.Of(topic).Partition(int32(i)).String(), int32(i))
	}
	b.partitioned[topic] = total
}

// find returns the partitions that a user's name stands for.
func (b *Broker) find(topic string) ([]*partition, error) {
	name, err := layout.Accept(topic)
	if err != nil {
		return nil, err
	}
	if p := b.partitions[name.String()]; p != nil {
		return []*partition{p}, nil
	}
	if b.partitioned[name.String()] == 0 {
		return nil, fmt.Errorf("topic %q does not exist: create it first", name)
	}
	var found []*partition
	for i := range b.partitioned[name.String()] {
		if p := b.partitions[name.Partition(int32(i)).String()]; p != nil {
			found = append(found, p)
		}
	}
	return found, nil
}

// load returns the partition that a client asks for, creating it if allowed.
func (b *Broker) load(topic string, create bool) (*partition, error) {
	name, err := servedName(topic)
	if err != nil {
		return nil, err
	}
	if p := b.partitions[name]; p != nil {
		return p, nil
	}
	parsed := layout.Of(name)
	parent, index, isPartition := parsed.Topic().String(), parsed.Index(), parsed.IsPartition()
	switch {
	case isPartition && create && int(index) < b.partitioned[parent]:
		return b.addPartition(name, index), nil // it was deleted as inactive
	case b.partitioned[name] > 0:
		return nil, refuse(wire.NotAllowed, "topic %s is partitioned: name one of its partitions", name)
	case isPartition || !create || b.config.NoAutoCreate:
		return nil, errNoTopic(name)
	}
	return b.addPartition(name, -1), nil
}

func errNoTopic(name string) error {
	return refuse(wire.TopicNotFound, "topic %s does not exist", name)
}

// servedName is the full name of a topic that a client asks for.
func servedName(topic string) (string, error) {
	if isNonPersistent(topic) {
		return "", unsupported("non-persistent topics")
	}
	name, err := layout.Accept(topic)
	if err != nil {
		return "", refuse(wire.InvalidTopicName, "%v", err)
	}
	return name.String(), nil
}

// namespaceTopics lists the plain topics and the partitions of "tenant/namespace".
func (b *Broker) namespaceTopics(namespace string) []string {
	var names []string
	for name := range b.partitions {
		if strings.HasPrefix(name, "persistent://"+namespace+"/") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func isNonPersistent(topic string) bool { return strings.HasPrefix(topic, "non-persistent://") }

// partitionCount is 0 for a plain topic, and for one that using it would create.
func (b *Broker) partitionCount(topic string, create bool) (int, error) {
	if isNonPersistent(topic) {
		return 0, nil // refused at the next step, where the stock client shows the reason
	}
	name, err := servedName(topic)
	switch {
	case err != nil:
		return 0, err
	case b.partitioned[name] == 0 && b.partitions[name] == nil && (!create || b.config.NoAutoCreate):
		return 0, errNoTopic(name)
	}
	return b.partitioned[name], nil
}
