package membroker

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

var errClosed = errors.New("the broker is closed")

// control runs f under the broker's lock.
func (b *Broker) control(f func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	return f()
}

// each runs f on every partition of a topic, as one step.
func (b *Broker) each(topic string, f func(*partition)) error {
	return b.control(func() error {
		found, err := b.find(topic)
		for _, p := range found {
			f(p)
		}
		return err
	})
}

// one runs f on a plain topic or a single partition.
func (b *Broker) one(name string, f func(*partition) error) error {
	return b.control(func() error {
		found, err := b.find(name)
		switch {
		case err != nil:
			return err
		case len(found) == 0:
			return fmt.Errorf("every partition of topic %q was deleted: send to one first", name)
		case len(found) > 1:
			return fmt.Errorf("topic %q has %d partitions: name one, such as %q", name, len(found), found[0].name)
		}
		return f(found[0])
	})
}

// whole runs f with the full name of a topic, which must not name a partition.
func (b *Broker) whole(topic string, f func(name string) error) error {
	name, err := layout.Accept(topic)
	if err != nil {
		return err
	}
	if name.IsPartition() {
		return fmt.Errorf("%q names a partition: use the topic's name, %q", topic, name.Topic())
	}
	return b.control(func() error { return f(name.String()) })
}

// CreateTopic creates a topic, which is plain if partitions is 0.
func (b *Broker) CreateTopic(topic string, partitions int) error {
	return b.whole(topic, func(name string) error {
		switch {
		case partitions < 0 || partitions > maxPartitions:
			return fmt.Errorf("cannot create %d partitions: give 0 to %d", partitions, maxPartitions)
		case b.partitions[name] != nil || b.partitioned[name] > 0:
			return fmt.Errorf("topic %q already exists", name)
		case partitions == 0:
			b.addPartition(name, -1)
		default:
			b.grow(name, partitions)
		}
		return nil
	})
}

// GrowTopic raises a topic's number of partitions to total.
func (b *Broker) GrowTopic(topic string, total int) error {
	return b.whole(topic, func(name string) error {
		switch has := b.partitioned[name]; {
		case has == 0:
			return fmt.Errorf("there is no partitioned topic %q: create it with 1 partition or more", name)
		case total < has || total > maxPartitions:
			return fmt.Errorf("topic %q cannot go to %d partitions: give %d to %d", name, total, has, maxPartitions)
		}
		b.grow(name, total)
		return nil
	})
}

// DeleteTopic deletes a topic by force.
func (b *Broker) DeleteTopic(topic string) error {
	return b.whole(topic, func(name string) error {
		found, err := b.find(name)
		for _, p := range found {
			p.unload()
			delete(b.partitions, p.name)
		}
		delete(b.partitioned, name)
		delete(b.schemas, name)
		return err
	})
}

// Unload closes a topic's producers and consumers, and opens a new ledger.
func (b *Broker) Unload(topic string) error { return b.each(topic, (*partition).unload) }

// RollLedger opens a new ledger, unless the open one is empty.
func (b *Broker) RollLedger(topic string) error { return b.each(topic, (*partition).rollLedger) }

// Terminate ends a topic.
func (b *Broker) Terminate(topic string) error { return b.each(topic, (*partition).terminate) }

// Migrate ends a topic, and sends to url each producer, and each consumer that has no backlog.
func (b *Broker) Migrate(topic, url string) error {
	return b.each(topic, func(p *partition) {
		p.migratedTo = url
		p.terminate()
	})
}

// SkipLedger makes a ledger unreadable on a broker with autoSkipNonRecoverableData, which passes over it in silence.
func (b *Broker) SkipLedger(name string, ledger int64) error {
	return b.one(name, func(p *partition) error {
		p.entries = slices.DeleteFunc(p.entries, func(e *entry) bool { return e.id.Ledger == ledger })
		return nil
	})
}

// ClearBacklog moves every cursor to the end, and tells nobody.
func (b *Broker) ClearBacklog(topic string) error {
	return b.each(topic, func(p *partition) { p.expire(p.confirmed) })
}

// Expire moves every cursor of one partition past an entry, and tells nobody.
func (b *Broker) Expire(name string, through ID) error {
	return b.one(name, func(p *partition) error {
		if through.after(p.confirmed) {
			return fmt.Errorf("%s has no entry %d:%d yet: give one that was stored", p.name, through.Ledger, through.Entry)
		}
		p.expire(through)
		return nil
	})
}

// DeleteIfInactive deletes a plain topic or one partition, if it has no subscription and no producer.
// A partitioned topic keeps its count, so a producer or a consumer can bring the partition back.
func (b *Broker) DeleteIfInactive(name string) (deleted bool, err error) {
	err = b.one(name, func(p *partition) error {
		if deleted = p.inactive(); deleted {
			delete(b.partitions, p.name)
			delete(b.schemas, p.name)
		}
		return nil
	})
	return deleted, err
}

// Ledgers lists those of a plain topic or one partition, the open one last.
func (b *Broker) Ledgers(name string) (ledgers []int64, err error) {
	err = b.one(name, func(p *partition) error {
		ledgers = slices.Clone(p.ledgers)
		return nil
	})
	return ledgers, err
}

// Trim removes every closed ledger that nothing holds.
func (b *Broker) Trim(topic string) error {
	return b.each(topic, func(p *partition) { p.trimLedgers(math.MaxInt64) })
}

// TrimBefore is Trim for the ledgers before the given one.
func (b *Broker) TrimBefore(name string, ledger int64) error {
	return b.one(name, func(p *partition) error {
		p.trimLedgers(ledger)
		return nil
	})
}

// Compact compacts a topic through its last entry.
func (b *Broker) Compact(topic string) error {
	var failed error
	err := b.each(topic, func(p *partition) { failed = errors.Join(failed, p.compact()) })
	return errors.Join(err, failed)
}

// DropConnections cuts every connection. What was not yet written is lost.
func (b *Broker) DropConnections() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropAll()
}

func (b *Broker) dropAll() {
	// All are cut before any is detached, so that none hears of another's leaving.
	for c := range b.conns {
		c.cut()
	}
	for c := range b.conns {
		c.drop()
	}
}

// SetStalled stops, or lets go on, all reading and writing.
func (b *Broker) SetStalled(stalled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stalled = stalled
	for c := range b.conns {
		c.changed.Broadcast()
	}
}

// Crash cuts every connection, unloads every topic, and turns clients away until Restart.
func (b *Broker) Crash() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.crash()
}

func (b *Broker) crash() {
	b.down = true
	b.dropAll()
	for _, name := range slices.Sorted(maps.Keys(b.partitions)) {
		b.partitions[name].unload()
	}
}

// Restart brings the broker up, after a Crash of its own if there was none.
func (b *Broker) Restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.down {
		b.crash()
	}
	b.down, b.stalled = false, false
}
