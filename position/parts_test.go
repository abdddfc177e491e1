package position_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/position"
)

func newSet(t *testing.T, texts map[string]string) position.Set {
	through := map[string]position.Position{}
	for partition, text := range texts {
		var p position.Position
		require.NoError(t, p.UnmarshalText([]byte(text)))
		through[partition] = p
	}
	set, err := position.NewSet(through)
	require.NoError(t, err)
	return set
}

func TestAPositionShowsItsNumbers(t *testing.T) {
	p, err := position.Parse(`{"ledgerId":12,"entryId":34,"partitionIndex":2,"batchIndex":5,"batchSize":9}`)
	require.NoError(t, err)
	assert.Equal(t, []int64{12, 34}, []int64{p.Ledger(), p.Entry()})
	assert.Equal(t, []int32{2, 5, 9}, []int32{p.PartitionIndex(), p.BatchIndex(), p.BatchSize()})
	text, err := p.WholeEntry().AppendText([]byte("id "))
	require.NoError(t, err)
	assert.Equal(t, "id 12:34:2:-1", string(text))
	assert.Zero(t, position.Position{}.WholeEntry())
}

func TestSetsAreNarrowedAndOverlaidByPartition(t *testing.T) {
	set := newSet(t, map[string]string{"b": "5:5", "a": ""})
	assert.Equal(t, []string{"persistent://public/default/a", "persistent://public/default/b"}, set.Partitions())
	assert.True(t, set.Only("b", "c").Equal(newSet(t, map[string]string{"b": "5:5"})))

	overlaid := set.With(newSet(t, map[string]string{"b": "1:1", "c": "2:2"}))
	assert.True(t, overlaid.Equal(newSet(t, map[string]string{"a": "", "b": "1:1", "c": "2:2"})))
	assert.False(t, overlaid.Only("a", "b").Equal(set))
}

func TestEvidenceSurvivesNarrowingAndCountsForEquality(t *testing.T) {
	var set position.Set
	const stored = `{"version":1,"partitions":[{"partition":"persistent://public/default/a","through":"5:5","head":"5:9"}]}`
	require.NoError(t, json.Unmarshal([]byte(stored), &set))
	assert.Equal(t, "5:9:-1:-1", set.Only("a").Head("a").String())
	assert.False(t, set.Equal(newSet(t, map[string]string{"a": "5:5"})))
}

func TestNewSetRefusesABadNameAndAPartitionGivenTwice(t *testing.T) {
	_, err := position.NewSet(map[string]position.Position{"a/b": {}})
	require.ErrorContains(t, err, "not a topic name")
	_, err = position.NewSet(map[string]position.Position{"a": {}, "public/default/a": {}})
	require.ErrorContains(t, err, "two positions")
}

func TestASetKeepsEveryNameThatABrokerAllows(t *testing.T) {
	for _, name := range []string{"persistent://t/n/a\x1b[2Jb", "persistent://t/n/a\n", "persistent://t/n/a "} {
		stored, err := json.Marshal(newSet(t, map[string]string{name: "5:5"}))
		require.NoError(t, err)
		var set position.Set
		require.NoError(t, json.Unmarshal(stored, &set))
		_, has := set.Get(name)
		assert.True(t, has, "%q", name)
	}
}
