package loss

import (
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

const allFacts = ^Fact(0)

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

// These say how the reader stood. The zero Reading is connected and keeping up.
var (
	away       = Reading{Presence: Away}
	handedOver = Reading{Presence: HandedOver}
	lagging    = Reading{Lagging: true}
	wasEmpty   = Reading{Presence: Away, Origin: WasEmpty}
	appeared   = Reading{Presence: Away, Origin: Appeared}
	direct     = Mode{Direct: true}
	strict     = Mode{Direct: true, Strict: true}
	reloaded   = Ends{Start: id(8, -1), Confirmed: id(8, -1)}
)

// emptiedAfter are the ends of a log whose last entry has been trimmed.
func emptiedAfter(ledger, entry int64) Ends {
	return Ends{Start: id(8, -1), Confirmed: id(ledger, entry)}
}

func listing(ledger int64) source.Storage {
	return source.Storage{Ledgers: []source.Ledger{{ID: ledger}}}
}

// judged gives the verdict on evidence that has every fact.
func judged(t *testing.T, e Evidence) Verdict {
	t.Helper()
	e.Has = allFacts
	if e.To != nil {
		e.Head = e.To.ID
	}
	v, need := Judge(&e)
	assert.Zero(t, need)
	assert.Equal(t, v.Gap(), v.Reason != "")
	return v
}

func TestWhatAGapMeansUnderCompaction(t *testing.T) {
	view := Mode{Direct: true, Compacted: true, View: true}
	table := Mode{Direct: true, Compacted: true, View: true, Disposable: true}
	overtaken := Reading{Presence: Away, InCopy: true, MayMissDeletion: true}
	read := mark.Progress{Through: id(3, 9), Published: 1}
	atEmptyLog := mark.Progress{Through: id(3, -1), Published: 1}
	untouched := mark.Progress{Through: id(3, -1)}
	kept := []mark.ID{id(3, 9)}
	for name, c := range map[string]struct {
		Evidence
		want Outcome
	}{
		"a view's log is gone":              {Evidence{From: read, To: next, Mode: view, Reading: away}, Unknown},
		"its hold has been moved":           {Evidence{From: read, To: next, Mode: view, Reading: away, Hold: id(5, 2)}, Unknown},
		"the view was idle":                 {Evidence{From: read, To: next, Mode: view, Reading: Reading{Idle: true}}, Intact},
		"it is in its snapshot":             {Evidence{From: loading, To: next, Mode: view, Reading: Reading{Presence: Away, InCopy: true}}, Intact},
		"the copy has its first messages":   {Evidence{From: untouched, To: next, Mode: view, Reading: away, Survivor: id(5, 0)}, Doubtful},
		"nothing has its first messages":    {Evidence{From: untouched, To: next, Mode: view, Reading: away}, Unknown},
		"an empty ledger is gone":           {Evidence{From: atEmptyLog, To: next, Mode: view, Reading: away}, Unknown},
		"it is gone under a hold":           {Evidence{From: atEmptyLog, To: next, Mode: view, Reading: away, Hold: id(8, -1)}, Intact},
		"the copy has what the log had":     {Evidence{From: atEmptyLog, To: next, Mode: view, Reading: away, Hold: id(8, -1), Survivor: id(5, 0)}, Lost},
		"a table's topic is deleted":        {Evidence{Question: Deleted, From: read, Mode: table}, Unknown},
		"compaction has overtaken a reader": {Evidence{From: read, To: next, Following: kept, Reading: overtaken, Deletions: DeletionSearch{First: id(3, 9), Removed: true}}, Unknown},
		"its log cannot show that":          {Evidence{From: read, To: next, Following: kept, Reading: overtaken, Deletions: DeletionSearch{First: id(8, 0)}}, Unknown},
		"its log has no deletion":           {Evidence{From: read, To: next, Following: kept, Reading: overtaken, Deletions: DeletionSearch{First: id(3, 9)}}, Intact},
		"its log ended where it stands":     {Evidence{From: read, Head: id(3, 9), Reading: overtaken, EmptyLog: emptiedAfter(3, 9)}, Intact},
		"its log went on":                   {Evidence{From: read, Head: id(3, 9), Reading: overtaken, EmptyLog: emptiedAfter(3, 10)}, Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			v := judged(t, c.Evidence)
			assert.Equal(t, c.want, v.Outcome)
			if v.Gap() && c.Mode.View && c.Question == Jump {
				assert.Equal(t, id(8, -1), v.Through, "the copy is trusted only up to what the log has")
			}
		})
	}
}

func TestTheVerdictFollowsTheEvidence(t *testing.T) {
	since := mark.Progress{NotBefore: 100}
	timed := mark.Progress{Through: id(3, 9), NotBefore: 100}
	replaying := mark.Progress{Through: id(8, 4), Replay: id(3, 7)}
	young := source.Entry{ID: id(8, 0), Published: 100}
	brief := Reading{Presence: BrieflyAway, Origin: WasEmpty}
	skipping := source.Storage{Ledgers: []source.Ledger{{ID: 3}, {ID: 5, Entries: 3}}}
	for want, cases := range map[Outcome]map[string]Evidence{
		Intact: {
			"its ledger is still stored":       {From: plain, To: next, Reading: away, Oldest: stored(3, 0)},
			"its own entry is still stored":    {From: plain, To: next, Reading: away, Following: []mark.ID{id(3, 9), id(8, 0)}},
			"the admin API lists its ledger":   {From: plain, Reading: away, Storage: listing(3)},
			"nothing was ever trimmed":         {Question: StartTime, From: since, Storage: source.Storage{Untrimmed: true}},
			"markers end a stored ledger":      {From: sparse, To: batchEndingAt(14), Reading: away, Oldest: stored(3, 0)},
			"holes came before the jump":       {From: indexed, To: batchEndingAt(14), Reading: away, Oldest: stored(3, 0), Holes: true},
			"no ledger is listed between":      {From: indexed, To: batchEndingAt(14), Reading: away, Storage: listing(3)},
			"a prompt reader is sent all":      {From: indexed, To: batchEndingAt(14), Oldest: stored(3, 0)},
			"the index runs on":                {From: indexed, To: batchEndingAt(12), Reading: away, Mode: strict},
			"the admin API has no later write": {From: plain, Reading: away, Storage: source.Storage{Confirmed: id(3, 9)}},
			"the wire has no later write":      {From: plain, Reading: away, Mode: strict, EmptyLog: emptiedAfter(3, 9)},
			"it had none when last seen":       {From: plain, Anchor: id(8, -1), To: next, Reading: away, Mode: strict},
			"the first message ever":           {To: batchEndingAt(2), Reading: wasEmpty},
			"the earliest is what is there":    {To: next, Reading: away},
			"the first entry is the oldest":    {Question: Beginning, To: &source.Entry{ID: id(8, 3)}, Oldest: stored(8, 3)},
			"something is older than the time": {Question: StartTime, From: since, Oldest: source.Entry{ID: id(8, 0), Published: 99}},
			"nothing was ever older":           {Question: StartTime, From: since, Oldest: *batchEndingAt(2)},
			"the chunks to replay are stored":  {Question: Replay, From: replaying, To: next, Oldest: stored(3, 0)},
			"it was keeping up":                {From: plain, To: next},
			"it was handed over":               {From: plain, To: next, Reading: handedOver},
			"and the log is empty":             {From: plain, Reading: handedOver, EmptyLog: reloaded},
			"and a marker came last":           {From: sparse, Reading: handedOver, EmptyLog: emptiedAfter(3, 10)},
			"it lagged behind one producer":    {From: plain, To: next, Reading: lagging, Sequence: SequenceRunsOn},
			"its hold is where it left it":     {From: plain, To: next, Reading: away, Hold: id(3, 9), Mode: strict},
			"its hold is at the next ledger":   {From: plain, To: next, Reading: away, Hold: id(8, -1)},
			"a new partition shows no sign":    {To: next, Oldest: young, Reading: appeared, Mode: strict},
			"the start time is yet to come":    {From: timed, Reading: Reading{Presence: Away, BeforeStart: true}},
			"what follows is still too early":  {From: timed, To: &source.Entry{ID: id(8, 0), Published: 99}, Reading: away},
		},
		Doubtful: {
			"nothing is as old as the time":    {Question: StartTime, From: since, Head: id(8, 0), Oldest: young},
			"nothing is stored at all":         {Question: StartTime, From: since, EmptyLog: reloaded},
			"deleted under a prompt reader":    {Question: Deleted, From: plain, Reading: handedOver},
			"it was empty, in no known ledger": {To: next, Reading: wasEmpty, Mode: direct},
			"it is empty after a brief outage": {Anchor: id(3, -1), Reading: brief, Mode: direct, EmptyLog: reloaded},
			"a stock client's brief outage":    {To: next, Reading: brief},
		},
		Lost: {
			"the broker skipped a ledger": {From: plain, To: next, Reading: away, Storage: skipping, Lacking: true},
			"a head lay in the gap":       {From: plain, To: next, Seen: id(5, 1)},
			"a head lay before the first": {To: next, Seen: id(5, 1)},
			"all is trimmed, with a head": {From: plain, Seen: id(3, 10)},
			"two index values are gone":   {From: indexed, To: batchEndingAt(14), Reading: away},
			"the admin API has more":      {From: plain, Reading: away, Storage: source.Storage{Confirmed: id(3, 12)}},
			"the wire has more":           {From: plain, Reading: away, EmptyLog: emptiedAfter(3, 12), Hold: id(8, -1)},
			"in a later ledger":           {From: plain, Reading: away, EmptyLog: emptiedAfter(5, 1)},
			"since it was empty":          {Anchor: id(3, -1), Reading: brief, EmptyLog: emptiedAfter(3, 1)},
			"the index starts again":      {From: indexed, To: batchEndingAt(2)},
			"the topic is newer":          {From: mark.Progress{Through: id(3, 9), Created: 1}, To: next, Storage: source.Storage{Created: 2}},
			"deleted with a head unread":  {Question: Deleted, From: plain, Seen: id(3, 10)},
		},
		Unknown: {
			"a listed ledger sent nothing":       {From: plain, To: next, Reading: away, Storage: skipping},
			"a head lay in a skipped ledger":     {From: plain, To: next, Reading: away, Seen: id(5, 1), Oldest: stored(3, 0)},
			"values lay between ledgers":         {From: indexed, To: batchEndingAt(15), Reading: away, Oldest: stored(3, 0)},
			"no evidence":                        {From: plain, To: next, Reading: away},
			"after a brief outage":               {From: plain, To: next, Reading: Reading{Presence: BrieflyAway}, Sequence: SequenceRunsOn},
			"an entry that waited is gone":       {From: plain, To: next, Reading: Reading{Missed: true}},
			"its hold is not proof":              {From: plain, To: next, Reading: away, Hold: id(8, -1), Mode: strict},
			"a start time's head is gone":        {Question: StartTime, From: since, Head: id(8, 0), Mode: direct},
			"a new partition's first is late":    {To: &source.Entry{ID: id(8, 0), Sequenced: true, Sequence: 3}, Reading: appeared},
			"it lagged":                          {From: plain, To: next, Reading: lagging},
			"it kept up, but wants proof":        {From: plain, To: next, Mode: strict},
			"it kept up, and a producer jumps":   {From: plain, To: next, Sequence: SequenceJumps},
			"it is held, and a producer jumps":   {From: plain, To: next, Reading: away, Hold: id(8, -1), Sequence: SequenceJumps},
			"its hold has been moved":            {From: plain, To: next, Reading: away, Hold: id(5, 2)},
			"one more was written":               {From: plain, Reading: handedOver, EmptyLog: emptiedAfter(3, 10)},
			"all is trimmed, and loaded again":   {From: plain, Reading: away, EmptyLog: reloaded},
			"a head lies after the gap":          {From: plain, To: next, Reading: away, Seen: id(8, 1)},
			"a hidden head is still listed":      {From: plain, To: next, Reading: away, Seen: id(5, 1), Storage: listing(5)},
			"compaction may have taken a head":   {From: plain, To: next, Seen: id(5, 1), Reading: Reading{InCopy: true}},
			"a time may have passed over it":     {From: timed, To: next, Seen: id(5, 1)},
			"one index value is gone":            {From: indexed, To: batchEndingAt(13), Reading: away},
			"two are gone among markers":         {From: sparse, To: batchEndingAt(14), Reading: away},
			"two are gone from a prompt reader":  {From: indexed, To: batchEndingAt(14)},
			"the ledger of an empty log is gone": {Anchor: id(3, -1), To: next, Reading: wasEmpty, Mode: direct},
			"a stock client's was empty":         {To: next, Reading: wasEmpty},
			"a new partition is beheaded":        {To: next, Reading: appeared, Beheaded: true},
			"a start time, beheaded":             {Question: StartTime, From: since, Head: id(8, 0), Oldest: young, Beheaded: true},
			"a start time, with a later index":   {Question: StartTime, From: since, Head: id(8, 0), Oldest: *batchEndingAt(7)},
			"a start time, all trimmed":          {Question: StartTime, From: since, EmptyLog: emptiedAfter(3, 9)},
			"a start time, that wants proof":     {Question: StartTime, From: since, Head: id(8, 0), Oldest: young, Mode: strict},
			"the chunks to replay are gone":      {Question: Replay, From: replaying, To: next, Oldest: stored(8, 0)},
			"deleted while it was away":          {Question: Deleted, From: plain, Reading: away},
		},
		Skipped: {
			"an entry between is still stored": {From: plain, To: next, Following: []mark.ID{id(3, 9), id(3, 10)}},
			"an older first entry is stored":   {Question: Beginning, To: &source.Entry{ID: id(8, 3)}, Oldest: stored(8, 0)},
		},
	} {
		for name, e := range cases {
			t.Run(name, func(t *testing.T) { assert.Equal(t, want, judged(t, e).Outcome) })
		}
	}
}

func TestAGapIsLikelyOnlyIfSomethingHintsAtMessages(t *testing.T) {
	assert.False(t, judged(t, Evidence{From: plain, To: next, Reading: away}).Likely)
	assert.True(t, judged(t, Evidence{From: plain, To: next, Reading: away, Sequence: SequenceJumps}).Likely)
	assert.True(t, judged(t, Evidence{From: plain, To: next, Seen: id(5, 1)}).Likely)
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
		"an emptied partition":            {Evidence{From: plain}, []Fact{Head, Storage, EmptyLog}},
		"a start time":                    {Evidence{Question: StartTime}, []Fact{Oldest, Storage, EmptyLog}},
		"a held view":                     {Evidence{From: plain, To: next, Mode: Mode{Held: true}}, []Fact{Following, Oldest, Storage, Hold}},
		"a start time after the oldest":   {Evidence{Question: StartTime, From: mark.Progress{NotBefore: 9}, Oldest: source.Entry{Published: 1}}, []Fact{Oldest}},
		"a deleted topic":                 {Evidence{Question: Deleted}, nil},
	} {
		var got []Fact
		e := Evidence{Question: c.evidence.Question, From: c.evidence.From, To: c.evidence.To, Mode: c.evidence.Mode, Reading: away}
		if e.To != nil {
			e.Head = e.To.ID
		}
		for _, need := Judge(&e); need != 0; _, need = Judge(&e) {
			got = append(got, need)
			e.Has |= need
			switch need {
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
		"up to the next entry":         {Evidence{From: plain, To: next}, id(8, -1)},
		"nowhere, if it is unknown":    {Evidence{From: plain}, mark.ID{}},
		"over the head that proves":    {Evidence{From: plain, Seen: id(3, 10)}, id(3, 10)},
		"over all that was written":    {Evidence{From: plain, Seen: id(3, 10), Storage: source.Storage{Confirmed: id(3, 12)}}, id(3, 12)},
		"to the start of an empty log": {Evidence{From: plain, EmptyLog: reloaded}, id(8, -1)},
	} {
		c.evidence.Reading = away
		assert.Equal(t, c.want, judged(t, c.evidence).Through, name)
	}
}
