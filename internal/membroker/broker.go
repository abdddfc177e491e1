// Package membroker is the in-memory broker behind pulsartest.
//
// One mutex guards all of a broker's state, and nothing blocks while holding
// it: replies are queued, and each connection's own goroutine writes them. So
// every command and every control is one atomic step.
//
// It imitates Pulsar 4.2, oddities included. The contract suite in
// integration/contract holds the two together.
package membroker

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// Config is pulsartest.Options.
type Config struct {
	EntryIndex       bool
	LedgerEntries    int
	MaxMessageSize   int
	NoAutoCreate     bool
	MaxSubscriptions int
}

// A Broker is safe for concurrent use.
type Broker struct {
	config   Config
	listener net.Listener
	running  sync.WaitGroup

	mu          sync.Mutex
	conns       map[*conn]struct{}
	partitions  map[string]*partition
	partitioned map[string]int           // the partition count of each partitioned topic
	schemas     map[string][]wire.Schema // by topic, oldest first
	ledgers     int64                    // ledger IDs given out; all topics share the sequence
	names       int                      // producer names given out
	stalled     bool
	down        bool
	closed      bool
}

// Start listens on a free loopback port.
func Start(config Config) (*Broker, error) {
	switch {
	case config.LedgerEntries < 0:
		return nil, fmt.Errorf("LedgerEntries is %d: give a positive number, or 0 for no limit", config.LedgerEntries)
	case config.MaxSubscriptions < 0:
		return nil, fmt.Errorf("MaxSubscriptions is %d: give a positive number, or 0 for no limit", config.MaxSubscriptions)
	case config.MaxMessageSize < 0 || config.MaxMessageSize > 1<<30:
		return nil, fmt.Errorf("MaxMessageSize is %d: give at most 1 GiB, or 0 for 5 MiB", config.MaxMessageSize)
	case config.MaxMessageSize == 0:
		config.MaxMessageSize = wire.DefaultMaxMessageSize
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen on loopback: %w", err)
	}
	b := &Broker{
		config: config, listener: listener,
		conns: map[*conn]struct{}{}, partitions: map[string]*partition{}, partitioned: map[string]int{}, schemas: map[string][]wire.Schema{},
	}
	b.running.Go(b.accept)
	return b, nil
}

// URL is the service URL.
func (b *Broker) URL() string { return "pulsar://" + b.listener.Addr().String() }

// Close returns once all of the broker's goroutines have ended.
func (b *Broker) Close() {
	b.mu.Lock()
	b.closed = true
	b.dropAll()
	b.mu.Unlock()
	_ = b.listener.Close()
	b.running.Wait()
}

func (b *Broker) accept() {
	for {
		socket, err := b.listener.Accept()
		b.mu.Lock()
		closed := b.closed
		switch {
		case err != nil:
		case closed || b.down:
			// A crashed broker keeps its port, or another process could take it.
			_ = socket.Close()
		default:
			b.serve(socket)
		}
		b.mu.Unlock()
		if closed {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of file descriptors, most likely
		}
	}
}
