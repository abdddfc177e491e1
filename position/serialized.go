package position

import (
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of MessageIdData in Pulsar's protocol.
const (
	fieldLedger protowire.Number = iota + 1
	fieldEntry
	fieldPartition
	fieldBatchIndex
	fieldAckSet
	fieldBatchSize
	fieldFirstChunk
)

var errNotSerialized = errors.New("not a serialized message ID")

// deserialize reads a MessageIdData. The client's own function drops the first
// chunk, and takes almost any bytes that begin well.
func deserialize(data []byte) (last fields, first *fields, err error) {
	last, nested, err := deserializeOne(data)
	if err != nil || nested == nil {
		return last, nil, err
	}
	chunk, _, err := deserializeOne(nested)
	return last, &chunk, err
}

func deserializeOne(data []byte) (f fields, firstChunk []byte, err error) {
	f = fields{partition: -1, slot: -1}
	var hasLedger, hasEntry bool
	for len(data) > 0 {
		number, kind, n := protowire.ConsumeField(data)
		if n < 0 {
			return fields{}, nil, errNotSerialized
		}
		_, _, tag := protowire.ConsumeTag(data)
		value := data[tag:n]
		data = data[n:]
		switch {
		case number == fieldAckSet || number > fieldFirstChunk:
			continue
		case number == fieldFirstChunk && kind == protowire.BytesType:
			firstChunk, _ = protowire.ConsumeBytes(value)
			continue
		case number == fieldFirstChunk || kind != protowire.VarintType:
			return fields{}, nil, errNotSerialized
		}
		v, _ := protowire.ConsumeVarint(value)
		// A negative int32 is written in ten bytes, or by some encoders in five.
		if number > fieldEntry && (int64(v) < math.MinInt32 || int64(v) > math.MaxUint32) {
			return fields{}, nil, errNotSerialized
		}
		switch number {
		case fieldLedger:
			f.ledger, hasLedger = int64(v), true
		case fieldEntry:
			f.entry, hasEntry = int64(v), true
		case fieldPartition:
			f.partition = int32(v)
		case fieldBatchIndex:
			f.slot = int32(v)
		case fieldBatchSize:
			f.size = int32(v)
		}
	}
	if !hasLedger || !hasEntry {
		return fields{}, nil, errNotSerialized
	}
	return f, firstChunk, nil
}
