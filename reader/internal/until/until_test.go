package until

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
)

const skew = 10

var ms = time.UnixMilli

func id(entry int64) mark.ID { return mark.NewID(1, entry, mark.Whole, 0) }

func TestAHeadFixesATimeOnlyOnceItIsDue(t *testing.T) {
	b := Before(ms(100), skew).WithHead(id(3), ms(109))
	assert.True(t, b.Open())
	assert.False(t, b.Reached(id(99).After()))

	b = b.WithHead(id(5), ms(110)).WithHead(id(8), ms(120))
	last, fixed := b.Last()
	assert.True(t, fixed)
	assert.Equal(t, id(5), last)
	assert.Equal(t, []bool{false, true, true}, []bool{b.Reached(id(4).After()), b.Reached(id(5).After()), b.Reached(id(6).After())})
	assert.Equal(t, []bool{false, true}, []bool{b.Excludes(id(5).After()), b.Excludes(id(6).After())})
	assert.Equal(t, []bool{false, true}, []bool{b.Late(99), b.Late(100)})
}

func TestTheZeroBoundNeverEnds(t *testing.T) {
	b := Bound{}.WithHead(id(5), ms(1000))
	_, fixed := b.Last()
	assert.False(t, fixed || b.Open() || b.Reached(id(9).After()) || b.Excludes(id(9).After()))
	assert.False(t, b.Late(1000))
}

var (
	latest = mark.Spec{Kind: mark.Latest}
	at100  = mark.Spec{Kind: mark.Time, Time: ms(100)}
	at200  = mark.Spec{Kind: mark.Time, Time: ms(200)}
)

func ordersUntil(orders mark.Spec, others *mark.Spec) mark.Spec {
	return mark.Spec{Kind: mark.PerPartition, Each: map[string]mark.Spec{"orders": orders}, Others: others}
}

func TestARangeClosesWhenNoNewPartitionCanBeInIt(t *testing.T) {
	fixed, timed := Bound{}.Through(id(1)), Before(ms(100), skew)
	for name, c := range map[string]struct {
		target   mark.Spec
		bounds   []Bound
		listedAt int64
		want     bool
	}{
		"no end":                           {mark.Spec{}, []Bound{{}}, 999, false},
		"the latest":                       {latest, nil, 0, true},
		"a time that is not due":           {at100, []Bound{timed}, 109, false},
		"a time that is due":               {at100, nil, 110, true},
		"one time of two is due":           {ordersUntil(at100, &at200), nil, 110, false},
		"both are due":                     {ordersUntil(at100, &at200), nil, 210, true},
		"each partition has its own end":   {ordersUntil(at100, nil), []Bound{fixed, timed}, 110, true},
		"one partition has none":           {ordersUntil(latest, nil), []Bound{{}, fixed}, 999, false},
		"there is no partition to end yet": {ordersUntil(latest, nil), nil, 999, false},
	} {
		assert.Equal(t, c.want, NewRange(c.target, skew).Listed(ms(c.listedAt), slices.Values(c.bounds)).Closed(), name)
	}
}

func TestANewPartitionIsInRangeOnlyUntilATime(t *testing.T) {
	const orders, other = "persistent://public/default/orders-partition-4", "persistent://public/default/refunds"
	assert.Equal(t, Bound{}, NewRange(ordersUntil(latest, nil), skew).ForNew(layout.Of(other)))
	assert.True(t, NewRange(ordersUntil(latest, nil), skew).ForNew(layout.Of(orders)).Reached(mark.Start))
	assert.Equal(t, Before(ms(200), skew), NewRange(ordersUntil(latest, &at200), skew).ForNew(layout.Of(other)))
}

func TestTimesFallDueInOrder(t *testing.T) {
	r := NewRange(ordersUntil(at200, &at100), skew)
	assert.Equal(t, []time.Time{ms(110), ms(210), {}}, []time.Time{r.NextDue(ms(0)), r.NextDue(ms(110)), r.NextDue(ms(210))})
	assert.Equal(t, []bool{false, true, false}, []bool{r.Due(ms(109)), r.Due(ms(110)), NewRange(latest, skew).Due(ms(999))})
}
