package produce

import (
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/reader"
)

type sized struct {
	pulsar.Message
	payload []byte
}

func (m sized) Payload() []byte             { return m.payload }
func (sized) ID() pulsar.MessageID          { return pulsar.NewMessageID(1, 2, 0, 0) }
func (sized) Topic() string                 { return "t" }
func (sized) Key() string                   { return "" }
func (sized) OrderingKey() string           { return "" }
func (sized) IsNullValue() bool             { return false }
func (sized) EventTime() time.Time          { return time.UnixMilli(1) }
func (sized) Properties() map[string]string { return map[string]string{SourceID: "older"} }

func TestStandInsAreExactlyAsLongAsTheSlotsAroundEachStepOfAVarint(t *testing.T) {
	const sequence = 1<<62 | 5
	for _, step := range []int{128, 1 << 14} {
		for size := step - 128; size < step+4; size++ {
			for count := 1; count <= 3; count++ {
				messages := make([]Message, count)
				for i := range messages {
					messages[i].Message = reader.Message{Message: sized{payload: make([]byte, size*(1-min(i, 1)))}}
					messages[i].measure()
				}
				b := newBody(messages, sequence, nil)
				numbered := wire.Opt[uint64]{Value: sequence, Set: true}
				standIns := wire.Slot{Properties: wire.Properties(b.first.Properties), SequenceID: numbered}.Append(nil, b.first.Payload)
				rest := b.slots
				for i, m := range messages {
					if i > 0 {
						standIns = wire.Slot{SequenceID: numbered}.Append(standIns, b.other.Payload)
					}
					var slot wire.Slot
					payload, after, err := slot.Decode(rest)
					require.NoError(t, err)
					require.Len(t, payload, len(m.Payload()))
					require.Equal(t, []wire.Property{{Key: []byte(SourceTopic), Value: []byte("t")}, {Key: []byte(SourceID), Value: []byte("1:2:0:0")}}, slot.Properties)
					rest = after
				}
				require.Len(t, standIns, len(b.slots))
			}
		}
	}
}
