package produce

import (
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A position has more bits than a sequence ID. Its low bits make the sequence ID, and the
// others a series, which goes in the producer's name. Within a series, order is kept.
type series struct{ ledger, entry, slot int64 }

func (s series) String() string { return fmt.Sprintf("%d.%d.%d", s.ledger, s.entry, s.slot) }

func low(n int64, bits int) int64 { return n & (1<<bits - 1) }

// sequenceOf has its highest bit set, so that it always takes nine bytes.
func sequenceOf(id mark.ID) (series, int64) {
	const ledgerBits, entryBits, slotBits = 18, 26, 18
	slot := int64(max(id.Slot(), 0))
	return series{id.Ledger() >> ledgerBits, id.Entry() >> entryBits, slot >> slotBits},
		1<<62 | low(id.Ledger(), ledgerBits)<<(entryBits+slotBits) | low(id.Entry(), entryBits)<<slotBits | low(slot, slotBits)
}

// attemptBits hold the Unix milliseconds at which a chunked message was sent. The chunks'
// UUID is made from the sequence ID, and consumers drop a message whose UUID was begun before.
const attemptBits = 43

// chunkedSequenceOf leaves the low attemptBits zero.
func chunkedSequenceOf(id mark.ID) (series, int64) {
	const entryBits = 63 - attemptBits
	return series{id.Ledger(), id.Entry() >> entryBits, int64(max(id.Slot(), 0))}, low(id.Entry(), entryBits) << attemptBits
}
