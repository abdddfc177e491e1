package layout

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellingsOfATopicAgree(t *testing.T) {
	for _, typed := range []string{"orders", "public/default/orders", "persistent://public/default/orders"} {
		name, err := Parse(typed)
		require.NoError(t, err)
		assert.Equal(t, Of("persistent://public/default/orders"), name)
	}
	for _, typed := range []string{"", "a/b", "a//c", "persistent://orders", "pulsar://host/a/b", "orders\n", "non-persistent://a/b/c"} {
		_, err := Parse(typed)
		assert.Error(t, err, "%q", typed)
	}
}

func TestOnlyAPlainNumberIsAPartitionSuffix(t *testing.T) {
	nested := Of("a-partition-1-partition-12")
	assert.Equal(t, Of("a-partition-1"), nested.Topic())
	assert.EqualValues(t, 12, nested.Index())
	assert.True(t, nested.IsPartition())
	for _, full := range []string{"a", "a1", "a-partition-", "a-partition-x", "a-partition--1", "a-partition-01", "a-partition-99999999999"} {
		name := Of(full)
		assert.Equal(t, name, name.Topic())
		assert.False(t, name.IsPartition(), full)
	}
}

func TestAPlainTopicAndItsFirstPartitionShareAKey(t *testing.T) {
	orders := Of("persistent://shop/live/orders")
	assert.Equal(t, orders, orders.Key())
	assert.Equal(t, orders, orders.Partition(0).Key())
	assert.Equal(t, Of("persistent://shop/live/orders-partition-10"), orders.Partition(10).Key())
}

func TestANameKnowsItsParts(t *testing.T) {
	name := Of("persistent://shop/live/eu/orders-partition-2")
	assert.Equal(t, "shop/live/eu/orders-partition-2", name.Path())
	assert.Equal(t, "shop/live", name.Namespace())
	assert.Equal(t, "eu/orders-partition-2", name.Local())
}

func TestNamesAreOrderedByTopicAndThenByIndex(t *testing.T) {
	names := OfAll([]string{"b", "a-partition-10", "a-b", "a-partition-9"})
	slices.SortFunc(names, Name.Compare)
	assert.Equal(t, []string{"a-partition-9", "a-partition-10", "a-b", "b"}, Strings(names))
}

func TestAMessageShowsAllOfAName(t *testing.T) {
	assert.Equal(t, "persistent://a/b/café au lait", Of("persistent://a/b/café au lait").Shown())
	assert.Equal(t, `"persistent://a/b/orders\r\n"`, Of("persistent://a/b/orders\r\n").Shown())
	assert.Equal(t, `"persistent://a/b/orders "`, Of("persistent://a/b/orders ").Shown())
}

func TestAnyFullNameThatABrokerAllowsIsAcceptedAndMatched(t *testing.T) {
	all, err := Select(nil, "shop/live/.*")
	require.NoError(t, err)
	for _, local := range []string{"orders", "a\x1b[31mb", "a\nb", "a\x00b", "ab ", " ", "a\tb-partition-2"} {
		full := "persistent://shop/live/" + local
		name, err := Accept(full)
		require.NoError(t, err)
		assert.Equal(t, Of(full), name)
		assert.True(t, all.Covers(name), "%q", local)
	}
}

func TestWhatNoBrokerGivesOutIsNotAccepted(t *testing.T) {
	for _, text := range []string{"", "orders ", "a\nb", "shop/live/a\tb", "persistent://shop/a\tb", "persistent://sh\top/live/a", "persistent://shop/live/\xff"} {
		_, err := Accept(text)
		assert.Error(t, err, "%q", text)
	}
}
