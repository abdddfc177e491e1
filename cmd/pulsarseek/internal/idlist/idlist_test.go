package idlist

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/position"
)

func TestAListMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "12:34:2:5\n12:35:2:-1\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	require.NoError(t, err)
	for _, saved := range []string{
		clean, utf16, "\ufeff" + clean, "\n 12:34:2:5\u00a0\n\n\t12:35:2",
		"Message ID\n\"12:34:2:5\",,\n,,\n'12:35:2'\n",
		"# the alert, caf\xe9\n12:34:2:5 # first\n12:35:2\n",
		"ID,Message ID,note\r\n1,12:34:2:5,\"two\r\nlines\"\r\n,,\r\n2,12:35:2,ok\r\n",
		"id,key\n\"(12,34,2,5)\",a\n12:35:2,b",
		"(12,34,2,5)\n[12, 35, 2]", "CAwQIhgCIAU=\nMessage ID: 12:35:2",
		`{"id":"12:34:2:5","payload":"a # b"}` + "\n" + `{"ledgerId":12,"entryId":35,"partitionIndex":2}`,
		"{\n  \"id\": \"12:34:2:5\",\n  \"properties\": {\n  }\n}\n12:35:2\n",
	} {
		items, err := Parse(iotest.OneByteReader(strings.NewReader(saved)))
		require.NoError(t, err, saved)
		var got string
		for _, item := range items {
			got += item.ID.String() + "\n"
		}
		assert.Equal(t, clean, got, saved)
	}
}

func TestWhatIsNoListIsRefusedWithItsLine(t *testing.T) {
	for saved, want := range map[string]string{
		"12:34\n\noops\n":                          `line 3: .*"oops"`,
		"12:34:2:5 14:00":                          "line 1: .*one ID on each line",
		"12:34:2:5\t14:00:05":                      "line 1: .*one ID on each line",
		"12:34:2:5,customer-7":                     "line 1: .*a column headed id",
		"id,key\n,customer-7":                      "line 2: .*nothing in the column",
		"id,key\n12:34,\"a\n12:35,b":               "line 2; .*quote",
		"id\n12:34:2:5,12:35:2":                    "line 2: .*more cells",
		"key,id\na,14:00,12:34":                    "line 2: .*more cells",
		"12:34\n# more\r12:35\r":                   "line 2: .*carriage return",
		"id;key\n12:34;a":                          "line 1: .*CSV with commas",
		"id\tkey\n12:34\ta":                        "line 1: .*CSV with commas",
		"12:34:2:5, 12:35:2":                       "line 1: .*one ID on each line",
		"# ids\r12:34\r":                           "carriage return",
		"{\n\"id\": \"12:34\"\n}\noops":            "line 4: ",
		"1\x002\x00:\x003\x00":                     "line 1: .*save it as UTF-8",
		"12:34\n" + `{"id":"12:35:0:0","topic":"p`: "line 2: .*cut short",
		`{"total":3}`:                              `line 1: .*no "id"`,
		"-1:-1":                                    "placeholder",
	} {
		_, err := Parse(strings.NewReader(saved))
		if assert.Error(t, err, saved) {
			assert.Regexp(t, want, err.Error())
		}
	}
}

func TestSearchFindsExactlyWhatIsListedAndMeetsLittleElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var log []position.Position
		size := rapid.Int32Range(1, 3).Draw(t, "batch")
		for _, ledger := range []int64{2, 4} {
			for entry := range int64(500) {
				for slot := range size {
					log = append(log, newID(ledger, entry, 1, slot, size))
				}
			}
		}
		items := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Item {
			entry := rapid.SampledFrom([]int64{0, 1, 2, 40, 300, 499, 500}).Draw(t, "entry")
			partition, slot := rapid.Int32Range(-1, 2).Draw(t, "partition"), rapid.Int32Range(-1, 3).Draw(t, "slot")
			return Item{ID: newID(rapid.Int64Range(1, 5).Draw(t, "ledger"), entry, partition, slot, 0)}
		}), 0, 12).Draw(t, "items")

		var want, got []position.Position
		found := map[int]bool{}
		for _, id := range log {
			listed := false
			for i, item := range items {
				if item.ID.PartitionIndex() < 2 && sameEntry(item.ID, id) && (item.ID.BatchIndex() < 0 || item.ID.BatchIndex() == id.BatchIndex()) {
					listed, found[i] = true, true
				}
			}
			if listed {
				want = append(want, id)
			}
		}

		met, next := 0, 0
		for search := NewSearch(items, layout.Of("persistent://a/b/c-partition-1"), log[len(log)-1]); !search.Over(); next, met = next+1, met+1 {
			if to, far := search.Jump(); far {
				for next = 0; log[next].Compare(to) < 0; {
					next++
				}
			}
			if search.Meet(log[next], 1) != nil {
				got = append(got, log[next])
			}
		}
		require.Equal(t, want, got)
		require.LessOrEqual(t, met, len(items)*(nearEntries+1)*int(size))
		for i, item := range items {
			require.Equal(t, found[i], item.Found, fmt.Sprint(item))
		}
	})
}

func newID(ledger, entry int64, partition, slot, size int32) position.Position {
	return position.Of(sizedID{pulsar.NewMessageID(ledger, entry, slot, partition), size})
}

type sizedID struct {
	pulsar.MessageID
	size int32
}

func (id sizedID) BatchSize() int32 { return id.size }
