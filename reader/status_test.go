package reader_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/reader"
)

func TestStatusAsJSONShowsAnOutageAndLeavesUnknownLagNull(t *testing.T) {
	text, err := json.Marshal(reader.PartitionStatus{
		Partition: "orders", Path: reader.PathDirect, Err: errors.New("down"),
		Unfinished: 1, Oldest: &reader.Unfinished{Key: "k", Age: 1500 * time.Millisecond},
	})
	require.NoError(t, err)
	require.JSONEq(t, `{
		"partition": "orders", "path": "direct", "start": "", "lastDelivered": "", "head": "", "watermark": "",
		"lag": {"seconds": null, "entries": null, "messages": null},
		"unfinished": 1, "oldest": {"position": "", "key": "k", "ageSeconds": 1.5},
		"unknownGaps": 0, "lostGaps": 0, "error": "down"
	}`, string(text))
}

type handMade struct{ pulsar.Message }

func (handMade) ID() pulsar.MessageID { return pulsar.NewMessageID(5, 3, 1, 2) }

func TestAMessageMadeByHandHasThePositionOfItsID(t *testing.T) {
	m := reader.Message{Message: handMade{}}
	require.Equal(t, "5:3:2:1", m.Position().String())
	require.Equal(t, "5:3:2:1", m.ID().String())
	require.True(t, reader.Message{}.Position().IsZero())
	require.Nil(t, reader.Message{}.ID())
}
