package produce

import (
	"fmt"

	"github.com/pulsarseek/pulsarseek/position"
)

// A rank orders the messages of one producer.
type rank struct{ ledger, entry, slot int64 }

func rankOf(p position.Position) rank {
	return rank{p.Ledger(), p.Entry(), int64(max(p.BatchIndex(), 0))}
}

// A rank has more bits than a sequence ID. Its low bits make the sequence ID, and the
// others a series, which goes in the producer's name. Within a series, order is kept.
type series struct{ ledger, entry, slot int64 }

func (s series) String() string { return fmt.Sprintf("%d.%d.%d", s.ledger, s.entry, s.slot) }

func low(n int64, bits int) int64 { return n & (1<<bits - 1) }

// sequenceOf has its highest bit set, so that it always takes nine bytes.
func sequenceOf(r rank) (series, int64) {
	const ledgerBits, entryBits, slotBits = 18, 26, 18
	return series{r.ledger >> ledgerBits, r.entry >> entryBits, r.slot >> slotBits},
		1<<62 | low(r.ledger, ledgerBits)<<(entryBits+slotBits) | low(r.entry, entryBits)<<slotBits | low(r.slot, slotBits)
}

// attemptBits hold the Unix milliseconds at which a chunked message was sent. The chunks'
// UUID is made from the sequence ID, and consumers drop a message whose UUID was begun before.
const attemptBits = 43

// chunkedSequenceOf leaves the low attemptBits zero.
func chunkedSequenceOf(r rank) (series, int64) {
	const entryBits = 63 - attemptBits
	return series{r.ledger, r.entry >> entryBits, r.slot}, low(r.entry, entryBits) << attemptBits
}
