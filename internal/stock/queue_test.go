package stock

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

func TestTheQueueComesToFitTheBudget(t *testing.T) {
	for weight, want := range map[int]int{500: maxQueue, 100_000: 671, 1 << 20: 64, 8 << 20: probeQueue} {
		p := &partition{source: &stockSource{}}
		budget := source.NewBudget(64<<20, false)
		q := p.newQueue(source.StreamOptions{Budget: budget})
		replaced := 0
		for entry := range int64(3 * maxQueue) {
			at := mark.Cut{Entry: entry}
			if q.weigh(at, 1, weight); q.unfit(at) {
				q = p.newQueue(source.StreamOptions{Budget: budget})
				replaced++
			}
		}
		assert.LessOrEqual(t, replaced, 1, "messages of %d bytes", weight)
		assert.Less(t, q.size, want*resizeFactor, "messages of %d bytes", weight)
		assert.Greater(t, q.size*resizeFactor, want, "messages of %d bytes", weight)
	}
}
