// Package render turns messages into the text that the read command prints.
package render

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/typed"
	"github.com/pulsarseek/pulsarseek/position"
)

// A Message is a message to print.
type Message struct {
	pulsar.Message
	Position position.Position
	// Decoded is the payload as compact JSON, or nil if it was not decoded.
	Decoded []byte
	// Plain is set too if the payload is text, which reads better without JSON's quotes.
	Plain []byte
}

// Text is the decoded payload if there is one, and otherwise the payload.
func (m Message) Text() []byte {
	switch {
	case m.Plain != nil:
		return m.Plain
	case m.Decoded != nil:
		return m.Decoded
	}
	return m.Payload()
}

// A Format appends one message and a newline to out. After an error out is unchanged.
// It is for one goroutine.
type Format func(out []byte, m Message) ([]byte, error)

// New returns the format "raw" or "json", or that of a Go template. Raw prints
// null in place of a null payload.
func New(format, null string, terminal bool) (Format, error) {
	switch {
	case strings.Contains(format, "{{"):
		return newTemplate(format, terminal)
	case strings.EqualFold(format, "json"), strings.EqualFold(format, "jsonl"):
		return new(jsonLines).append, nil
	case !strings.EqualFold(format, "raw") && !strings.EqualFold(format, "text"):
		return nil, fmt.Errorf("%s is not a format: use raw, json or a template such as '{{.ID}} {{.Payload}}'", typed.Quote(format))
	}
	return func(out []byte, m Message) ([]byte, error) {
		switch {
		case m.IsNullValue():
			out = append(out, null...)
		case terminal:
			out = appendEscaped(out, m.Text(), "\t")
		default:
			out = append(out, m.Text()...)
		}
		return append(out, '\n'), nil
	}, nil
}

// fields are what a template sees.
type fields struct {
	ID, Topic, Key, Producer, Payload string
	Partition                         int32
	PublishTime, EventTime            Time
	Properties                        map[string]string
	Null                              bool
	Value                             any // the decoded payload, of whatever shape its schema has
}

// Time is a time that prints as RFC 3339 in UTC, and as nothing or null if it is zero.
type Time struct{ time.Time }

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// TimeOf treats the start of 1970, which is how Pulsar says "none", as zero.
func TimeOf(t time.Time) Time {
	if t.IsZero() || t.UnixMilli() == 0 {
		return Time{}
	}
	return Time{t.UTC()}
}

func (t Time) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(timeLayout)
}

// MarshalJSON writes String, or null.
func (t Time) MarshalJSON() ([]byte, error) { return t.appendJSON(nil), nil }

func (t Time) appendJSON(out []byte) []byte {
	if t.IsZero() {
		return append(out, "null"...)
	}
	return append(t.AppendFormat(append(out, '"'), timeLayout), '"')
}

var functions = template.FuncMap{
	"base64": toBase64,
	"hex":    func(text string) string { return hex.EncodeToString([]byte(text)) },
	"json": func(value any) (string, error) {
		var encoded bytes.Buffer
		err := newEncoder(&encoded).Encode(value)
		return string(AppendSafeJSON(nil, bytes.TrimSpace(encoded.Bytes()))), err
	},
}

func newTemplate(text string, terminal bool) (Format, error) {
	t, err := template.New("format").Funcs(functions).Option("missingkey=zero").Parse(unescape(text))
	if err != nil {
		return nil, err
	}
	var line bytes.Buffer
	// Find a mistyped field now, also if no message comes. Other errors may depend on the message.
	if err := t.Execute(&line, fields{}); err != nil && strings.Contains(err.Error(), "can't evaluate field") {
		return nil, fmt.Errorf("%w; the fields are ID, Topic, Partition, Key, PublishTime, EventTime, Producer, Properties, Payload, Null and Value", err)
	}
	return func(out []byte, m Message) ([]byte, error) {
		f := fields{
			ID: m.Position.String(), Key: m.Key(), Producer: m.ProducerName(), Payload: string(m.Payload()),
			PublishTime: TimeOf(m.PublishTime()), EventTime: TimeOf(m.EventTime()), Properties: m.Properties(), Null: m.IsNullValue(),
		}
		name := layout.Of(m.Topic())
		f.Topic, f.Partition = name.Topic().String(), name.Index()
		if m.Decoded != nil {
			decoder := json.NewDecoder(bytes.NewReader(m.Decoded))
			decoder.UseNumber()
			if err := decoder.Decode(&f.Value); err != nil {
				return out, err
			}
		}
		line.Reset()
		if err := t.Execute(&line, f); err != nil {
			return out, explain(err, f)
		}
		if terminal {
			return append(appendEscaped(out, line.Bytes(), "\t\n"), '\n'), nil
		}
		return append(append(out, line.Bytes()...), '\n'), nil
	}, nil
}

var valueField = regexp.MustCompile(`\{\{(?:[^}]*[\s(|$])?\.Value\b`)

// UsesValue reports whether format is a template that needs decoded payloads.
func UsesValue(format string) bool { return valueField.MatchString(format) }

// explain says why a template met nil.
func explain(err error, f fields) error {
	const remedy = "guard its fields, as in {{with .Value}}{{.total}}{{end}}"
	switch {
	case !strings.Contains(err.Error(), " nil"):
		return err
	case f.Null:
		return errors.New("its payload is null, so --format has no .Value: " + remedy)
	case f.Value == nil:
		return errors.New("it was not decoded by a schema, so --format has no .Value: use .Payload, or " + remedy)
	}
	return fmt.Errorf("%w; a value is null or missing: %s", err, remedy)
}

// unescape turns \t and \n outside a template's actions into what a shell would
// not. A newline at the end is dropped, because every message gets one.
func unescape(text string) string {
	replacer := strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\\`, `\`)
	var out strings.Builder
	for text != "" {
		literal, rest, opened := strings.Cut(text, "{{")
		out.WriteString(replacer.Replace(literal))
		action, rest, closed := strings.Cut(rest, "}}")
		if opened {
			out.WriteString("{{" + action)
		}
		if closed {
			out.WriteString("}}")
		}
		text = rest
	}
	return strings.TrimSuffix(out.String(), "\n")
}
