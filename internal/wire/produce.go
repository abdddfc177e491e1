package wire

// Producer attaches a producer.
type Producer struct {
	Topic               string
	ProducerID          uint64
	RequestID           uint64
	Name                string
	Encrypted           bool
	Schema              *Schema
	Epoch               uint64
	AccessMode          int32 // 0 is shared
	InitialSubscription string
}

func (m *Producer) fields(c *coder) {
	text(c, 1, &m.Topic, required)
	num(c, 2, &m.ProducerID, required)
	num(c, 3, &m.RequestID, required)
	text(c, 4, &m.Name, optional)
	flag(c, 5, &m.Encrypted)
	child(c, 7, &m.Schema)
	num(c, 8, &m.Epoch, optional)
	num(c, 10, &m.AccessMode, optional)
	text(c, 13, &m.InitialSubscription, optional)
}

// ProducerSuccess accepts a Producer.
type ProducerSuccess struct {
	RequestID      uint64
	Name           string
	LastSequenceID Opt[int64]
	SchemaVersion  []byte
}

func (m *ProducerSuccess) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	text(c, 2, &m.Name, required)
	optNum(c, 3, &m.LastSequenceID)
	data(c, 4, &m.SchemaVersion, optional)
}

// Send publishes the entry that is its frame's payload.
type Send struct {
	ProducerID        uint64
	SequenceID        uint64
	Messages          Opt[int32]
	TxnLeast          Opt[uint64]
	TxnMost           Opt[uint64]
	HighestSequenceID uint64
	Chunk             bool
	Marker            bool
}

func (m *Send) fields(c *coder) {
	num(c, 1, &m.ProducerID, required)
	num(c, 2, &m.SequenceID, required)
	optNum(c, 3, &m.Messages)
	optNum(c, 4, &m.TxnLeast)
	optNum(c, 5, &m.TxnMost)
	num(c, 6, &m.HighestSequenceID, optional)
	flag(c, 7, &m.Chunk)
	flag(c, 8, &m.Marker)
}

// SendReceipt says where a Send was stored.
type SendReceipt struct {
	ProducerID        uint64
	SequenceID        uint64
	ID                *MessageID
	HighestSequenceID uint64
}

func (m *SendReceipt) fields(c *coder) {
	num(c, 1, &m.ProducerID, required)
	num(c, 2, &m.SequenceID, required)
	child(c, 3, &m.ID)
	num(c, 4, &m.HighestSequenceID, optional)
}

// SendError refuses a Send.
type SendError struct {
	ProducerID uint64
	SequenceID uint64
	Code       ErrorCode
	Message    string
}

func (m *SendError) fields(c *coder) {
	num(c, 1, &m.ProducerID, required)
	num(c, 2, &m.SequenceID, required)
	num(c, 3, &m.Code, required)
	text(c, 4, &m.Message, required)
}

// CloseProducer detaches a producer. Either side may send it.
type CloseProducer struct {
	ProducerID uint64
	RequestID  uint64
}

func (m *CloseProducer) fields(c *coder) {
	num(c, 1, &m.ProducerID, required)
	num(c, 2, &m.RequestID, required)
}
