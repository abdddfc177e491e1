package produce

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
)

const chunkBytes = 1 << 20

// sendChunked sends the first message, which fits in no batch, through a producer of its own.
func (l *lane) sendChunked() error {
	m := l.todo[0]
	series, sequence := chunkedSequenceOf(m.rank)
	name := fmt.Sprintf("%s-%s-chunks", l.name, series)
	last, err := l.lastSequence(name, m)
	if err != nil {
		return err
	}
	// A broker that has reloaded the topic counts a message as stored from its first chunk on.
	tried := last >= 0 && last>>attemptBits == sequence>>attemptBits
	if tried && l.Holds(l.life, l.To, name, time.UnixMilli(low(last, attemptBits))) || !tried && last > sequence {
		l.finish(1, true)
		return nil
	}
	sequence = max(sequence|time.Now().UnixMilli(), last+1)

	// A topic's own limit on size spares chunks, so there must be two at least.
	p, err := l.open(name, m, min(len(m.Payload())/2+1, chunkBytes))
	if err != nil {
		return err
	}
	b := newBatch(l.todo[:1])
	b.alone = len(m.Payload()) <= 2 // or else a size that the broker refuses is another lane's
	p.SendAsync(p.life, m.copy(l.Drop, &sequence), func(_ pulsar.MessageID, _ *pulsar.ProducerMessage, err error) { b.end(err) })
	err = p.await(b)
	p.close()
	if errors.Is(err, errTooLarge) {
		return final{errors.New("its key and properties are too large for the destination, even with the payload in chunks: raise its maxMessageSize")}
	} else if err != nil {
		return err
	}
	if m.binaryKey {
		l.Altered(m.Message, "it had to be chunked, and the Go client cannot mark a chunked message's key as binary: the copy's key is the base64 text")
	}
	if m.Named {
		l.Altered(m.Message, "it had to be chunked, and the Go client writes no schema version on chunks: consumers decode the copy by their own schema")
	}
	if m.hasOddTime() {
		l.Altered(m.Message, "it had to be chunked, and the Go client cannot write its event time, which is after the year 2262")
	}
	l.finish(1, false)
	l.tellDeduplication(name, m)
	return nil
}
