package layout

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// short expands "orders" and "orders/2".
func short(text string) Name {
	return Of("persistent://public/default/" + strings.Replace(text, "/", partitionSuffix, 1))
}

func shorts(text string) (names []Name) {
	for _, field := range strings.Fields(text) {
		names = append(names, short(field))
	}
	return names
}

// shop names a topic and one partition of another, and matches "log-.*".
func shop(t *testing.T) Selection {
	s, err := Select([]string{"orders", "refunds-partition-1"}, "log-.*")
	require.NoError(t, err)
	return s
}

// listing reads "a b<a c<a,b", where the parents follow the "<".
func listing(t *testing.T, text string) Layout {
	var partitions []Partition
	for _, field := range strings.Fields(text) {
		name, parents, _ := strings.Cut(field, "<")
		partitions = append(partitions, Partition{Name: short(name), Parents: shorts(strings.ReplaceAll(parents, ",", " "))})
	}
	return New(shop(t), partitions)
}

func at(name string, stage Stage) Known { return Known{Name: short(name), Stage: stage} }

func processed(name string, stage Stage) Known {
	return Known{Name: short(name), Stage: stage, Processed: true}
}

func endsFirst(k Known) Known {
	k.EndsFirst = true
	return k
}

func dropped(name string) []End { return []End{{Name: short(name)}} }
func awaited(name string) []End { return []End{{Name: short(name), MayReturn: true}} }

func TestAListingSaysWhatHasBecomeOfEachPartition(t *testing.T) {
	for name, c := range map[string]struct {
		listed string
		known  Known
		want   Changes
	}{
		"nothing has changed":          {"log-a", at("log-a", Open), Changes{}},
		"a new topic":                  {"log-a log-b", at("log-a", Open), Changes{New: shorts("log-b")}},
		"a topic has grown":            {"orders/0 orders/1", at("orders/0", Open), Changes{New: shorts("orders/1")}},
		"one of two with the same key": {"log-a log-b log-b/0", at("log-a", Open), Changes{New: shorts("log-b")}},
		"declined, and still there":    {"log-a", at("log-a", Unread), Changes{New: shorts("log-a")}},
		"declined, and deleted":        {"", at("log-a", Unread), Changes{Gone: shorts("log-a")}},

		"its stream has yet to find out":    {"", processed("log-a", Open), Changes{}},
		"its deletion has yet to be told":   {"", processed("log-a", Missing), Changes{}},
		"back before its deletion is told":  {"log-a/0", processed("log-a", Missing), Changes{}},
		"deleted, with work left":           {"", at("log-a", Deleted), Changes{}},
		"deleted and done with":             {"", processed("log-a", Deleted), Changes{Ended: dropped("log-a")}},
		"a named topic is gone whole":       {"log-a<orders", processed("orders", Deleted), Changes{New: shorts("log-a"), Ended: awaited("orders")}},
		"a named topic has fewer":           {"orders/0", processed("orders/1", Deleted), Changes{New: shorts("orders/0"), Ended: dropped("orders/1")}},
		"a named partition is gone":         {"", processed("refunds/1", Deleted), Changes{Ended: awaited("refunds/1")}},
		"back":                              {"log-a", processed("log-a", Deleted), Changes{Back: shorts("log-a")}},
		"back with partitions":              {"log-a/0 log-a/1", at("log-a", Deleted), Changes{Back: shorts("log-a/0"), New: shorts("log-a/1")}},
		"back, but has to end first":        {"log-a", endsFirst(at("log-a", Deleted)), Changes{}},
		"back, and has ended":               {"log-a", endsFirst(processed("log-a", Deleted)), Changes{New: shorts("log-a"), Ended: dropped("log-a")}},
		"reshaped while it is read":         {"orders/0", at("orders", Open), Changes{Reshaped: shorts("orders")}},
		"listed under both names":           {"orders orders/0", at("orders/0", Open), Changes{}},
		"finished, and still there":         {"log-a", processed("log-a", Finished), Changes{}},
		"finished and deleted, with work":   {"", at("log-a", Finished), Changes{Unlisted: shorts("log-a")}},
		"finished, deleted and done with":   {"", processed("log-a", Finished), Changes{Unlisted: shorts("log-a"), Ended: dropped("log-a")}},
		"finished and replaced":             {"log-a/0", processed("log-a", Finished), Changes{Unlisted: shorts("log-a"), Back: shorts("log-a/0")}},
		"a finished named topic never ends": {"", processed("orders", Finished), Changes{}},
		"nor may it be replaced":            {"orders/0", processed("orders", Finished), Changes{Reshaped: shorts("orders")}},
	} {
		assert.Equal(t, c.want, listing(t, c.listed).Changes([]Known{c.known}), name)
	}
}

func TestAPartitionBeginsOnceAllItsAncestorsAreFinished(t *testing.T) {
	const family = "a b<a c<a d<b,c"
	for name, c := range map[string]struct {
		listed       string
		known        []Known
		new, blocked string
	}{
		"at first":                       {family, nil, "a", "b c d"},
		"the root is being read":         {family, []Known{processed("a", Open)}, "", "b c d"},
		"the root is not processed":      {family, []Known{at("a", Finished)}, "", "b c d"},
		"the root is finished":           {family, []Known{processed("a", Finished)}, "b c", "d"},
		"one parent of two is finished":  {family, []Known{processed("a", Finished), processed("b", Finished), at("c", Open)}, "", "d"},
		"both are":                       {family, []Known{processed("a", Finished), processed("b", Finished), processed("c", Finished)}, "d", ""},
		"empty parents pass the wait on": {family, []Known{at("a", Open), processed("b", Finished), processed("c", Finished)}, "", "d"},
		"a parent was pruned long ago":   {"b<a", nil, "b", ""},
		"a pruned parent has a gap":      {"b<a", []Known{at("a", Deleted)}, "", "b"},
		"a listing with a circle":        {"a<b b<a c<a", []Known{processed("a", Finished), processed("b", Finished)}, "c", ""},
	} {
		changes := listing(t, c.listed).Changes(c.known)
		assert.Equal(t, shorts(c.new), changes.New, name)
		assert.Equal(t, shorts(c.blocked), changes.Blocked, name)
	}
}

func TestAListingThatFailedInPartShowsNothingToBeGone(t *testing.T) {
	known := []Known{
		at("log-declined", Unread), processed("log-finished", Finished), processed("log-deleted", Deleted),
		processed("log-back", Deleted), endsFirst(processed("log-again", Deleted)),
	}
	got := listing(t, "log-again log-back log-new log-child<log-new").Additions(known)
	assert.Equal(t, Changes{New: shorts("log-new"), Blocked: shorts("log-child"), Back: shorts("log-back")}, got)
}

func TestPartitionsEndWithoutANewListing(t *testing.T) {
	known := []Known{processed("log-a", Deleted), at("log-b", Deleted), processed("log-c", Finished)}
	assert.Equal(t, Changes{Ended: dropped("log-a")}, listing(t, "log-a log-b log-c log-d").Ends(known))
}

func TestAStartFindsTheSavedPartitionsThatAreGone(t *testing.T) {
	l := listing(t, "log-a/0 log-b<log-a/0 orders/0")
	saved := shorts("log-a log-c orders/0 orders/1 refunds/0 refunds/1 other")
	want := Changes{New: shorts("log-a/0 orders/0"), Blocked: shorts("log-b"), Gone: shorts("log-c orders/1 refunds/1")}
	assert.Equal(t, want, l.Start(saved))
	assert.Equal(t, shorts("log-c"), l.Doubted(saved))
	assert.Equal(t, shorts("orders/0"), New(shop(t), Roots(shorts("orders/0"))).Start(nil).New)
}

func TestWhatASavedSetLacksIsNewerThanItUnlessItWasForFewerTopics(t *testing.T) {
	for name, c := range map[string]struct {
		saved     string
		whole     bool
		partition string
		want      bool
	}{
		"the topic has grown":           {"orders/0", false, "orders/1", true},
		"the pattern has a new topic":   {"orders/0", false, "log-a", true},
		"a name was added":              {"log-a", false, "orders/0", false},
		"the names are the same":        {"log-a", true, "orders/0", true},
		"an empty Set tells of nothing": {"", true, "log-a", false},
	} {
		assert.Equal(t, c.want, NewSaved(shop(t), shorts(c.saved), c.whole).Predates(short(c.partition)), name)
	}
}
