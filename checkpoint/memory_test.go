package checkpoint_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/checkpoint"
)

func TestAStoreInMemoryIsKnownThroughAWrapper(t *testing.T) {
	type wrapper struct{ checkpoint.Store }
	file := checkpoint.NewFile(filepath.Join(t.TempDir(), "view.json"))
	t.Cleanup(func() { _ = file.Close() })

	assert.False(t, wrapper{checkpoint.NewMemory()}.Durable())
	assert.True(t, wrapper{file}.Durable())
}
