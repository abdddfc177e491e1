package membroker

import (
	"cmp"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// A real broker reads this many entries at most in one go, and then sends them
// all, also when they hold more messages than there are permits.
const readBatch = 100

// A subscription is a cursor and the consumers that share it, of which one is active.
type subscription struct {
	cursor
	partition *partition
	name      string
	durable   bool
	failover  bool
	compacted bool // its last consumer read compacted
	consumers []*consumer
	active    *consumer
}

type consumer struct {
	conn      *conn
	sub       *subscription
	id        uint64
	name      string
	priority  int32
	compacted bool
	permits   int64
	// fromEarliest makes the first compacted read ignore the cursor.
	fromEarliest bool
	toldOfEnd    bool
}

func (s *subscription) attach(c *consumer) {
	c.sub, s.compacted = s, c.compacted
	s.consumers = append(s.consumers, c)
	c.conn.consumers[c.id] = c
	if !s.elect() && s.failover {
		c.conn.send(&wire.ActiveConsumerChange{ConsumerID: c.id})
	}
}

// detach is a consumer's own leaving, which ends a non-durable subscription.
func (s *subscription) detach(c *consumer) {
	delete(c.conn.consumers, c.id)
	s.consumers = slices.DeleteFunc(s.consumers, func(other *consumer) bool { return other == c })
	if len(s.consumers) > 0 {
		s.elect()
		return
	}
	s.active = nil
	if !s.durable {
		delete(s.partition.subscriptions, s.name)
	}
}

// disconnect tells every consumer to subscribe again. The cursor is kept.
func (s *subscription) disconnect() {
	for _, c := range s.consumers {
		delete(c.conn.consumers, c.id)
		c.conn.send(&wire.CloseConsumer{ConsumerID: c.id, RequestID: noRequest})
	}
	s.consumers, s.active = nil, nil
}

// elect picks the active consumer, and reports whether that changed. Partitions
// take turns among the consumers of the best priority, in order of name.
func (s *subscription) elect() bool {
	slices.SortStableFunc(s.consumers, func(a, b *consumer) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	best := 1
	for best < len(s.consumers) && s.consumers[best].priority == s.consumers[0].priority {
		best++
	}
	chosen := s.consumers[int(max(s.partition.index, 0))%best]
	if chosen == s.active {
		return false
	}
	s.active = chosen
	if s.failover {
		for _, c := range s.consumers {
			c.conn.send(&wire.ActiveConsumerChange{ConsumerID: c.id, Active: c == chosen})
		}
	}
	s.rewind()
	s.dispatch()
	return true
}

// dispatch sends the active consumer what its permits allow.
func (s *subscription) dispatch() {
	c, l := s.active, &s.partition.log
	if c == nil || c.permits <= 0 {
		return
	}
	if c.fromEarliest && c.compacted && l.horizon != none {
		s.sent = none
	}
	c.fromEarliest = false
	for c.permits > 0 {
		for range min(c.permits, readBatch) {
			e := l.next(s.sent, c.compacted)
			if e == nil {
				s.announceEnd()
				return
			}
			s.sent = e.id
			switch {
			case s.acked[e.id]:
			case e.visibility != delivered:
				s.ack(l, e.id)
			default:
				c.permits -= int64(s.owed(e))
				c.conn.sendEntry(c.id, s.partition, e, s.unacked[e.id])
			}
		}
	}
}

// ended reports whether all of a terminated partition is acknowledged.
func (s *subscription) ended() bool {
	return s.partition.terminated && s.partition.next(s.markDelete, false) == nil
}

// announceEnd tells the consumers of a subscription that has ended.
func (s *subscription) announceEnd() {
	if !s.ended() {
		return
	}
	for _, c := range slices.Clone(s.consumers) {
		if c.toldOfEnd {
			continue
		}
		c.toldOfEnd = true
		if url := s.partition.migratedTo; url != "" {
			c.conn.send(&wire.TopicMigrated{ResourceID: c.id, Resource: 1, URL: url})
			c.conn.send(&wire.CloseConsumer{ConsumerID: c.id, RequestID: noRequest})
			s.detach(c)
		} else {
			c.conn.send(&wire.EndOfTopic{ConsumerID: c.id})
		}
	}
}
