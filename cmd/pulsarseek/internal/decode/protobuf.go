package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A Protobuf is one type of message, with all that it refers to.
type Protobuf struct {
	message protoreflect.MessageDescriptor
	types   *dynamicpb.Types
}

// NewProtobuf finds a message in a serialized FileDescriptorSet. Its name may leave out
// the package if that is no matter for doubt.
func NewProtobuf(descriptorSet []byte, name string) (*Protobuf, error) {
	const remedy = "make it with protoc --include_imports --descriptor_set_out=FILE, or buf build -o FILE"
	var set descriptorpb.FileDescriptorSet
	if proto.Unmarshal(descriptorSet, &set) != nil || len(set.File) == 0 {
		return nil, errors.New("it is not a descriptor set: " + remedy)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, remedy)
	}
	name = strings.TrimPrefix(name, ".")
	all := messageNames(files)
	fits := slices.DeleteFunc(slices.Clone(all), func(full string) bool { return name != "" && !strings.HasSuffix(full, "."+name) })
	if !slices.Contains(all, name) {
		if len(fits) == 0 {
			return nil, fmt.Errorf("it has no message %q: choose from %s", name, some(all))
		} else if len(fits) > 1 {
			return nil, fmt.Errorf("it has several messages: choose from %s", some(fits))
		}
		name = fits[0]
	}
	types := dynamicpb.NewTypes(files)
	found, err := types.FindMessageByName(protoreflect.FullName(name))
	if err != nil {
		return nil, err
	}
	return &Protobuf{found.Descriptor(), types}, nil
}

// messageNames are sorted, with protobuf's own last.
func messageNames(files *protoregistry.Files) []string {
	var (
		names [2][]string
		add   func(protoreflect.MessageDescriptors)
	)
	add = func(messages protoreflect.MessageDescriptors) {
		for i := range messages.Len() {
			if m := messages.Get(i); m.ParentFile().Package() == "google.protobuf" {
				names[1] = append(names[1], string(m.FullName()))
			} else if !m.IsMapEntry() {
				names[0] = append(names[0], string(m.FullName()))
				add(m.Messages())
			}
		}
	}
	for file := range files.RangeFiles {
		add(file.Messages())
	}
	slices.Sort(names[0])
	slices.Sort(names[1])
	return slices.Concat(names[:]...)
}

func some(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func native(definition string) (*Protobuf, error) {
	var stored pulsar.ProtoNativeSchemaData
	if err := json.Unmarshal([]byte(definition), &stored); err != nil {
		return nil, err
	}
	return NewProtobuf(stored.FileDescriptorSet, stored.RootMessageTypeName)
}

// protobuf gives protobuf's canonical JSON.
func (d *Decoder) protobuf(p *Protobuf) codec {
	return plain(func(payload []byte) ([]byte, error) {
		m := dynamicpb.NewMessage(p.message)
		err := proto.UnmarshalOptions{Resolver: p.types}.Unmarshal(payload, m)
		if err == nil && len(payload) > 0 && len(m.GetUnknown()) == len(payload) {
			err = errors.New("none of its fields fits")
		}
		if err == nil {
			err = protorange.Options{Resolver: p.types}.Range(m, d.checkUnknown, nil)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a %s: %w", p.message.FullName(), err)
		}
		encoded, err := protojson.MarshalOptions{Resolver: p.types}.Marshal(m)
		if err != nil {
			return nil, err
		}
		return compact(encoded) // its spacing varies on purpose
	})
}

// checkUnknown looks at what the JSON would drop in silence. A field of the wrong
// type means the wrong message, and one that is just unknown a newer one.
func (d *Decoder) checkUnknown(path protopath.Values) error {
	m, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
	if !ok {
		return nil
	}
	for rest := m.GetUnknown(); len(rest) > 0; {
		number, _, size := protowire.ConsumeField(rest)
		if field := m.Descriptor().Fields().ByNumber(number); field != nil {
			return fmt.Errorf("its field %d is not of the type of %s", number, field.FullName())
		}
		d.remark(fmt.Sprintf("%s has no field %d, so that is left out, here and in later messages", m.Descriptor().FullName(), number))
		rest = rest[size:]
	}
	return nil
}
