package membroker

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/wire"
)

// hasSchema is false for raw bytes, which some clients do describe.
func hasSchema(s *wire.Schema) bool { return s != nil && s.Type > 0 }

// schemaOwner is the topic whose schemas a partition shares.
func schemaOwner(name string) string {
	parsed, _ := layout.Accept(name)
	return parsed.Topic().String()
}

// A version is a schema's place among its topic's, in eight bytes.
func version(at int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(at)) }

// checkSchema refuses another type than the topic's. A real broker also checks how a definition has changed.
func (b *Broker) checkSchema(topic string, s *wire.Schema) error {
	if known := b.schemas[schemaOwner(topic)]; hasSchema(s) && len(known) > 0 && known[0].Type != s.Type {
		return refuse(wire.IncompatibleSchema, "Incompatible schema: exists schema type %d, new schema type %d", known[0].Type, s.Type)
	}
	return nil
}

// addSchema returns the version of a producer's schema, or nil if it has none.
func (b *Broker) addSchema(topic string, s *wire.Schema) ([]byte, error) {
	if err := b.checkSchema(topic, s); err != nil || !hasSchema(s) {
		return nil, err
	}
	owner := schemaOwner(topic)
	at := slices.IndexFunc(b.schemas[owner], func(known wire.Schema) bool { return bytes.Equal(known.Data, s.Data) })
	if at < 0 {
		kept := *s
		kept.Data, kept.Properties = append([]byte{}, s.Data...), wire.Properties(wire.PropertyMap(s.Properties))
		at, b.schemas[owner] = len(b.schemas[owner]), append(b.schemas[owner], kept)
	}
	return version(at), nil
}

// admitSchema is for a consumer, whose schema becomes that of a topic which has none and is unused.
func (b *Broker) admitSchema(p *partition, s *wire.Schema) (err error) {
	switch {
	case !hasSchema(s) || len(b.schemas[schemaOwner(p.name)]) > 0:
		return b.checkSchema(p.name, s)
	case len(p.entries) > 0 || len(p.producers) > 0:
		return refuse(wire.IncompatibleSchema, "Topic does not have schema to check")
	}
	_, err = b.addSchema(p.name, s)
	return err
}

func (c *conn) getSchema(m *wire.GetSchema) {
	known := c.broker.schemas[schemaOwner(m.Topic)]
	for at := range slices.Backward(known) {
		if m.Version == nil || bytes.Equal(m.Version, version(at)) {
			c.send(&wire.GetSchemaResponse{RequestID: m.RequestID, Schema: &known[at], Version: version(at)})
			return
		}
	}
	c.send(&wire.GetSchemaResponse{RequestID: m.RequestID, Code: wire.Some(wire.TopicNotFound), Message: "the topic has no such schema"})
}

func (c *conn) getOrCreateSchema(m *wire.GetOrCreateSchema) {
	reply := &wire.GetOrCreateSchemaResponse{RequestID: m.RequestID}
	var err error
	if reply.Version, err = c.broker.addSchema(m.Topic, m.Schema); err != nil {
		reply.Code, reply.Message = wire.Some(codeOf(err)), err.Error()
	}
	c.send(reply)
}
