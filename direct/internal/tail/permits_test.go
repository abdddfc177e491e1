package tail

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
)

func TestWhenTheBrokerMayHaveRunOutOfPermits(t *testing.T) {
	now := time.Unix(1000, 0)
	longAgo := now.Add(-grantDelay)
	// spend takes entries of the same size, and returns the numbers of those that are starved.
	spend := func(p *Permits, entries int, slots int32) (starved []int) {
		for n := 1; n <= entries; n++ {
			if p.Spend(slots, now.Sub) {
				starved = append(starved, n)
			}
		}
		return starved
	}

	var inTime Permits
	inTime.Raise(10, longAgo)
	inTime.Raise(20, longAgo)
	assert.Equal(t, []int{20}, spend(&inTime, 20, 1), "only at the last permit")

	var late Permits
	late.Raise(10, longAgo)
	late.Raise(20, now)
	assert.Equal(t, []int{10}, spend(&late, 15, 1), "where a late grant takes over")

	var batched Permits
	batched.Raise(4, longAgo)
	batched.Raise(1004, now)
	assert.Equal(t, []int{1, 2, 3, 4}, spend(&batched, 10, 5), "four permits can bring four batches")
}

func TestAGrantSendsOnlyWhatIsLacking(t *testing.T) {
	var p Permits
	var now time.Time
	assert.EqualValues(t, 10, p.Raise(10, now))
	assert.Zero(t, p.Raise(4, now))
	p.Spend(25, now.Sub)
	assert.EqualValues(t, -15, p.Outstanding())
	assert.EqualValues(t, 16, p.Raise(1, now))
	assert.EqualValues(t, math.MaxInt32, p.Raise(1<<40, now))
}

// The broker here reads as the real one does: as many entries as it has permits.
func TestWhatPermitsBringFitsTheRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.Int64Range(1, 1000).Draw(t, "slots")
		weight := slots * rapid.Int64Range(100, 5000).Draw(t, "weight of a message")
		room := rapid.Int64Range(0, nearWindow).Draw(t, "room")
		var p Pace
		p.Observe(weight, int32(slots))
		require.Equal(t, weight, p.Taken())
		var sent int64
		for permits := p.Permits(room); permits > 0; {
			entries := min(permits, BurstEntries, max(burstBytes/weight, 1))
			permits, sent = permits-entries*slots, sent+entries*weight
		}
		require.LessOrEqual(t, sent, room)
		require.Equal(t, room >= weight, sent > 0)
	})
}
