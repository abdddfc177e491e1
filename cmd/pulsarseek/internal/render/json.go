package render

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"

	"github.com/pulsarseek/pulsarseek/internal/mark"
)

// line is one message in the json format. An encoding is "base64", or left out for text.
type line struct {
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
}

const encodingBase64 = "base64"

func newJSON() Format {
	var encoded bytes.Buffer
	encoder := newEncoder(&encoded)
	return func(out []byte, m Message) ([]byte, error) {
		l := line{
			ID: m.Position.String(), PublishTime: TimeOf(m.PublishTime()), EventTime: TimeOf(m.EventTime()),
			Producer: m.ProducerName(), Value: m.Decoded,
		}
		l.Topic, l.Partition, _ = mark.SplitPartition(m.Topic())
		l.Key, l.KeyEncoding = exact(m.Key())
		l.Properties, l.PropertiesEncoding = exactMap(m.Properties())
		if !m.IsNullValue() {
			l.Payload = new(string)
			*l.Payload, l.PayloadEncoding = exact(string(m.Payload()))
		}
		encoded.Reset()
		if err := encoder.Encode(&l); err != nil {
			return out, err
		}
		return AppendSafeJSON(out, encoded.Bytes()), nil
	}
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// exact returns bytes in a form that survives JSON.
func exact(data string) (text, encoding string) {
	if utf8.ValidString(data) {
		return data, ""
	}
	return toBase64(data), encodingBase64
}

func exactMap(properties map[string]string) (_ map[string]string, encoding string) {
	for name, value := range properties {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			encoding = encodingBase64
		}
	}
	if encoding == "" && properties != nil {
		return properties, ""
	}
	encoded := map[string]string{}
	for name, value := range properties {
		encoded[toBase64(name)] = toBase64(value)
	}
	return encoded, encoding
}

func toBase64(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }
