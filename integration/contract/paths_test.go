package contract

import (
	"crypto/rand"
	"log/slog"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/position"
)

// These tests hold both read paths, on both brokers, to the same answers at the source seam.

// A seam is one partition, as the stage's read path shows it.
type seam struct {
	source.Partition
	t *testing.T
}

func seamOf(t *testing.T, s *scenario.Stage, topic string, compacted bool) seam {
	config := source.Config{SubscriptionPrefix: "contract", ReadCompacted: compacted, Logger: slog.New(slog.DiscardHandler)}
	src := stock.New(s.Client, config, nil)
	if direct, ok := s.Client.(source.Provider); ok {
		src = must(direct.ReadSource(config))(t)
	}
	p := src.Partition(layout.Of(topic))
	t.Cleanup(p.Close)
	return seam{p, t}
}

func (s seam) last() mark.ID { return must(s.Last(testbroker.Context(s.t)))(s.t) }

// messages returns all from the entry from through head.
func (s seam) messages(from, head mark.ID) (all []pulsar.Message) {
	require.NoError(s.t, source.Scan(testbroker.Context(s.t), s, from, head, func(e source.Entry) bool {
		assert.NoError(s.t, e.Err)
		for _, m := range e.Messages {
			if m != nil {
				all = append(all, m)
			}
		}
		return true
	}))
	return all
}

func (s seam) numbers(from, head mark.ID) (all []int) {
	for _, m := range s.messages(from, head) {
		all = append(all, testbroker.Number(m))
	}
	return all
}

func entryOf(id pulsar.MessageID) mark.ID { return mark.ID(position.Of(id)).WithSlot(mark.Whole, 0) }

func requireLast(t *testing.T, want pulsar.MessageID, got mark.ID) {
	t.Helper()
	require.Zero(t, mark.ID(position.Of(want)).Compare(got), "%v is not %v", got, want)
}

func TestBothPathsDeliverMessagesAsSent(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, client := s.Topic(t), s.Broker.Client(t)
		var sent, got []pulsar.ProducerMessage
		for _, opts := range encodings {
			opts.Topic = topic
			m := pulsar.ProducerMessage{Key: "k", Payload: []byte(rand.Text()), Properties: map[string]string{"a": "b"}, EventTime: time.UnixMilli(12345)}
			must(must(client.CreateProducer(opts))(t).Send(testbroker.Context(t), &m))(t)
			sent = append(sent, m)
		}
		p := seamOf(t, s, topic, false)
		for _, m := range p.messages(mark.ID{}, p.last()) {
			got = append(got, pulsar.ProducerMessage{Key: m.Key(), Payload: m.Payload(), Properties: m.Properties(), EventTime: m.EventTime()})
		}
		assert.Equal(t, sent, got)
	})
}

func TestBothPathsBeginWithAWholeEntryOrTheNextThereIs(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		p := seamOf(t, s, topic, false)
		require.True(t, p.last().IsZero())
		ids := s.Send(t, topic, testbroker.Messages{Count: 6, Batch: 3})
		s.RollLedger(t, topic)
		ids = append(ids, s.Send(t, topic, testbroker.Messages{First: 6, Count: 3, Batch: 3})...)

		p = seamOf(t, s, topic, false)
		head := p.last()
		requireLast(t, ids[8], head)
		assert.Equal(t, testbroker.Numbers(0, 9), p.numbers(mark.ID{}, head))
		assert.Equal(t, testbroker.Numbers(3, 9), p.numbers(entryOf(ids[4]), head))
		assert.Equal(t, testbroker.Numbers(6, 9), p.numbers(mark.NewID(ids[0].LedgerID(), 2, mark.Whole, 0), head))
		s.Trim(t, topic, ids[5])
		assert.Equal(t, testbroker.Numbers(6, 9), p.numbers(entryOf(ids[0]), head))
	})
}

func TestBothPathsFindATime(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		topic, before := s.Topic(t), testbroker.Instant()
		early := s.Send(t, topic, testbroker.Messages{Count: 3})
		between := testbroker.Instant()
		late := s.Send(t, topic, testbroker.Messages{First: 3, Count: 3})
		p := seamOf(t, s, topic, false)
		passes := func(at time.Time, id pulsar.MessageID) bool {
			return !must(p.FindTime(testbroker.Context(t), at, nil))(t).After().Before(mark.ID(position.Of(id)).After())
		}
		assert.False(t, passes(before, early[0]))
		assert.True(t, passes(between, early[2]))
		assert.False(t, passes(between, late[0]))
		assert.True(t, passes(between.Add(time.Hour), late[2]))
	})
}

func TestAStreamGetsPastAHeadThatCompactionRemoved(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		topic := s.Topic(t)
		ids := s.Send(t, topic, testbroker.Messages{Count: 4, Batch: 4, Key: func(n int) string { return []string{"a", "a", "b", "b"}[n] }})
		producer := must(s.Broker.Client(t).CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true}))(t)
		must(producer.Send(testbroker.Context(t), &pulsar.ProducerMessage{Key: "b"}))(t)
		p := seamOf(t, s, topic, true)
		tombstone := p.last()
		s.Compact(t, topic)
		assert.Equal(t, []int{1}, p.numbers(mark.ID{}, tombstone))
		requireLast(t, ids[1], p.last())
	})
}
