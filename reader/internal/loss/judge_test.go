package loss

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const allFacts = Head | Following | Oldest | Storage | Holes | Lacking | Removed | Survivor

func id(ledger, entry int64) mark.ID { return mark.NewID(ledger, entry, mark.Whole, 0) }

func stored(ledger, entry int64) source.Entry { return source.Entry{ID: id(ledger, entry)} }

// The reader has passed 3:9, and 8:0 is the next entry that it is sent.
var (
	plain   = mark.Progress{Through: id(3, 9)}
	indexed = mark.Progress{Through: id(3, 9), Index: 9, Indexed: true}
	sparse  = mark.Progress{Through: id(3, 9), Index: 9, Indexed: true, Sparse: true}
	loading = mark.Progress{Through: id(3, 9), Snapshot: id(8, 0)}
	next    = &source.Entry{ID: id(8, 0)}
)

func batchEndingAt(index uint64) *source.Entry {
	return &source.Entry{ID: id(8, 0), Messages: make([]pulsar.Message, 3), Index: index, Indexed: true}
}

func listing(ledger int64) source.Storage {
	return source.Storage{Ledgers: []source.Ledger{{ID: ledger}}}
}

func TestWhatAGapMeansUnderCompaction(t *testing.T) {
	view, trusting, exposed := Reading{View: true}, Reading{View: true, Trusting: true}, Reading{Compacted: true, Exposed: true}
	read, atEmptyLog := mark.Progress{Through: id(3, 9), Published: 1}, mark.Progress{Through: id(3, -1), Published: 1}
	kept := []mark.ID{id(3, 9)}
	for name, c := range map[string]struct {
		Evidence
		want  Outcome
		stops bool
	}{
		"a view's log is gone":              {Evidence{From: read, To: next, Reading: view}, Unknown, true},
		"it is gone from under a hold":      {Evidence{From: read, To: next, Reading: trusting}, Unknown, true},
		"the view was idle":                 {Evidence{From: read, To: next, Reading: Reading{View: true, Idle: true}}, Intact, false},
		"it is in its snapshot":             {Evidence{From: loading, To: next, Reading: Reading{View: true, Compacted: true}}, Intact, false},
		"it has had no message":             {Evidence{From: mark.Progress{Through: id(3, -1)}, To: next, Reading: view}, Unknown, false},
		"an empty ledger is gone":           {Evidence{From: atEmptyLog, To: next, Reading: view}, Unknown, true},
		"it is gone under a hold":           {Evidence{From: atEmptyLog, To: next, Reading: trusting}, Unknown, false},
		"the copy has what the log had":     {Evidence{From: atEmptyLog, To: next, Reading: trusting, Survivor: id(5, 0)}, Lost, false},
		"a table's topic is deleted":        {Evidence{Question: Deleted, From: read, Reading: Reading{View: true, Disposable: true}}, Unknown, true},
		"compaction has overtaken a reader": {Evidence{From: read, To: next, Following: kept, Reading: exposed, InLog: id(3, 9), Removed: id(3, 10)}, Unknown, false},
		"its log cannot show that":          {Evidence{From: read, To: next, Following: kept, Reading: exposed, InLog: id(8, 0)}, Unknown, false},
		"its log has no more than it got":   {Evidence{From: read, To: next, Following: kept, Reading: exposed, InLog: id(3, 9)}, Intact, false},
	} {
		c.Has, c.Head = allFacts, id(8, 0)
		v, _ := Judge(&c.Evidence)
		assert.Equal(t, []any{c.want, c.stops}, []any{v.Outcome, v.Stops}, name)
		if v.Gap() && c.Reading.View && c.Question == Jump {
			assert.Equal(t, id(8, -1), v.Through, "%s: the copy is trusted only up to what the log has", name)
		}
	}
}

func TestTheVerdictFollowsTheEvidence(t *testing.T) {
	owed, since := Reading{Owed: true}, mark.Progress{NotBefore: 100}
	replaying := mark.Progress{Through: id(8, 4), Replay: id(3, 7)}
	for want, cases := range map[Outcome]map[string]Evidence{
		Intact: {
			"its ledger is still stored":       {From: plain, To: next, Oldest: stored(3, 0)},
			"its own entry is still stored":    {From: plain, To: next, Following: []mark.ID{id(3, 9), id(8, 0)}},
			"the admin API lists its ledger":   {From: plain, Storage: listing(3)},
			"nothing was ever trimmed":         {Question: StartTime, From: since, Storage: source.Storage{Untrimmed: true}},
			"markers end a stored ledger":      {From: sparse, To: batchEndingAt(14), Oldest: stored(3, 0)},
			"holes came before the jump":       {From: indexed, To: batchEndingAt(14), Oldest: stored(3, 0), Holes: true},
			"no ledger is listed between":      {From: indexed, To: batchEndingAt(14), Storage: listing(3)},
			"a prompt reader is sent all":      {From: indexed, To: batchEndingAt(14), Oldest: stored(3, 0), Reading: Reading{Prompt: true}},
			"the index runs on":                {From: indexed, To: batchEndingAt(12)},
			"nothing was written since":        {From: plain, Storage: source.Storage{Confirmed: id(3, 9)}},
			"the first message ever":           {To: batchEndingAt(2), Reading: owed},
			"the earliest is what is there":    {To: next},
			"the first entry is the oldest":    {Question: Beginning, To: &source.Entry{ID: id(8, 3)}, Oldest: stored(8, 3)},
			"something is older than the time": {Question: StartTime, From: since, Oldest: source.Entry{ID: id(8, 0), Published: 99}},
			"nothing was ever older":           {Question: StartTime, From: since, Oldest: *batchEndingAt(2)},
			"the chunks to replay are stored":  {Question: Replay, From: replaying, To: next, Oldest: stored(3, 0)},
		},
		Lost: {
			"the broker skipped a ledger": {From: plain, To: next, Storage: source.Storage{Ledgers: []source.Ledger{{ID: 3}, {ID: 5, Entries: 3}}}, Lacking: true},
			"a head lay in the gap":       {From: plain, To: next, Seen: id(5, 1)},
			"a head lay before the first": {To: next, Seen: id(5, 1)},
			"all is trimmed, with a head": {From: plain, Seen: id(3, 10)},
			"two index values are gone":   {From: indexed, To: batchEndingAt(14)},
			"more was written since":      {From: plain, Storage: source.Storage{Confirmed: id(3, 12)}},
			"the index starts again":      {From: indexed, To: batchEndingAt(2)},
			"the topic is newer":          {From: mark.Progress{Through: id(3, 9), Created: 1}, To: next, Storage: source.Storage{Created: 2}},
			"deleted with a head unread":  {Question: Deleted, From: plain, Seen: id(3, 10)},
		},
		Unknown: {
			"a listed ledger sent nothing":      {From: plain, To: next, Storage: source.Storage{Ledgers: []source.Ledger{{ID: 3}, {ID: 5, Entries: 3}}}},
			"a head lay in a skipped ledger":    {From: plain, To: next, Seen: id(5, 1), Oldest: stored(3, 0)},
			"values lay between ledgers":        {From: indexed, To: batchEndingAt(15), Oldest: stored(3, 0)},
			"no evidence":                       {From: plain, To: next},
			"all is trimmed":                    {From: plain},
			"a head lies after the gap":         {From: plain, To: next, Seen: id(8, 1)},
			"a hidden head is still listed":     {From: plain, To: next, Seen: id(5, 1), Storage: listing(5)},
			"compaction may have taken a head":  {From: plain, To: next, Seen: id(5, 1), Reading: Reading{Compacted: true}},
			"a time may have passed over it":    {From: mark.Progress{Through: id(3, 9), NotBefore: 100}, To: next, Seen: id(5, 1)},
			"one index value is gone":           {From: indexed, To: batchEndingAt(13)},
			"two are gone among markers":        {From: sparse, To: batchEndingAt(14)},
			"two are gone from a prompt reader": {From: indexed, To: batchEndingAt(14), Reading: Reading{Prompt: true}},
			"it was empty, and then unwatched":  {To: next, Reading: owed},
			"nothing is as old as the time":     {Question: StartTime, From: since, Oldest: source.Entry{ID: id(8, 0), Published: 100}},
			"the chunks to replay are gone":     {Question: Replay, From: replaying, To: next, Oldest: stored(8, 0)},
			"deleted with nothing known unread": {Question: Deleted, From: plain},
		},
		Skipped: {
			"an entry between is still stored": {From: plain, To: next, Following: []mark.ID{id(3, 9), id(3, 10)}},
			"an older first entry is stored":   {Question: Beginning, To: &source.Entry{ID: id(8, 3)}, Oldest: stored(8, 0)},
		},
	} {
		for name, e := range cases {
			if e.Has = allFacts; e.To != nil {
				e.Head = e.To.ID
			}
			v, need := Judge(&e)
			assert.Zero(t, need, name)
			assert.Equal(t, want, v.Outcome, name)
			assert.Equal(t, v.Gap(), v.Reason != "", name)
		}
	}
}

func TestOnlyTheFactsThatMatterAreFetchedCheapestFirst(t *testing.T) {
	for name, c := range map[string]struct {
		// evidence has what each fetch would bring. A Fact is shown only once it is asked for.
		evidence Evidence
		want     []Fact
	}{
		"a ledger change":                 {Evidence{From: plain, To: next, Following: []mark.ID{id(3, 9), id(8, 0)}}, []Fact{Following, Storage}},
		"the very next ledger":            {Evidence{From: plain, To: &source.Entry{ID: id(4, 0)}, Following: []mark.ID{id(3, 9), id(4, 0)}}, []Fact{Following}},
		"a skipped entry":                 {Evidence{From: plain, To: next, Following: []mark.ID{id(5, 0)}}, []Fact{Following}},
		"a trimmed ledger":                {Evidence{From: plain, To: next}, []Fact{Following, Oldest, Storage}},
		"an older ledger is kept":         {Evidence{From: plain, To: next, Oldest: stored(2, 0)}, []Fact{Following, Oldest, Storage}},
		"the index runs on":               {Evidence{From: indexed, To: batchEndingAt(12)}, []Fact{Following, Storage}},
		"the first entry":                 {Evidence{To: next}, []Fact{Oldest, Storage}},
		"a skipped first entry":           {Evidence{To: next, Oldest: stored(3, 0)}, []Fact{Oldest}},
		"the index hides a skipped start": {Evidence{To: &source.Entry{ID: id(8, 3), Index: 3, Indexed: true}, Oldest: stored(8, 0)}, []Fact{Oldest}},
		"a head in the same place":        {Evidence{From: plain, Head: id(3, 12)}, []Fact{Head}},
		"an emptied partition":            {Evidence{From: plain}, []Fact{Head, Oldest, Storage}},
		"a start time":                    {Evidence{Question: StartTime}, []Fact{Oldest, Storage}},
		"a start time after the oldest":   {Evidence{Question: StartTime, From: mark.Progress{NotBefore: 9}, Oldest: source.Entry{Published: 1}}, []Fact{Oldest}},
		"a deleted topic":                 {Evidence{Question: Deleted}, nil},
	} {
		var got []Fact
		e := Evidence{Question: c.evidence.Question, From: c.evidence.From, To: c.evidence.To}
		for _, need := Judge(&e); need != 0; _, need = Judge(&e) {
			switch got, e.Has = append(got, need), e.Has|need; need {
			case Head:
				e.Head = c.evidence.Head
			case Following:
				e.Following = c.evidence.Following
			case Oldest:
				e.Oldest = c.evidence.Oldest
			}
		}
		assert.Equal(t, c.want, got, name)
	}
}

func TestReadingGoesOnPastTheGapAndItsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		evidence Evidence
		want     mark.ID
	}{
		"up to the next entry":      {Evidence{From: plain, To: next}, id(8, -1)},
		"nowhere, if it is unknown": {Evidence{From: plain}, mark.ID{}},
		"over the head that proves": {Evidence{From: plain, Seen: id(3, 10)}, id(3, 10)},
		"over all that was written": {Evidence{From: plain, Seen: id(3, 10), Storage: source.Storage{Confirmed: id(3, 12)}}, id(3, 12)},
	} {
		c.evidence.Has = allFacts
		v, _ := Judge(&c.evidence)
		assert.Equal(t, c.want, v.Through, name)
	}
}
