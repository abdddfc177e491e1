package table

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// A partition that has given no message loads again after a gap that shows none. The message
// that ended the gap was not applied, and retention may take it before the next load begins.
func TestAReloadMustFindTheMessageThatEndedTheGap(t *testing.T) {
	errGap := errors.New("a gap")
	for name, c := range map[string]struct {
		before mark.ID
		finds  int64 // the ledger of the next load's first message
		want   error
	}{
		"there was none": {mark.ID{}, noLedger, nil},
		"it is found":    {mark.NewID(8, 0, 0, 0), 8, nil},
		"a later one is": {mark.NewID(8, 0, 0, 0), 9, errGap},
		"nothing is":     {mark.NewID(8, 0, 0, 0), noLedger, errGap},
	} {
		contents := newContents[string]()
		contents.restart(stop{partition: layout.Of("prices"), after: mark.NewID(3, -1, mark.Whole, 0), before: c.before, cause: errGap})
		if c.finds != noLedger {
			contents.passOver(layout.Of("prices")).begin(c.finds, false)
		}
		contents.settle()
		assert.Equal(t, c.want, contents.loss, name)
	}
}

func TestATopicThatAppearsAfterAReloadsHeadIsNotTakenForDeleted(t *testing.T) {
	listed, deleted, appeared := layout.Of("listed"), layout.Of("deleted"), layout.Of("appeared")
	first := &load[string]{contents: newContents[string]()}
	first.originOf(listed, mark.NewID(1, 0, 0, 0))
	first.originOf(deleted, mark.NewID(2, 0, 0, 0))

	reload := &load[string]{contents: first.clone()}
	reload.originOf(appeared, mark.NewID(3, 0, 0, 0))
	assert.Equal(t, []layout.Name{deleted}, reload.missingFrom(mark.NewSet(mark.Progress{Partition: listed})))
}
