package projection

import (
	"sync"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// A role is what a session does about a partition.
type role int

const (
	// unknown is the role of a partition that the session has nothing to do with.
	unknown role = iota
	// read is claimed, held, and being read.
	read
	// judged did not exist when the reader got it. The reader tells what was lost with it, and then of its end.
	judged
	// leftToOwner no longer exists, and another process of the Shared view may still be finishing it.
	leftToOwner
)

// A roster has the role of each of a session's partitions. It is safe for concurrent use.
type roster struct {
	mu sync.Mutex
	// entries are by Key.
	entries map[layout.Name]entry
}

type entry struct {
	role role
	// since is when the partition got the role.
	since time.Time
	// startSaved says that the checkpoint has the place at which the reader began the partition.
	startSaved bool
}

func newRoster() *roster { return &roster{entries: map[layout.Name]entry{}} }

// assign changes nothing for a partition that has the role already.
func (r *roster) assign(as role, partitions ...layout.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, partition := range partitions {
		if as == unknown {
			delete(r.entries, partition.Key())
		} else if r.entries[partition.Key()].role != as {
			r.entries[partition.Key()] = entry{role: as, since: now}
		}
	}
}

func (r *roster) noteStartSaved(partitions ...layout.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, partition := range partitions {
		e, known := r.entries[partition.Key()]
		if known {
			e.startSaved = true
			r.entries[partition.Key()] = e
		}
	}
}

func (r *roster) get(partition layout.Name) entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[partition.Key()]
}

func (r *roster) reads(partition layout.Name) bool { return r.get(partition).role == read }

// awaitsEnd reports whether a partition is known to be gone, and the checkpoint has yet to say so.
func (r *roster) awaitsEnd() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		if e.role == judged || e.role == leftToOwner {
			return true
		}
	}
	return false
}
