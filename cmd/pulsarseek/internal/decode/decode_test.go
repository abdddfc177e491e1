package decode

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/schemas"
)

type message struct {
	pulsar.Message
	payload string
}

func (m message) Payload() []byte   { return []byte(m.payload) }
func (m message) IsNullValue() bool { return false }
func (m message) Key() string       { return "" }

func record(fields string) *pulsar.SchemaInfo {
	return &pulsar.SchemaInfo{Type: pulsar.AVRO, Schema: `{"type":"record","name":"R","namespace":"Outer$","fields":[` + fields + `]}`}
}

var (
	order = record(`{"name":"id","type":"long"},{"name":"item","type":"string"}`)
	api   = pulsar.NewProtoNativeSchemaWithMessage(&apipb.Api{}, nil).GetSchemaInfo()
	pair  = &pulsar.SchemaInfo{Type: pulsar.KeyValue, Schema: strings.Repeat("\x00", 8), Properties: map[string]string{"value.schema.type": "INT8"}}
	older = &pulsar.SchemaInfo{Type: pulsar.PROTOBUF, Properties: map[string]string{"__PARSING_INFO__": `[
		{"number":7,"name":"delta","type":"SINT32","label":"LABEL_REPEATED"},{"number":9,"name":"inner","type":"MESSAGE","label":"LABEL_OPTIONAL"}]`}}
)

var cases = []struct {
	schema                      *pulsar.SchemaInfo
	payload, want, remark, fail string
}{
	{schema: order, payload: "\x02\x06tea", want: `{"id":1,"item":"tea"}`},
	{schema: order, payload: "\x02", fail: "ends before"},
	{schema: order, payload: "\x02\x06te", fail: "ends before"},
	{schema: order, payload: "", fail: "ends before"},
	{schema: order, payload: "\x02\x06tea!", fail: "goes on after"},
	{schema: order, payload: "\x02\x80\x80\x80\x02" + strings.Repeat("a", 2<<20), want: `{"id":1,"item":"` + strings.Repeat("a", 2<<20) + `"}`},
	{
		schema: record(`{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":6,"scale":2}},
			{"name":"scores","type":{"type":"array","items":"float"}}`),
		payload: "\x04\x07\xcf\x04\x00\x00\xc0\x7f\xcd\xcc\xcc\x3d\x00", want: `{"price":19.99,"scores":["NaN",0.1]}`,
	},
	{schema: &pulsar.SchemaInfo{Type: pulsar.AVRO, Schema: "{"}, fail: "its AVRO schema cannot be used"},
	{schema: &pulsar.SchemaInfo{Type: pulsar.JSON}, payload: `{"b": 9007199254740993, "a":1}`, want: `{"b":9007199254740993,"a":1}`},
	{schema: &pulsar.SchemaInfo{Type: pulsar.JSON}, payload: `{"b":`, fail: "end of JSON"},
	{schema: api, payload: "", want: `{}`},
	{schema: api, payload: "\x0a\x01a\x12\x02\x78\x01", want: `{"name":"a","methods":[{}]}`, remark: "google.protobuf.Method has no field 15"},
	{schema: api, payload: "\x0a\x01a\x12\x02\x08\x01", fail: "field 1 is not of the type of google.protobuf.Method.name"},
	{schema: api, payload: "\x78\x01", fail: "none of its fields fits"},
	{schema: api, payload: "\x0a\x05a", fail: "not a google.protobuf.Api"},
	{schema: pulsar.NewProtoNativeSchemaWithMessage(&durationpb.Duration{}, nil).GetSchemaInfo(), payload: "\x08\x03", want: `"3s"`},
	{schema: &pulsar.SchemaInfo{Type: pulsar.ProtoNative, Schema: "{}"}, fail: "cannot be used"},
	{schema: older, payload: "\x3a\x02\x01\x02", want: `{"delta":[-1,1]}`},
	{schema: older, payload: "\x4a\x0c\x08\x01\x08\x02\x15\x01\x00\x00\x00\x1a\x01\xff", want: `{"inner":{"1":[1,2],"2":"0x00000001","3":"/w=="}}`, remark: "by number"},
	{schema: older, payload: "\x4a\x01\xff", fail: "its field inner: it is not protobuf"},
	{schema: pair, payload: "\x00\x00\x00\x01\xff\x00\x00\x00\x01\x07", want: `{"key":"/w==","value":7}`},
	{schema: pair, payload: "\x00\x00\x00\x00\xff\xff\xff\xff", want: `{"key":"","value":null}`},
	{schema: pair, payload: "\x00\x00\x00\x00\x00\x00\x00\x00", fail: "its value: it has 0 bytes"},
	{schema: pair, payload: "\x7f\x00\x00\x00", fail: "not a key and a value"},
	{schema: &pulsar.SchemaInfo{Type: pulsar.INT32}, payload: "\x00\x01", fail: "it has 2 bytes, and its schema, INT32, has 4"},
	{schema: &pulsar.SchemaInfo{Type: pulsar.STRING}, payload: "\xff", fail: "not text"},
	{schema: &pulsar.SchemaInfo{Type: schemas.LocalTime}, payload: "\x7f1234567", fail: "out of range"},
	{schema: &pulsar.SchemaInfo{Type: 22}, fail: "its EXTERNAL schema cannot be used"},
	{schema: nil, payload: "\xff"},
}

func TestAPayloadIsDecodedWholeOrNotAtAll(t *testing.T) {
	for i, c := range cases {
		var remarks string
		d := Decoder{Remark: func(text string) { remarks += text }}
		value, err := d.Decode(c.schema, message{payload: c.payload})
		if c.fail != "" {
			assert.ErrorContains(t, err, c.fail, i)
		} else {
			assert.NoError(t, err, i)
		}
		assert.Equal(t, c.want, string(value.JSON), i)
		assert.Contains(t, remarks, c.remark, i)
		assert.Equal(t, c.remark == "", remarks == "", i)
	}
}

func FuzzAnyPayloadGivesJSONOrAnError(f *testing.F) {
	for _, c := range cases {
		f.Add(c.payload[:min(len(c.payload), 100)])
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, payload string) {
		for _, schema := range []*pulsar.SchemaInfo{order, api, pair, older} {
			value, err := d.Decode(schema, message{payload: payload})
			require.Equal(t, err == nil, json.Valid(value.JSON))
		}
	})
}
