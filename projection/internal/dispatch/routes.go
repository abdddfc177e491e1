package dispatch

import (
	"slices"
	"sync"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// Routes say which partitions a Dispatcher takes, and which worker each has where the order is by partition.
// Partitions may be added and removed while it runs. Routes are safe for concurrent use.
type Routes struct {
	mu sync.Mutex
	// workers has each partition's worker, by its Key.
	workers map[layout.Name]int
	// loads counts each worker's partitions.
	loads []int
}

// NewRoutes has no partition yet.
func NewRoutes(workers int) *Routes {
	return &Routes{workers: map[layout.Name]int{}, loads: make([]int, workers)}
}

// Add gives each new partition to the worker that has the fewest. No partition ever moves, as that would break its order.
func (r *Routes) Add(partitions ...layout.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, partition := range partitions {
		_, known := r.workers[partition.Key()]
		if known {
			continue
		}
		worker := slices.Index(r.loads, slices.Min(r.loads))
		r.workers[partition.Key()] = worker
		r.loads[worker]++
	}
}

// Remove is for partitions whose messages are all done.
func (r *Routes) Remove(partitions ...layout.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, partition := range partitions {
		worker, known := r.workers[partition.Key()]
		if known {
			delete(r.workers, partition.Key())
			r.loads[worker]--
		}
	}
}

func (r *Routes) workerOf(partition layout.Name) (worker int, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	worker, known = r.workers[partition.Key()]
	return worker, known
}
