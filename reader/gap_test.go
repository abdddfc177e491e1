package reader

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

func TestVerdictFollowsTheEvidence(t *testing.T) {
	id := func(ledger, entry int64) mark.ID { return mark.NewID(ledger, entry, mark.Whole, 0) }
	plain := mark.Progress{Through: id(3, 9)}
	indexed := mark.Progress{Through: id(3, 9), Index: 9, Indexed: true}
	sparse := mark.Progress{Through: id(3, 9), Index: 9, Indexed: true, Sparse: true}
	next := &source.Entry{ID: id(8, 0)}
	batchEndingAt := func(index uint64) *source.Entry {
		return &source.Entry{ID: id(8, 0), Messages: make([]pulsar.Message, 3), Index: index, Indexed: true}
	}
	for name, c := range map[string]struct {
		jump jump
		want string
	}{
		"its ledger is retained":           {jump{from: plain, to: next, oldest: 3}, "intact"},
		"no evidence":                      {jump{from: plain, to: next, oldest: 8}, "unknown"},
		"a head lay in the gap":            {jump{from: plain, to: next, oldest: 8, witness: id(5, 1)}, "lost"},
		"a head lies after the gap":        {jump{from: plain, to: next, oldest: 8, witness: id(8, 1)}, "unknown"},
		"compaction may have taken a head": {jump{from: plain, to: next, oldest: 8, witness: id(5, 1), compacted: true}, "unknown"},
		"the index runs on":                {jump{from: indexed, to: batchEndingAt(12), oldest: 8}, "intact"},
		"one index is missing":             {jump{from: indexed, to: batchEndingAt(13), oldest: 8}, "unknown"},
		"two are missing":                  {jump{from: indexed, to: batchEndingAt(14), oldest: 8}, "lost"},
		"two are missing among markers":    {jump{from: sparse, to: batchEndingAt(14), oldest: 8}, "unknown"},
		"the index starts again":           {jump{from: indexed, to: batchEndingAt(2), oldest: 8}, "lost"},
		"the first message ever":           {jump{to: batchEndingAt(2), oldest: 8}, "intact"},
		"all is trimmed":                   {jump{from: plain, oldest: noLedger}, "unknown"},
		"all is trimmed, with a head":      {jump{from: plain, oldest: noLedger, witness: id(3, 10)}, "lost"},
		"nothing was written since":        {jump{from: plain, oldest: noLedger, storage: storage{confirmed: id(3, 9)}}, "intact"},
		"more was written since":           {jump{from: plain, oldest: noLedger, storage: storage{confirmed: id(3, 12)}}, "lost"},
		"the admin API lists its ledger":   {jump{from: plain, oldest: noLedger, storage: storage{ledgers: []utils.LedgerInfo{{LedgerID: 3}}}}, "intact"},
		"a hidden head is still listed":    {jump{from: plain, to: next, oldest: 8, witness: id(5, 1), storage: storage{ledgers: []utils.LedgerInfo{{LedgerID: 5}}}}, "unknown"},
		"the topic is newer":               {jump{from: mark.Progress{Through: id(3, 9), Created: 1}, to: next, oldest: 8, storage: storage{created: 2}}, "lost"},
	} {
		got := "intact"
		if gap := c.jump.verdict(); gap != nil {
			got = map[bool]string{true: "lost", false: "unknown"}[gap.Lost]
			assert.NotEmpty(t, gap.Reason, name)
		}
		assert.Equal(t, c.want, got, name)
	}
}
