package dispatch

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

func TestANewPartitionGoesToTheIdlestWorkerAndNoOtherMoves(t *testing.T) {
	a, b, c, d := layout.Of("a"), layout.Of("b"), layout.Of("c"), layout.Of("d")
	routes := NewRoutes(3)
	routes.Add(a, b, c)
	routes.Remove(b)
	routes.Add(a, d)
	assert.Equal(t, map[layout.Name]int{a: 0, d: 1, c: 2}, routes.workers)
}
