package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/produce"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/reader"
)

// The Go and Java clients write these on a dead letter.
const originProperty = pulsar.SysPropertyRealTopic

var retryCounters = []string{pulsar.SysPropertyReconsumeTimes, pulsar.SysPropertyDelayTime}

// A fanOut is the routes from one partition to each of a topic's.
type fanOut struct {
	routes []produce.Route
	index  int // of the source
	// aligned says that the two topics have as many partitions, so that a message keeps its own.
	aligned bool
}

func (c *copier) route(ctx context.Context, m reader.Message) (produce.Route, error) {
	topic, home := c.flags.to, -1
	if c.flags.toOrigin {
		var err error
		if topic, home, err = originOf(m, c.flags.namespaces); err != nil {
			return produce.Route{}, err
		}
	}
	fan, ok := c.fans[[2]string{m.Topic(), topic}]
	if !ok {
		var err error
		if fan, err = c.fanOut(ctx, m.Topic(), topic); err != nil {
			return produce.Route{}, err
		}
		c.fans[[2]string{m.Topic(), topic}] = fan
	}
	return fan.choose(m, home), nil
}

func (c *copier) fanOut(ctx context.Context, from, topic string) (fan fanOut, err error) {
	partitions, err := c.to.partitions(ctx, topic)
	if err != nil {
		return fan, err
	}
	if c.flags.toOrigin && c.flags.follow && !c.flags.elsewhere() && slices.Contains(partitions, from) {
		return fan, errors.New("its origin is the topic that it is in, so --follow would never end")
	}
	fan.index = int(indexOf(from))
	if len(partitions) > 1 && !c.flags.toOrigin {
		siblings, err := c.source.list(ctx, layout.Of(from).Topic().String())
		if err != nil {
			return fan, err
		}
		fan.aligned = len(siblings) == len(partitions)
	}
	f := c.flags
	rule := fmt.Sprintf("%s %d %t %q %q %q %v %t", topic, len(partitions), fan.aligned, f.keys, f.properties, f.grep, f.decoding, f.compacted)
	for _, to := range partitions {
		fan.routes = append(fan.routes, produce.Route{From: from, To: to, Rule: rule})
	}
	return fan, nil
}

// choose gives a key the partition that the Go client's default router would, where nothing better is known.
func (f fanOut) choose(m pulsar.Message, home int) produce.Route {
	if home >= 0 && home < len(f.routes) {
		return f.routes[home]
	}
	hash := uint32(f.index)
	if len(f.routes) > 1 && !f.aligned {
		if key := cmp.Or(m.Key(), m.OrderingKey()); key != "" {
			hash = 0
			for _, b := range []byte(key) {
				hash = 31*hash + uint32(b)
			}
		}
	}
	return f.routes[hash%uint32(len(f.routes))]
}

// originOf returns the topic or partition that a dead letter names. Java names the topic, and
// the partition only in the original's ID: home is that index, or -1.
func originOf(m pulsar.Message, allowed []string) (origin string, home int, err error) {
	named, ok := m.Properties()[originProperty]
	if !ok {
		return "", 0, fmt.Errorf("it has no %s property, so its origin is not known: "+
			"add --property %[1]s to leave out such messages, or name the topic with --to", originProperty)
	}
	name, err := layout.Parse(named)
	if err != nil {
		return "", 0, fmt.Errorf("its %s property: %w", originProperty, err)
	}
	origin = name.String()
	namespace := name.Namespace()
	if namespace != layout.Of(m.Topic()).Namespace() && !slices.Contains(allowed, namespace) {
		return "", 0, fmt.Errorf("its origin, %s, is in another namespace, and any producer could have written that: "+
			"if it is right, add --allow-namespace %s", origin, namespace)
	}
	if strings.HasPrefix(path.Base(name.Local()), "__") {
		return "", 0, fmt.Errorf("its origin, %s, is named like the broker's own topics: if it is right, use --to", origin)
	}
	id, err := position.Parse(cmp.Or(m.Properties()[pulsar.PropertyOriginMessageID], m.Properties()[pulsar.SysPropertyOriginMessageID]))
	if err != nil {
		return origin, -1, nil
	}
	return origin, int(id.PartitionIndex()), nil
}

// checkLoop refuses to follow a topic into itself. Two URLs lead to one topic if its first message is the same.
func (c *copier) checkLoop(ctx context.Context) error {
	if !c.flags.follow {
		return nil
	}
	for _, partition := range c.to.known[c.flags.to] {
		if !slices.Contains(c.feed.Watermark().Partitions(), partition) {
			continue
		}
		if c.to.url != c.source.url {
			first := reader.Options{Topics: []string{partition}}
			here, has, _ := c.source.first(ctx, first)
			there, alsoHas, _ := c.to.first(ctx, first)
			if !has || !alsoHas || here.ProducerName() != there.ProducerName() || here.Position().Compare(there.Position()) != 0 ||
				!here.PublishTime().Equal(there.PublishTime()) {
				continue
			}
		}
		return errLoop(partition)
	}
	return nil
}

func errLoop(partition string) error {
	return usagef("%s is both a source and the destination, so --follow would copy the copies for ever: leave it out, or choose another topic", partition)
}
