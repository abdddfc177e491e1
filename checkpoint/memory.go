package checkpoint

import (
	"bytes"
	"context"
	"sync"
)

// NewMemory returns a Store that ends with the process, as a view held in
// memory does.
func NewMemory() Store { return memoryStore{NewStore(&memory{values: map[string][]byte{}})} }

type memoryStore struct{ Store }

func (memoryStore) Durable() bool { return false }

type memory struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (m *memory) Get(_ context.Context, name string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[name], nil
}

func (m *memory) CompareAndSet(_ context.Context, name string, old, next []byte) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !bytes.Equal(m.values[name], old) {
		return false, nil
	}
	if next == nil {
		delete(m.values, name)
	} else {
		m.values[name] = next
	}
	return true, nil
}
