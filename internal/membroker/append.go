package membroker

import (
	"fmt"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// Append stores an entry as if a producer had sent it. An entry that is hidden
// is treated as one that a filter rejects. The result has the partition's index.
func (b *Broker) Append(name string, given wire.Entry, hidden bool) (id wire.MessageID, err error) {
	err = b.one(name, func(p *partition) error {
		given.Producer, given.SequenceID = []byte("pulsartest"), uint64(p.written)
		if given.Chunks > 1 {
			given.UUID = fmt.Appendf(nil, "pulsartest-%d", p.written)
		}
		e, err := parseEntry(given.Append(nil))
		switch limit := b.config.MaxMessageSize; {
		case err != nil:
			return err
		case p.terminated:
			return fmt.Errorf("topic %q was terminated, and takes no more entries", p.name)
		case len(e.stored) > limit:
			return fmt.Errorf("the entry has %d bytes, over the limit of %d: split it, or raise MaxMessageSize", len(e.stored), limit)
		case hidden:
			e.visibility = filtered
		}
		p.publish(e)
		id = p.wireID(e.id)
		return nil
	})
	return id, err
}
