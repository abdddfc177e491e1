package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	byNumber = "its PROTOBUF schema does not give every field's number, so some are shown by number, with their types guessed; " +
		"for names, add --proto-file and --proto-message"
	maxDepth = 32
)

// olderProtobuf decodes by Pulsar's PROTOBUF type. Its definition is Avro's, with no field
// numbers. Java adds those of the outermost fields as a property; Go does not.
func (d *Decoder) olderProtobuf(parsingInfo string) (codec, error) {
	if parsingInfo == "" {
		return plain(d.numbered), nil
	}
	message, nested, err := outermost(parsingInfo)
	if err != nil {
		return nil, err
	}
	outer := d.protobuf(&Protobuf{message: message})
	return func(m pulsar.Message, payload []byte) (Value, error) {
		value, err := outer(m, payload)
		var fields map[string]json.RawMessage
		if err != nil || len(nested) == 0 || json.Unmarshal(value.JSON, &fields) != nil {
			return value, err
		}
		for _, field := range nested {
			if name := field.JSONName(); fields[name] != nil {
				if fields[name], err = d.expand(fields[name], field.IsList()); err != nil {
					return Value{}, fmt.Errorf("its field %s: %w", name, err)
				}
			}
		}
		value.JSON, err = marshal(fields)
		return value, err
	}, nil
}

// outermost describes a message whose enums are numbers, and whose nested messages are bytes.
func outermost(parsingInfo string) (_ protoreflect.MessageDescriptor, nested []protoreflect.FieldDescriptor, err error) {
	var fields []struct {
		Number            int32
		Name, Type, Label string
	}
	if err := json.Unmarshal([]byte(parsingInfo), &fields); err != nil {
		return nil, nil, err
	}
	described := &descriptorpb.DescriptorProto{Name: proto.String("message")}
	for _, f := range fields {
		kind := strings.NewReplacer("ENUM", "INT32", "MESSAGE", "BYTES").Replace(f.Type)
		if kind != "GROUP" {
			described.Field = append(described.Field, &descriptorpb.FieldDescriptorProto{
				Name: &f.Name, Number: &f.Number,
				Type:  descriptorpb.FieldDescriptorProto_Type(descriptorpb.FieldDescriptorProto_Type_value["TYPE_"+kind]).Enum(),
				Label: descriptorpb.FieldDescriptorProto_Label(descriptorpb.FieldDescriptorProto_Label_value[f.Label]).Enum(),
			})
		}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: described.Name, MessageType: []*descriptorpb.DescriptorProto{described}}, nil)
	if err != nil {
		return nil, nil, err
	}
	message := file.Messages().Get(0)
	for _, f := range fields {
		if f.Type == "MESSAGE" {
			nested = append(nested, message.Fields().ByNumber(protowire.Number(f.Number)))
		}
	}
	return message, nested, nil
}

// expand turns the JSON of a nested message's bytes, or of a list of them, into that of its fields.
func (d *Decoder) expand(encoded json.RawMessage, isList bool) (_ json.RawMessage, err error) {
	if !isList {
		var data []byte
		if err := json.Unmarshal(encoded, &data); err != nil {
			return nil, err
		}
		return d.numbered(data)
	}
	var list []json.RawMessage
	err = json.Unmarshal(encoded, &list)
	for i := 0; i < len(list) && err == nil; i++ {
		list[i], err = d.expand(list[i], false)
	}
	if err != nil {
		return nil, err
	}
	return marshal(list)
}

func (d *Decoder) numbered(message []byte) ([]byte, error) {
	encoded, err := numbered(message, 0)
	if err == nil {
		d.remark(byNumber)
	}
	return encoded, err
}

// numbered shows a message of an unknown type, much as protoc --decode_raw does.
func numbered(message []byte, depth int) ([]byte, error) {
	fields := map[string][]json.RawMessage{}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 || depth > maxDepth {
			return nil, errors.New("it is not protobuf")
		}
		_, _, tag := protowire.ConsumeTag(message)
		name := strconv.Itoa(int(number))
		fields[name], message = append(fields[name], guess(kind, message[tag:size], depth)), message[size:]
	}
	object := map[string]json.RawMessage{}
	for name, values := range fields {
		if object[name] = values[0]; len(values) > 1 {
			object[name], _ = marshal(values)
		}
	}
	return marshal(object)
}

func guess(kind protowire.Type, data []byte, depth int) (encoded []byte) {
	switch kind {
	case protowire.VarintType:
		n, _ := protowire.ConsumeVarint(data)
		return strconv.AppendInt(nil, int64(n), 10)
	case protowire.Fixed32Type:
		n, _ := protowire.ConsumeFixed32(data)
		return fmt.Appendf(nil, `"0x%08x"`, n)
	case protowire.Fixed64Type:
		n, _ := protowire.ConsumeFixed64(data)
		return fmt.Appendf(nil, `"0x%016x"`, n)
	case protowire.BytesType:
		data, _ = protowire.ConsumeBytes(data)
	}
	if text := string(data); utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		encoded, _ = marshal(text)
	} else if encoded, _ = numbered(data, depth+1); encoded == nil {
		encoded, _ = marshal(data)
	}
	return encoded
}
