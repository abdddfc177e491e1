package testbroker

import (
	"encoding/binary"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Refusal is a broker's error code, by its number in Pulsar's protocol.
type Refusal uint64

// The refusals that tests stage.
const (
	MetadataError       Refusal = 1
	AuthenticationError Refusal = 3
	AuthorizationError  Refusal = 4
	ServiceNotReady     Refusal = 6
	InvalidTopicName    Refusal = 17
	IncompatibleSchema  Refusal = 18
	NotAllowed          Refusal = 22
)

const (
	commandError              Command = 14
	commandPartitionsResponse Command = 22
)

// Refuse makes the proxy answer in the broker's place each request that match
// picks. It is a Filter, and so replaces the one before it and ends with Filter(nil).
func (p *Proxy) Refuse(why Refusal, match func(Frame) bool) {
	p.Filter(func(f Frame) bool {
		if f.Reply || !match(f) {
			return true
		}
		f.Refuse(why)
		return false
	})
}

// Refuse answers a request as a broker that refuses it would. The filter that
// calls it then loses the frame.
func (f Frame) Refuse(why Refusal) { f.RefuseWith(why, "refused by the test's proxy") }

// RefuseWith is Refuse with the broker's own words.
func (f Frame) RefuseWith(why Refusal, message string) {
	const failed = 1
	kind, body := commandError, appendText(appendNumber(appendNumber(nil, 1, f.requestID()), 2, uint64(why)), 3, message)
	if f.Command == CommandPartitions {
		body = appendNumber(appendNumber(nil, 2, f.requestID()), 3, failed)
		kind, body = commandPartitionsResponse, appendText(appendNumber(body, 4, uint64(why)), 5, message)
	}
	command := appendText(appendNumber(nil, 1, uint64(kind)), protowire.Number(kind), string(body))
	answer := binary.BigEndian.AppendUint32(nil, uint32(4+len(command)))
	answer = binary.BigEndian.AppendUint32(answer, uint32(len(command)))
	_, _ = f.sender.Write(append(answer, command...)) // It fails only if the client has gone.
}

// Topic is the topic of a CommandSubscribe or a CommandPartitions, and otherwise empty.
func (f Frame) Topic() string {
	if f.Command != CommandSubscribe && f.Command != CommandPartitions {
		return ""
	}
	topic, _ := protowire.ConsumeString(f.field(1))
	return topic
}

// Subscription is the name in a CommandSubscribe, and otherwise empty.
func (f Frame) Subscription() string {
	if f.Command != CommandSubscribe {
		return ""
	}
	name, _ := protowire.ConsumeString(f.field(2))
	return name
}

func (f Frame) requestID() uint64 {
	var number protowire.Number
	switch f.Command {
	case CommandConnect:
		return math.MaxUint64
	case CommandTopics, CommandSchema:
		number = 1
	case CommandPartitions, CommandLastMessageID:
		number = 2
	case CommandSubscribe:
		number = 5
	default:
		panic(fmt.Sprintf("the proxy cannot refuse command %d: add where its request ID is", f.Command))
	}
	id, _ := protowire.ConsumeVarint(f.field(number))
	return id
}

// field returns the encoded value of one of the command's own fields.
func (f Frame) field(number protowire.Number) []byte {
	encoded, _ := cutField(f.Bytes[8:8+binary.BigEndian.Uint32(f.Bytes[4:])], protowire.Number(f.Command))
	command, _ := protowire.ConsumeBytes(encoded)
	value, _ := cutField(command, number)
	return value
}

func appendNumber(message []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), value)
}

func appendText(message []byte, number protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), value)
}
