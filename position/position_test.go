package position_test

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

func parse(t testing.TB, text string) position.Position {
	t.Helper()
	p, err := position.Parse(text)
	require.NoError(t, err)
	return p
}

// chunkedID shows its first chunk only in Serialize, as the client's own type does.
type chunkedID struct {
	pulsar.MessageID
	serialized []byte
}

func (id chunkedID) Serialize() []byte { return id.serialized }

func TestOfFindsTheFirstChunk(t *testing.T) {
	serialized, err := base64.StdEncoding.DecodeString("CAMQBToECAMQAg==")
	require.NoError(t, err)
	p := position.Of(chunkedID{pulsar.NewMessageID(3, 5, -1, 1), serialized})
	assert.Equal(t, "3:2:1:-1;3:5:1:-1", p.String())
	assert.Zero(t, p.Compare(parse(t, "3:5")), "a chunked message stands at its last chunk")
	assert.Equal(t, "3:5:1", p.MessageID().String())
}

func TestOfKeepsTheBatchSize(t *testing.T) {
	id := position.Position(mark.NewID(3, 5, 0, 1).WithSlot(9, 10)).MessageID()
	require.EqualValues(t, 10, id.BatchSize())
	assert.True(t, mark.ID(position.Of(id)).EndsEntry())
	assert.Equal(t, id, position.Of(id).MessageID())
}

func TestOfDoesNotAllocateForABatchMember(t *testing.T) {
	id := pulsar.NewMessageID(3, 5, 2, 0)
	var p position.Position
	assert.Zero(t, testing.AllocsPerRun(100, func() { p = position.Of(id) }))
	assert.Equal(t, "3:5:0:2", p.String())
}

func TestPlaceholdersAreTheZeroPosition(t *testing.T) {
	for _, id := range []pulsar.MessageID{
		nil, pulsar.EarliestMessageID(), pulsar.LatestMessageID(), pulsar.NewMessageID(-1, -1, 0, 0),
		pulsar.NewMessageID(-1, 4, 0, 0), pulsar.NewMessageID(4, -2, 0, 0), pulsar.NewMessageID(4, math.MaxInt64, 0, 0),
	} {
		assert.Equal(t, position.Position{}, position.Of(id), "%v", id)
	}
	var zero position.Position
	assert.True(t, zero.IsZero())
	assert.Nil(t, zero.MessageID())
	assert.Empty(t, zero.String())
	assert.False(t, position.Of(pulsar.NewMessageID(0, 0, 0, 0)).IsZero(), "entry 0 of ledger 0 is a message")
}

func TestCompareFollowsTheLog(t *testing.T) {
	ascending := []position.Position{{}}
	for _, text := range []string{"0:-1", "0:0", "0:0:0:1", "0:0:0:10", "0:1:7", "0:9", "0:10", "2:-1", "2:0:0:0", "10:0"} {
		ascending = append(ascending, parse(t, text))
	}
	for i, p := range ascending {
		assert.Zero(t, p.Compare(p))
		for _, q := range ascending[i+1:] {
			assert.Equal(t, -1, p.Compare(q), "%v, %v", p, q)
			assert.Equal(t, 1, q.Compare(p), "%v, %v", q, p)
		}
	}
}

func TestSpellingsOfOneUnbatchedMessageAgree(t *testing.T) {
	for _, text := range []string{"3:0", "3:0:-1", "3:0:0:0", "(3,0,-1,-1)", "Message ID: 3:0", "CAMQAA=="} {
		assert.Zero(t, parse(t, text).Compare(position.Of(pulsar.NewMessageID(3, 0, 0, 0))), text)
	}
}

// The Python and REST forms were printed by pulsar-client 3.13.0 and Pulsar 4.2.4.
var spellings = map[string]string{
	"12:34":                      "12:34:-1:-1",
	"12:34:2":                    "12:34:2:-1",
	"12:34:-1":                   "12:34:-1:-1",
	"12:34:2:5":                  "12:34:2:5",
	"12:-1":                      "12:-1:-1:-1",
	"12:-1:0:0":                  "12:-1:0:-1",
	"0:0":                        "0:0:-1:-1",
	"14:00":                      "14:0:-1:-1",
	"(3,1,-1,0)":                 "3:1:-1:0",
	"( 3, 1, −1, 0 )":            "3:1:-1:0",
	"[3:1:2]":                    "3:1:2:-1",
	"3,1":                        "3:1:-1:-1",
	"\ufeff 12 : 34\u00a0\r\n":   "12:34:-1:-1",
	`"12:34:2:5"`:                "12:34:2:5",
	"ID:12:34":                   "12:34:-1:-1",
	"id: (3,1,-1,0)":             "3:1:-1:0",
	"messageId=12:34:2":          "12:34:2:-1",
	"Message ID: 12:34":          "12:34:-1:-1",
	"Batch Message ID: 12:34:5":  "12:34:-1:5",
	"12:30:2;12:34:2":            "12:30:2:-1;12:34:2:-1",
	"11:99:2:-1 ; 12:0:2:-1":     "11:99:2:-1;12:0:2:-1",
	"(3,2,-1,-1);(3,5,-1,-1)":    "3:2:-1:-1;3:5:-1:-1",
	"CAMQAA==":                   "3:0:-1:-1",
	"CAMQAA":                     "3:0:-1:-1",
	"b'CMgNEAAgADAB'":            "1736:0:-1:0",
	"id:CAwQIhgCIAU=":            "12:34:2:5",
	"CAMQBToECAMQAg==":           "3:2:-1:-1;3:5:-1:-1",
	"CAwQIhgAIP///////////wEwAA": "12:34:0:-1",
	"CAwQIhgAIP___________wEwAA": "12:34:0:-1",
	`{"ledgerId":1736,"entryId":0,"partitionIndex":-1,"batchIndex":0,"batchSize":0,"outstandingAcksInSameBatch":0}`: "1736:0:-1:0",
	"{\n  \"ledgerId\" : 7,\n  \"entryId\" : 8,\n  \"partitionIndex\" : 2\n}":                                       "7:8:2:-1",
}

func TestParseReadsWhatClientsPrint(t *testing.T) {
	for text, want := range spellings {
		assert.Equal(t, want, parse(t, text).String(), "%q", text)
	}
}

func TestParseReadsTheGoClientsOwnForms(t *testing.T) {
	for _, id := range []pulsar.MessageID{pulsar.NewMessageID(1<<40, 300, 7, 3), pulsar.NewMessageID(5, 0, -1, -1)} {
		assert.Equal(t, position.Of(id), parse(t, id.String()))
		assert.Equal(t, position.Of(id), parse(t, base64.StdEncoding.EncodeToString(id.Serialize())))
	}
}

var mistakes = map[string]string{
	"":                                 "empty",
	"id:":                              "empty",
	"12":                               "not a message ID",
	"camqaa==":                         "letter case",
	"aGVsbG8gd29ybGQ=":                 "not a message ID",
	"CAM=":                             "not a message ID",
	"1:2:3:4:5":                        "two, three or four parts",
	"12:":                              `entry, "", is not a whole number`,
	"12:3x":                            `entry, "3x", is not a whole number`,
	"1:2,3:4":                          "not a whole number",
	"(1,2":                             "not a whole number",
	"1:2;":                             "two, three or four parts",
	"99999999999999999999:1":           "ledger is out of range",
	"1:2:3000000000":                   "partition is out of range",
	"1:2:0:2147483647":                 "batch index is out of range",
	"1:-2":                             "below -1",
	"1:2:0:-7":                         "below -1",
	"-1:-1:-1":                         "earliest or latest",
	"CP///////////wEQ////////////AQ==": "placeholder",
	"CP//////////fxD//////////38=":     "placeholder",
	"12:34;12:30":                      "first chunk",
	"1:2:0;1:3:1":                      "different partitions",
	`{"ledgerId":1}`:                   "entryId",
	`{"ledgerId":1,`:                   "JSON",
	"\x1b[2J:1":                        `\x1b`,
}

func TestParseNamesTheMistake(t *testing.T) {
	for text, want := range mistakes {
		p, err := position.Parse(text)
		assert.ErrorContains(t, err, want, "%q", text)
		assert.True(t, p.IsZero())
	}
}

func TestPositionsMarshalAsText(t *testing.T) {
	in := []position.Position{{}, parse(t, "1:2:3:4")}
	data, err := json.Marshal(in)
	require.NoError(t, err)
	assert.JSONEq(t, `["","1:2:3:4"]`, string(data))

	out := []position.Position{in[1], {}}
	require.NoError(t, json.Unmarshal(data, &out))
	assert.Equal(t, in, out)
	require.Error(t, out[1].UnmarshalText([]byte("x")))
	assert.Equal(t, in, out)
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{spellings, mistakes} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := position.Parse(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.False(t, p.IsZero())
		again := parse(t, p.String())
		require.Equal(t, p.String(), again.String())
		require.Zero(t, p.Compare(again))
		require.Zero(t, p.Compare(position.Of(p.MessageID())))
	})
}
