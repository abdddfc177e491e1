package testbroker

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Command is the type of a frame, by its number in Pulsar's protocol.
type Command int

// The commands that tests look for.
const (
	CommandConnect               Command = 2
	CommandSubscribe             Command = 4
	CommandProducer              Command = 5
	CommandMessage               Command = 9
	CommandFlow                  Command = 11
	CommandSuccess               Command = 13
	CommandCloseConsumer         Command = 16
	CommandPartitions            Command = 21
	CommandLookupResponse        Command = 24
	CommandSeek                  Command = 28
	CommandLastMessageID         Command = 29
	CommandLastMessageIDResponse Command = 30
	CommandActiveConsumerChange  Command = 31
	CommandTopics                Command = 32
	CommandSchema                Command = 34
)

// A Frame is one command on its way through a Proxy. The proxy shares no code with
// the wire codec, so that it can be used to test it.
type Frame struct {
	// Reply says that it comes from the broker.
	Reply bool
	// Command is its type.
	Command Command
	// Bytes is all of it, sizes included. A filter may change them in place.
	Bytes []byte

	sender io.Writer
}

const maxFrameSize = 64 << 20

func readFrame(r io.Reader, reply bool) (Frame, error) {
	var sizes [8]byte
	if _, err := io.ReadFull(r, sizes[:]); err != nil {
		return Frame{}, err
	}
	total, command := binary.BigEndian.Uint32(sizes[:]), binary.BigEndian.Uint32(sizes[4:])
	if total > maxFrameSize || total < 4 || command > total-4 {
		return Frame{}, errors.New("not a plain Pulsar frame")
	}
	f := Frame{Reply: reply, Bytes: make([]byte, 4+total)}
	copy(f.Bytes, sizes[:])
	if _, err := io.ReadFull(r, f.Bytes[8:]); err != nil {
		return Frame{}, err
	}
	value, _ := cutField(f.Bytes[8:8+command], 1)
	kind, _ := protowire.ConsumeVarint(value)
	f.Command = Command(kind)
	return f, nil
}

// cutField returns a protobuf field's encoded value, and the message without it.
func cutField(message []byte, want protowire.Number) (value, rest []byte) {
	for at := 0; at < len(message); {
		number, _, size := protowire.ConsumeField(message[at:])
		if size < 0 {
			break
		}
		if number == want {
			return message[at+protowire.SizeTag(want) : at+size], slices.Concat(message[:at], message[at+size:])
		}
		at += size
	}
	return nil, message
}

// editField replaces a protobuf field that holds bytes, if it is there.
func editField(message []byte, number protowire.Number, edit func([]byte) []byte) []byte {
	value, rest := cutField(message, number)
	old, size := protowire.ConsumeBytes(value)
	if size < 0 {
		return message
	}
	return protowire.AppendBytes(protowire.AppendTag(rest, number, protowire.BytesType), edit(old))
}

// redirect changes the broker URL in a lookup response.
func (f *Frame) redirect(to func(url string) string) {
	const brokerServiceURL = 1
	command := editField(f.Bytes[8:], protowire.Number(CommandLookupResponse), func(response []byte) []byte {
		return editField(response, brokerServiceURL, func(url []byte) []byte { return []byte(to(string(url))) })
	})
	f.Bytes = binary.BigEndian.AppendUint32(nil, uint32(4+len(command)))
	f.Bytes = binary.BigEndian.AppendUint32(f.Bytes, uint32(len(command)))
	f.Bytes = append(f.Bytes, command...)
}
