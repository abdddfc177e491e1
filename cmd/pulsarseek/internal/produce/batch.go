package produce

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

// refusalGrace is how long a batch may lack its receipt before it counts as the one that the broker has refused.
const refusalGrace = 500 * time.Millisecond

var errLowered = final{errors.New("its limit on size was lowered during the copy, and later messages may have overtaken this one: " +
	"copy again from it, with --from or checkpoint set")}

// A batch is messages on their way to one entry.
type batch struct {
	messages []Message
	sent     time.Time
	size     int // of its body
	// alone says that it is larger than any before, and so may be refused. Nothing else is on its way
	// then: after a refusal the client hears no more receipts, and the broker takes more batches.
	alone bool

	result chan error
	// repeat says that the receipt was that of a broker which had the batch already.
	repeat atomic.Bool
}

func newBatch(messages []Message) *batch {
	return &batch{messages: messages, sent: time.Now(), result: make(chan error, 1)}
}

// end keeps the first outcome.
func (b *batch) end(err error) {
	select {
	case b.result <- explain(err):
	default:
	}
}

// send returns once the client has sealed the batch, or failed it, without waiting for its receipt.
func (p *producer) send(messages []Message, body body) *batch {
	b, edited := newBatch(messages), false
	b.size, b.alone = body.size, body.size > p.proven
	ctx, done := context.WithCancel(p.life)
	defer done()
	edit := func(standIns []byte) ([]byte, error) {
		if edited = edited || len(standIns) != len(body.slots); edited {
			return nil, errTooLarge // the client has split the batch at the broker's limit
		}
		edited = true
		done()
		return body.slots, nil
	}
	p.editor.edit.Store(&edit)
	outcome := func(id pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
		if err != nil || len(b.result) == 0 { // one receipt is for them all
			b.repeat.Store(err == nil && id.LedgerID() < 0)
			b.end(err)
			done()
		}
	}
	p.SendAsync(ctx, body.first, outcome)
	for i := 1; i < len(messages) && ctx.Err() == nil; i++ {
		p.SendAsync(ctx, body.other, outcome)
	}
	_ = p.FlushWithCtx(ctx)
	b.alone = b.alone || len(b.result) > 0 // it may have failed, and then nothing must follow
	return b
}

// await waits for the receipt of the oldest batch on its way.
func (p *producer) await(b *batch) error {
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
