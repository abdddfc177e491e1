// Package testport reserves loopback ports for servers that tests start in another
// process, and may stop and start again.
//
// A port that was merely free is not enough. Until the server listens, the system
// can give it to an outgoing connection, and another test binary can pick it too.
// So ports come from below the range that systems give out, and each is claimed
// by a UDP socket of the same number, which leaves the TCP port to the server and
// ends with its owner, however that ends.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Linux gives out ports from 32768, macOS and Windows from 49152, gVisor from 16000.
const first, count = 10000, 6000

// A Reservation keeps its ports from all other callers of Reserve on this machine,
// until it is released or becomes garbage.
type Reservation struct {
	Ports  []int
	claims []net.PacketConn
}

// Reserve reserves n TCP ports of 127.0.0.1 on which nothing listens.
func Reserve(n int) (*Reservation, error) { return reserve(n, rand.Perm(count)) }

func reserve(n int, offsets []int) (*Reservation, error) {
	r := &Reservation{}
	for _, offset := range offsets {
		if len(r.Ports) == n {
			break
		}
		r.try(first + offset)
	}
	if len(r.Ports) < n {
		r.Release()
		return nil, fmt.Errorf("127.0.0.1 has no %d free ports from %d to %d", n, first, first+count-1)
	}
	return r, nil
}

func (r *Reservation) try(port int) {
	address := Address(port)
	claim, err := net.ListenPacket("udp", address)
	if err != nil {
		return
	}
	listener, err := net.Listen("tcp", address)
	if err != nil || listener.Close() != nil {
		_ = claim.Close()
		return
	}
	r.Ports, r.claims = append(r.Ports, port), append(r.claims, claim)
}

// Release lets others have the ports.
func (r *Reservation) Release() {
	for _, claim := range r.claims {
		_ = claim.Close()
	}
}

// Address is the host and port at which a reserved port is served.
func Address(port int) string { return fmt.Sprint("127.0.0.1:", port) }
