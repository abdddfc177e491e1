package projection

import (
	"sync"

	"github.com/pulsarseek/pulsarseek/reader"
)

// A task is some messages of one run, in the order read, for one lane.
type task struct {
	run      *run
	messages []reader.Message
	// numbers are the messages' places in the session's order of reading.
	numbers []uint64
}

var spareTasks = sync.Pool{New: func() any { return new(task) }}

func newTask(r *run) *task {
	t := spareTasks.Get().(*task)
	t.run = r
	r.tasks.Add(1)
	return t
}

// empty lets go of the messages and keeps the room for them.
func (t *task) empty() {
	clear(t.messages)
	t.run, t.messages, t.numbers = nil, t.messages[:0], t.numbers[:0]
}

// A lane is a queue of tasks. The window bounds it, so put never has to wait.
type lane struct {
	mu     sync.Mutex
	ready  sync.Cond
	tasks  []*task
	closed bool
}

func newLane() *lane {
	l := &lane{}
	l.ready.L = &l.mu
	return l
}

func (l *lane) put(tasks []*task) {
	l.mu.Lock()
	l.tasks = append(l.tasks, tasks...)
	l.mu.Unlock()
	for range tasks {
		l.ready.Signal()
	}
}

// take waits for a task and appends it to taken, with those after it that keep
// the total within limit messages. It appends none once the lane is closed and empty.
func (l *lane) take(taken []*task, limit int) []*task {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.tasks) == 0 && !l.closed {
		l.ready.Wait()
	}
	for len(l.tasks) > 0 && (len(taken) == 0 || len(l.tasks[0].messages) <= limit) {
		limit -= len(l.tasks[0].messages)
		taken = append(taken, l.tasks[0])
		l.tasks[0] = nil
		l.tasks = l.tasks[1:]
	}
	return taken
}

func (l *lane) close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.ready.Broadcast()
}
