package feed

import (
	"bytes"
	"math"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct/internal/tail"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// An origin is what the messages of one partition have in common. It leads to no
// stream, so a message that is kept holds only its entry in memory.
type origin struct {
	name    layout.Name
	index   int32
	schemas *schemas
}

func (o *origin) id(p tail.Place) mark.ID { return p.ID(o.index) }

// A message is a view of its entry, which decodes each field when it is asked for.
type message struct {
	entry              *entry
	header, begin, end uint32 // offsets in entry.Body of the slot, and of the payload
	slot               int32
}

// isNull stands in for the begin of a null value.
const isNull = math.MaxUint32

func newMessage(e *entry, slot int32, header uint32, skim wire.Skim) message {
	m := message{e, header, header + uint32(skim.Begin), header + uint32(skim.End), slot}
	if skim.Null || e.NullValue {
		m.begin = isNull
	}
	return m
}

// Key is asked of every message under TrackDone, so it avoids own.
func (m *message) Key() string {
	switch e := m.entry; {
	case !e.isBatch():
		return string(e.Key)
	case e.keyed:
		return string(wire.SlotKey(e.Body[m.header:]))
	}
	return ""
}

// own returns the fields that a batch keeps for each message, but for its properties.
func (m *message) own() wire.Slot {
	e := m.entry
	if !e.isBatch() {
		return wire.Slot{OrderingKey: e.OrderingKey, EventTime: e.EventTime}
	}
	var slot wire.Slot
	_ = slot.DecodeBare(e.Body[m.header:]) // unpack has checked it
	return slot
}

func (m *message) Payload() []byte {
	if m.IsNullValue() {
		return nil
	}
	return m.entry.Body[m.begin:m.end:m.end]
}

// Properties returns the same map each time, as the stock message does.
func (m *message) Properties() map[string]string {
	e := m.entry
	if e.properties.Load() == nil {
		count := int32(1)
		if e.isBatch() {
			count = e.slots
		}
		bySlot := make([]atomic.Pointer[map[string]string], count)
		e.properties.CompareAndSwap(nil, &bySlot)
	}
	cached := &(*e.properties.Load())[m.slot]
	if cached.Load() == nil {
		list := e.Properties
		if e.isBatch() {
			var slot wire.Slot
			_, _, _ = slot.Decode(e.Body[m.header:])
			list = slot.Properties
		}
		properties := wire.PropertyMap(list)
		cached.CompareAndSwap(nil, &properties)
	}
	return *cached.Load()
}

func (m *message) ID() pulsar.MessageID {
	id := m.entry.origin.id(m.entry.at)
	if m.entry.hasSlots() {
		id = id.WithSlot(m.slot, m.entry.slots)
	}
	return id.MessageID()
}

func (m *message) Index() *uint64 {
	last := m.entry.Broker.Index
	if !last.Set {
		return nil
	}
	index := last.Value
	if m.entry.hasSlots() {
		index -= uint64(m.entry.slots - 1 - m.slot)
	}
	return &index
}

func (m *message) BrokerPublishTime() *time.Time {
	if !m.entry.Broker.Time.Set {
		return nil
	}
	stored := time.UnixMilli(int64(m.entry.Broker.Time.Value))
	return &stored
}

func (m *message) GetSchemaValue(v any) error {
	if m.entry.sealed {
		return errStillEncrypted
	}
	schema, err := m.entry.origin.schemas.find(&m.entry.Metadata)
	if err != nil {
		return err
	}
	return schema.Decode(m.Payload(), v)
}

func (m *message) Topic() string             { return m.entry.origin.name.String() }
func (m *message) ProducerName() string      { return string(m.entry.Producer) }
func (m *message) IsNullValue() bool         { return m.begin == isNull }
func (m *message) PublishTime() time.Time    { return time.UnixMilli(int64(m.entry.PublishTime)) }
func (m *message) EventTime() time.Time      { return time.UnixMilli(int64(m.own().EventTime)) }
func (m *message) OrderingKey() string       { return string(m.own().OrderingKey) }
func (m *message) RedeliveryCount() uint32   { return m.entry.redeliveries }
func (m *message) IsReplicated() bool        { return len(m.entry.ReplicatedFrom) > 0 }
func (m *message) GetReplicatedFrom() string { return string(m.entry.ReplicatedFrom) }
func (m *message) SchemaVersion() []byte     { return bytes.Clone(m.entry.SchemaVersion) }
