package entries

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

func TestAHoldKeepsEveryEntryThatAResumeReads(t *testing.T) {
	entry := func(ledger, entry int64) mark.ID { return mark.NewID(ledger, entry, mark.Whole, 0) }
	for name, c := range map[string]struct {
		saved mark.Progress
		want  mark.ID
	}{
		"the earliest":              {},
		"a slot within a batch":     {mark.Progress{Through: mark.NewID(7, 5, 3, 0)}, entry(7, 4)},
		"a ledger's first entry":    {mark.Progress{Through: entry(7, 0)}, entry(7, -1)},
		"a ledger's start":          {mark.Progress{Through: entry(7, -1)}, entry(7, -1)},
		"a chunked message":         {mark.Progress{Through: entry(7, 5).WithFirstChunk(6, 9)}, entry(6, 8)},
		"another's unfinished ones": {mark.Progress{Through: entry(7, 5).WithFirstChunk(7, 3), Replay: entry(7, 2)}, entry(7, 1)},
	} {
		assert.Equal(t, c.want, Releasable(c.saved), name)
	}
}
