package main

import (
	"net"
	"strings"
	"sync/atomic"
	"time"
)

// farListener is the broker's advertised listener that leads through the relay.
const farListener = "far"

// A relay makes the broker seem far away. It delays, and does not limit the rate.
type relay struct {
	net.Listener
	roundTrip atomic.Int64
}

func newRelay() (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &relay{Listener: listener}, err
}

func (r *relay) url() string { return "pulsar://" + r.Addr().String() }

func (r *relay) serve(brokerURL string) {
	for {
		client, err := r.Accept()
		if err != nil {
			return
		}
		broker, err := net.Dial("tcp", strings.TrimPrefix(brokerURL, "pulsar://"))
		if err != nil {
			_ = client.Close()
			continue
		}
		time.AfterFunc(time.Duration(r.roundTrip.Load()), func() { // as TCP's handshake takes
			go r.carry(client, broker)
			go r.carry(broker, client)
		})
	}
}

func (r *relay) carry(from, to net.Conn) {
	type packet struct {
		data []byte
		due  time.Time
	}
	const size = 128 << 10
	onTheWay, free := make(chan packet, 1<<14), make(chan []byte, 256)
	go func() {
		defer to.Close()
		for p := range onTheWay {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close()
			}
			if cap(p.data) >= size && len(free) < cap(free) {
				free <- p.data[:size]
			}
		}
	}()
	defer close(onTheWay)
	for buffer := make([]byte, size); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		p := packet{buffer[:n], time.Now().Add(time.Duration(r.roundTrip.Load()) / 2)}
		switch {
		case n < size/8:
			p.data = append([]byte(nil), p.data...)
		case len(free) > 0:
			buffer = <-free
		default:
			buffer = make([]byte, size)
		}
		onTheWay <- p
	}
}
