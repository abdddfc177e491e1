package render

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	_ "github.com/pulsarseek/pulsarseek/internal/testing/seeded"
	"github.com/pulsarseek/pulsarseek/position"
)

type drawn struct {
	pulsar.Message
	topic, key, producer string
	payload              []byte
	properties           map[string]string
	published, event     int64
}

func (m drawn) Topic() string                 { return m.topic }
func (m drawn) Key() string                   { return m.key }
func (m drawn) ProducerName() string          { return m.producer }
func (m drawn) Payload() []byte               { return m.payload }
func (m drawn) Properties() map[string]string { return m.properties }
func (m drawn) IsNullValue() bool             { return m.payload == nil }
func (m drawn) PublishTime() time.Time        { return time.UnixMilli(m.published) }
func (m drawn) EventTime() time.Time          { return time.UnixMilli(m.event) }

// byEncodingJSON defines the format.
func byEncodingJSON(t require.TestingT, m Message) string {
	exact := func(data string, valid bool) (text, encoding string) {
		if valid {
			return data, ""
		}
		return toBase64(data), "base64"
	}
	line := struct {
		ID                 string            `json:"id"`
		Topic              string            `json:"topic"`
		Partition          int32             `json:"partition"`
		Key                string            `json:"key"`
		KeyEncoding        string            `json:"keyEncoding,omitempty"`
		PublishTime        Time              `json:"publishTime"`
		EventTime          Time              `json:"eventTime"`
		Producer           string            `json:"producer"`
		Properties         map[string]string `json:"properties"`
		PropertiesEncoding string            `json:"propertiesEncoding,omitempty"`
		Payload            *string           `json:"payload"`
		PayloadEncoding    string            `json:"payloadEncoding,omitempty"`
		Value              json.RawMessage   `json:"value,omitempty"`
	}{
		ID: m.Position.String(), PublishTime: TimeOf(m.PublishTime()), EventTime: TimeOf(m.EventTime()),
		Producer: m.ProducerName(), Properties: map[string]string{}, Value: m.Decoded,
	}
	name := layout.Of(m.Topic())
	line.Topic, line.Partition = name.Topic().String(), name.Index()
	line.Key, line.KeyEncoding = exact(m.Key(), utf8.ValidString(m.Key()))
	valid := true
	for name, value := range m.Properties() {
		valid = valid && utf8.ValidString(name) && utf8.ValidString(value)
	}
	for name, value := range m.Properties() {
		name, _ = exact(name, valid)
		line.Properties[name], line.PropertiesEncoding = exact(value, valid)
	}
	if !m.IsNullValue() {
		line.Payload = new(string)
		*line.Payload, line.PayloadEncoding = exact(string(m.Payload()), utf8.Valid(m.Payload()))
	}
	var encoded bytes.Buffer
	require.NoError(t, newEncoder(&encoded).Encode(line))
	return string(AppendSafeJSON(nil, encoded.Bytes()))
}

func TestJSONFormatIsByteForByteThatOfEncodingJSON(t *testing.T) {
	format, err := New("json", "", false)
	require.NoError(t, err)
	check := func(t require.TestingT, m Message) {
		got, err := format(nil, m)
		require.NoError(t, err)
		require.Equal(t, byEncodingJSON(t, m), string(got))
	}
	for b := range 256 { // in each place of a word that is scanned at once
		for at := range 17 {
			text := []byte("seventeen letters")
			text[at] = byte(b)
			check(t, Message{Message: drawn{payload: text, producer: string(text)}})
		}
	}
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[ -~]{0,40}`),
		rapid.StringOf(rapid.RuneFrom([]rune("a<&\"\\\b\f\x00\x7f\u0085\u2028\u2029\u202e\ufffd😀"))),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) }))
	moment := rapid.SampledFrom([]int64{0, 1, 1772632800123, 1772632800124, -5, 1 << 50})
	rapid.Check(t, func(t *rapid.T) {
		m := drawn{
			topic: rapid.SampledFrom([]string{"a", "a-partition-3", "é\"-partition-12"}).Draw(t, "topic"),
			key:   text.Draw(t, "key"), producer: text.Draw(t, "producer"), properties: rapid.MapOfN(text, text, 0, 4).Draw(t, "properties"),
			published: moment.Draw(t, "published"), event: moment.Draw(t, "event"),
		}
		if rapid.Bool().Draw(t, "has a payload") {
			m.payload = append([]byte{}, text.Draw(t, "payload")...)
		}
		check(t, Message{
			Message: m, Position: position.Of(pulsar.NewMessageID(12, 345, 7, 2)),
			Decoded: rapid.SampledFrom([][]byte{nil, []byte("{\"a\":\"<\u2028\x7f\xff\"}")}).Draw(t, "decoded"),
		})
	})
}
