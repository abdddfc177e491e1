package membroker

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// FuzzSession feeds a connection's input straight to its handlers. Whatever it
// holds, the broker must not panic, and must let go of all that was attached.
func FuzzSession(f *testing.F) {
	start := wire.EntryID(0, 0)
	entry := wire.Entry{Body: wire.Slot{Key: []byte("k")}.Append(nil, []byte("v"))}
	entry.BatchSize = wire.Some[int32](1)
	session := wire.AppendFrame(nil, &wire.Connect{})
	session = wire.AppendFrame(session, &wire.Producer{Topic: "t"})
	session = wire.AppendFrame(session, &wire.Send{}, entry.Append(nil))
	for _, command := range []wire.Command{
		&wire.Subscribe{Topic: "t", Subscription: "s", Kind: wire.Failover, NonDurable: true, Start: &start},
		&wire.Subscribe{Topic: "t", Subscription: "s", Kind: wire.Failover, NonDurable: true, ConsumerID: 1},
		&wire.Flow{Permits: 1}, &wire.Ack{IDs: []wire.MessageID{start}}, &wire.Redeliver{}, &wire.GetLastID{},
		&wire.Unsubscribe{}, &wire.Seek{ID: &start}, &wire.CloseConsumer{}, &wire.CloseProducer{},
	} {
		session = wire.AppendFrame(session, command)
		f.Add(bytes.Clone(session))
	}

	f.Fuzz(func(t *testing.T, input []byte) {
		b, err := Start(Config{LedgerEntries: 2})
		require.NoError(t, err)
		defer b.Close()
		socket, _ := net.Pipe()
		c := &conn{
			broker: b, socket: socket, changed: sync.NewCond(&b.mu),
			consumers: map[uint64]*consumer{}, producers: map[uint64]*producer{},
		}
		c.readFrom(bytes.NewReader(input))

		for name, p := range b.partitions {
			_ = b.Compact(name) // a batch may be malformed inside
			require.NoError(t, b.Trim(name))
			require.Empty(t, p.producers)
			for _, s := range p.subscriptions {
				require.Empty(t, s.consumers)
			}
		}
	})
}
