package produce

import (
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// refusalGrace is how long a batch may lack its receipt before it counts as the one that the broker has refused.
const refusalGrace = 500 * time.Millisecond

var errLowered = final{errors.New("its limit on size was lowered during the copy, and later messages may have overtaken this one: " +
	"copy again from it, with --from or checkpoint set")}

// A batch is messages on their way to one entry.
type batch struct {
	messages []Message
	sent     time.Time
	// size differs from that of its entry by the same for each batch of a producer.
	size int
	// alone says that it is larger than any before, and so may be refused. It then waits for its turn,
	// and nothing follows it: after a refusal the client hears no more receipts, and the broker takes more batches.
	alone bool
	turn  chan struct{}

	result chan error
	// repeat says that the receipt was that of a broker which had the batch already.
	repeat atomic.Bool
}

func newBatch(messages []Message) *batch {
	return &batch{messages: messages, sent: time.Now(), alone: true, turn: make(chan struct{}), result: make(chan error, 1)}
}

// end keeps the first outcome.
func (b *batch) end(err error) {
	select {
	case b.result <- explain(err):
	default:
	}
}

// send returns once the batch is sealed or has failed, without waiting for its receipt.
func (p *producer) send(messages []Message, sequence int64, drop []string) *batch {
	b, sealed, proven, edited := newBatch(messages), make(chan int, 1), p.proven, false
	ctx, done := context.WithCancel(p.life)
	defer done()
	edit := func(slots []byte) (_ []byte, err error) {
		if edited {
			return nil, errTooLarge // this is the rest of a batch that was split
		}
		edited = true
		if slots, err = mend(slots, messages); err != nil {
			return nil, err
		}
		size := entrySize(slots, len(messages))
		sealed <- size
		if done(); size > proven {
			select {
			case <-b.turn:
			case <-p.life.Done():
				return nil, context.Cause(p.life)
			}
		}
		return slots, nil
	}
	p.editor.edit.Store(&edit)
	outcome := func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil || len(b.result) == 0 { // one receipt is for them all
			b.repeat.Store(err == nil && id.LedgerID() < 0)
			b.end(err)
			done()
		}
	}
	for i := 0; i < len(messages) && ctx.Err() == nil; i++ {
		p.SendAsync(ctx, messages[i].copy(drop, &sequence), outcome)
	}
	_ = p.FlushWithCtx(ctx)
	select {
	case b.size = <-sealed:
		b.alone = b.size > proven
	default:
	}
	return b
}

// await waits for the receipt of the oldest batch on its way.
func (p *producer) await(b *batch) error {
	if b.alone {
		b.sent = time.Now()
	}
	close(b.turn)
	check := time.NewTicker(refusalGrace)
	defer check.Stop()
	for suspected := error(nil); ; {
		select {
		case err := <-b.result:
			if err == nil {
				p.proven = max(p.proven, b.size)
			}
			return err
		case <-p.life.Done():
			if len(b.result) == 0 {
				return context.Cause(p.life)
			}
		case <-check.C:
			switch {
			case suspected == nil || len(b.result) > 0:
				suspected = p.refusals.since(b.sent)
			case b.alone || !errors.Is(suspected, errTooLarge):
				return suspected
			case b.size > 0 && time.Since(b.sent) > Patience: // until then it is taken for another lane's
				return errLowered
			}
		}
	}
}

// mend checks that slots are those of messages, and writes in what the client has no field for.
func mend(slots []byte, messages []Message) ([]byte, error) {
	rest := slots
	for _, m := range messages {
		// A slot is the length of its metadata, that, and its payload.
		if len(rest) < 4 || len(rest)-4 < int(binary.BigEndian.Uint32(rest))+len(m.Payload()) {
			return nil, errTooLarge // the client has split the batch at the broker's limit
		}
		size := 4 + int(binary.BigEndian.Uint32(rest)) + len(m.Payload())
		if (m.binaryKey || m.hasOddTime()) && !mendSlot(rest[:size], m) {
			return nil, final{errors.New("its key and event time cannot be written")}
		}
		rest = rest[size:]
	}
	return slots, nil
}

// mendSlot keeps the slot's length, which the client has noted. The slot's own sequence ID, which nothing needs, makes the room.
func mendSlot(encoded []byte, m Message) bool {
	var slot wire.Slot
	payload, _, err := slot.Decode(encoded)
	if slot.EventTime, slot.KeyIsBase64 = uint64(m.event), m.binaryKey; m.binaryKey {
		slot.Key = append([]byte{}, slot.Key...) // present, even if it is empty
	}
	slot.SequenceID.Value >>= 7 * max(len(slot.Append(nil, payload))-len(encoded), 0)
	mended := slot.Append(nil, payload)
	return err == nil && copy(encoded, mended) == len(mended) && len(mended) == len(encoded)
}

// entrySize adds to the slots what varies in an entry's metadata, which repeats the first key and properties.
func entrySize(slots []byte, count int) int {
	var first wire.Slot
	_, _, _ = first.Decode(slots)
	repeated := wire.Slot{Key: first.Key, Properties: first.Properties}.Append(nil, nil)
	return len(slots) + len(repeated) + protowire.SizeVarint(uint64(len(slots))) + protowire.SizeVarint(uint64(count))
}
