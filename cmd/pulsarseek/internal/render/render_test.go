package render

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
)

// stub has the same bytes in every field that a producer controls.
type stub struct {
	pulsar.Message
	data string
}

func (m stub) Topic() string                 { return "persistent://public/default/orders-partition-2" }
func (m stub) Key() string                   { return m.data }
func (m stub) ProducerName() string          { return m.data }
func (m stub) Payload() []byte               { return []byte(m.data) }
func (m stub) Properties() map[string]string { return map[string]string{m.data: m.data} }
func (m stub) IsNullValue() bool             { return false }
func (m stub) PublishTime() time.Time        { return time.UnixMilli(1772632800000) }
func (m stub) EventTime() time.Time          { return time.UnixMilli(0) }

func show(t *testing.T, format string, terminal bool, data string) string {
	f, err := New(format, "", terminal)
	require.NoError(t, err)
	out, err := f(nil, Message{Message: stub{data: data}})
	require.NoError(t, err)
	return string(out)
}

const hostile = "é\x1b]0;title\a\r\n\t\x7f\u009b\u202e\xff"

func TestTerminalShowsControlCharactersEscaped(t *testing.T) {
	require.Equal(t, `é\x1b]0;title\x07\r\n`+"\t"+`\x7f\u009b\u202e\xff`+"\n", show(t, "raw", true, hostile))
	require.Equal(t, hostile+"\n", show(t, "raw", false, hostile))
	require.Equal(t, hostile+"\n", show(t, "{{.Key}}", false, hostile))
}

func TestTemplateEscapesCountOnlyOutsideActions(t *testing.T) {
	require.Equal(t, "2\t2026-03-04T14:00:00.000Z\t\t\"a\\tb\" x\ny\n",
		show(t, `{{.Partition}}\t{{.PublishTime}}\t{{.EventTime}}\t{{json .Key}} {{"x\ny"}}\n`, false, "a\tb"))
}

func FuzzBytesSurviveJSONAndNeverSteerATerminal(f *testing.F) {
	for _, seed := range []string{"", "text", hostile, "\x00\u2028\u0085\ufffd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		for _, format := range []string{"raw", "json", "{{.Key}}{{.Producer}}{{.Properties}}{{.Payload}}"} {
			out := show(t, format, true, data)
			require.True(t, utf8.ValidString(out))
			require.False(t, strings.ContainsFunc(out, func(r rune) bool { return steers(r) && r != '\n' && r != '\t' }), "%q", out)
		}

		var got struct {
			Key, KeyEncoding, Payload, PayloadEncoding, PropertiesEncoding string
			Properties                                                     map[string]string
		}
		out := show(t, "json", false, data)
		require.Equal(t, 1, strings.Count(out, "\n"))
		require.NoError(t, json.Unmarshal([]byte(out), &got))
		encoded := func(encoding string) string {
			if encoding == "base64" {
				return base64.StdEncoding.EncodeToString([]byte(data))
			}
			return data
		}
		require.Equal(t, encoded(got.KeyEncoding), got.Key)
		require.Equal(t, encoded(got.PayloadEncoding), got.Payload)
		require.Equal(t, map[string]string{encoded(got.PropertiesEncoding): encoded(got.PropertiesEncoding)}, got.Properties)
	})
}
