package render

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/pulsarseek/pulsarseek/internal/layout"
)

// jsonLines writes the json format. The bytes are those of encoding/json without HTML
// escaping, passed through AppendSafeJSON, at several times its speed.
type jsonLines struct {
	// What the last message had, and how that was written. The next mostly has the same.
	partition string
	place     []byte
	published int64
	stamp     []byte

	// These are scratch space.
	text  []byte
	names []string
}

func (j *jsonLines) append(out []byte, m Message) ([]byte, error) {
	out, _ = m.Position.AppendText(append(out, `{"id":"`...))
	if partition := m.Topic(); partition != j.partition || j.place == nil {
		name := layout.Of(partition)
		topic, index := name.Topic().String(), name.Index()
		j.partition, j.place = partition, j.appendString(append(j.place[:0], `","topic":`...), topic)
		j.place = strconv.AppendInt(append(j.place, `,"partition":`...), int64(index), 10)
	}
	j.text = append(j.text[:0], m.Key()...)
	out = appendExact(append(out, j.place...), "key", j.text)
	if published := m.PublishTime(); published.UnixMilli() != j.published || j.stamp == nil {
		j.published, j.stamp = published.UnixMilli(), TimeOf(published).appendJSON(j.stamp[:0])
	}
	out = append(append(out, `,"publishTime":`...), j.stamp...)
	out = TimeOf(m.EventTime()).appendJSON(append(out, `,"eventTime":`...))
	out = j.appendString(append(out, `,"producer":`...), m.ProducerName())
	out = j.appendProperties(out, m.Properties())
	if m.IsNullValue() {
		out = append(out, `,"payload":null`...)
	} else {
		out = appendExact(out, "payload", m.Payload())
	}
	if len(m.Decoded) > 0 {
		out = AppendSafeJSON(append(out, `,"value":`...), m.Decoded)
	}
	return append(out, "}\n"...), nil
}

// appendProperties puts all names and values in base64 if any of them is not UTF-8.
func (j *jsonLines) appendProperties(out []byte, properties map[string]string) []byte {
	encoding := ""
	j.names = j.names[:0]
	for name, value := range properties {
		if j.names = append(j.names, name); !utf8.ValidString(name) || !utf8.ValidString(value) {
			encoding = `,"propertiesEncoding":"base64"`
		}
	}
	if encoding != "" {
		encoded := make(map[string]string, len(properties))
		for i, name := range j.names {
			j.names[i] = toBase64(name)
			encoded[j.names[i]] = toBase64(properties[name])
		}
		properties = encoded
	}
	slices.Sort(j.names)
	out = append(out, `,"properties":{`...)
	for i, name := range j.names {
		if i > 0 {
			out = append(out, ',')
		}
		out = j.appendString(append(j.appendString(out, name), ':'), properties[name])
	}
	return append(append(out, '}'), encoding...)
}

func (j *jsonLines) appendString(out []byte, text string) []byte {
	j.text = append(j.text[:0], text...)
	return appendQuoted(out, j.text)
}

// appendExact appends a field whose bytes survive JSON: as text if they are UTF-8, and otherwise in base64.
func appendExact(out []byte, name string, data []byte) []byte {
	out = append(append(append(out, `,"`...), name...), `":`...)
	if utf8.Valid(data) {
		return appendQuoted(out, data)
	}
	out = base64.StdEncoding.AppendEncode(append(out, '"'), data)
	return append(append(append(out, `","`...), name...), `Encoding":"base64"`...)
}

var shortEscapes = [utf8.RuneSelf]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendQuoted(out, text []byte) []byte {
	out = append(out, '"')
	for {
		plain := plainPrefix(text)
		if out, text = append(out, text[:plain]...), text[plain:]; len(text) == 0 {
			return append(out, '"')
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r < utf8.RuneSelf && shortEscapes[r] != 0:
			out = append(out, '\\', shortEscapes[r])
		case steers(r) || r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
}

// plainPrefix counts the leading bytes that are printable ASCII and need no escape.
func plainPrefix(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// Each term sets a high bit if some byte is: above ~, below a space, a quote, a backslash.
		w := binary.LittleEndian.Uint64(text[n:])
		if (w|(w+ones)|(w-' '*ones)|((w^'"'*ones)-ones)|((w^'\\'*ones)-ones))&highs != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] <= '~' && shortEscapes[text[n]] == 0 {
		n++
	}
	return n
}

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

func toBase64(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }
