package wire

// A SubscriptionKind says how consumers share a subscription.
type SubscriptionKind int32

// The kinds of subscription.
const (
	Exclusive SubscriptionKind = iota
	Shared
	Failover
	KeyShared
)

// An InitialPosition is where a new cursor starts if no ID says.
type InitialPosition int32

// The initial positions.
const (
	Latest InitialPosition = iota
	Earliest
)

// An AckKind says how much an Ack covers.
type AckKind int32

// The kinds of Ack.
const (
	Individual AckKind = iota
	Cumulative
)

// Subscribe attaches a consumer.
type Subscribe struct {
	Topic           string
	Subscription    string
	Kind            SubscriptionKind
	ConsumerID      uint64
	RequestID       uint64
	ConsumerName    string
	Priority        int32
	NonDurable      bool
	Start           *MessageID
	Properties      []Property
	ReadCompacted   bool
	Schema          *Schema
	Initial         InitialPosition
	NoCreate        bool
	RollbackSeconds uint64
	Epoch           Opt[uint64]
}

func (m *Subscribe) fields(c *coder) {
	text(c, 1, &m.Topic, required)
	text(c, 2, &m.Subscription, required)
	num(c, 3, &m.Kind, required)
	num(c, 4, &m.ConsumerID, required)
	num(c, 5, &m.RequestID, required)
	text(c, 6, &m.ConsumerName, optional)
	num(c, 7, &m.Priority, optional)
	negated(c, 8, &m.NonDurable)
	child(c, 9, &m.Start)
	children(c, 10, &m.Properties)
	flag(c, 11, &m.ReadCompacted)
	child(c, 12, &m.Schema)
	num(c, 13, &m.Initial, optional)
	negated(c, 15, &m.NoCreate)
	num(c, 16, &m.RollbackSeconds, optional)
	optNum(c, 19, &m.Epoch)
}

// Flow lets the broker send more. A permit is one message, but the broker sends whole entries.
type Flow struct {
	ConsumerID uint64
	Permits    uint32
}

func (m *Flow) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.Permits, required)
}

// Message delivers the entry that is its frame's payload.
type Message struct {
	ConsumerID   uint64
	ID           MessageID
	Redeliveries uint32
	AckSet       []int64
	Epoch        Opt[uint64]
}

func (m *Message) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	messageID(c, 2, &m.ID)
	num(c, 3, &m.Redeliveries, optional)
	nums(c, 4, &m.AckSet)
	optNum(c, 5, &m.Epoch)
}

// Ack acknowledges entries. It is answered only if it has a RequestID.
type Ack struct {
	ConsumerID uint64
	Kind       AckKind
	IDs        []MessageID
	TxnLeast   Opt[uint64]
	TxnMost    Opt[uint64]
	RequestID  Opt[uint64]
}

func (m *Ack) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.Kind, required)
	children(c, 3, &m.IDs)
	optNum(c, 6, &m.TxnLeast)
	optNum(c, 7, &m.TxnMost)
	optNum(c, 8, &m.RequestID)
}

// AckResponse answers an Ack.
type AckResponse struct {
	ConsumerID uint64
	Code       Opt[ErrorCode]
	Message    string
	RequestID  uint64
}

func (m *AckResponse) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	optNum(c, 4, &m.Code)
	text(c, 5, &m.Message, optional)
	num(c, 6, &m.RequestID, required)
}

// Redeliver asks for unacknowledged entries again.
type Redeliver struct {
	ConsumerID uint64
	IDs        []MessageID
	Epoch      Opt[uint64]
}

func (m *Redeliver) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	children(c, 2, &m.IDs)
	optNum(c, 3, &m.Epoch)
}

// Seek moves a cursor to an ID or a time.
type Seek struct {
	ConsumerID uint64
	RequestID  uint64
	ID         *MessageID
	Time       Opt[uint64] // Unix milliseconds
}

func (m *Seek) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.RequestID, required)
	child(c, 3, &m.ID)
	optNum(c, 4, &m.Time)
}

// GetLastID asks for the last message that a consumer could be sent.
type GetLastID struct {
	ConsumerID uint64
	RequestID  uint64
}

func (m *GetLastID) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.RequestID, required)
}

// GetLastIDResponse answers a GetLastID.
type GetLastIDResponse struct {
	Last       MessageID
	RequestID  uint64
	MarkDelete *MessageID
}

func (m *GetLastIDResponse) fields(c *coder) {
	messageID(c, 1, &m.Last)
	num(c, 2, &m.RequestID, required)
	child(c, 3, &m.MarkDelete)
}

// ActiveConsumerChange tells a failover consumer whether it is the active one.
type ActiveConsumerChange struct {
	ConsumerID uint64
	Active     bool
}

func (m *ActiveConsumerChange) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	flag(c, 2, &m.Active)
}

// EndOfTopic says that a consumer has acknowledged all of a terminated topic.
type EndOfTopic struct {
	ConsumerID uint64
}

func (m *EndOfTopic) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
}

// TopicMigrated sends a producer or a consumer to another cluster. It also takes the place of the answer to a Subscribe.
type TopicMigrated struct {
	ResourceID  uint64
	Resource    int32 // 0 is a producer, and 1 a consumer
	URL, TLSURL string
}

func (m *TopicMigrated) fields(c *coder) {
	num(c, 1, &m.ResourceID, required)
	num(c, 2, &m.Resource, required)
	text(c, 3, &m.URL, optional)
	text(c, 4, &m.TLSURL, optional)
}

// CloseConsumer detaches a consumer. Either side may send it.
type CloseConsumer struct {
	ConsumerID uint64
	RequestID  uint64
}

func (m *CloseConsumer) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.RequestID, required)
}

// Unsubscribe deletes a consumer's subscription.
type Unsubscribe struct {
	ConsumerID uint64
	RequestID  uint64
	Force      bool
}

func (m *Unsubscribe) fields(c *coder) {
	num(c, 1, &m.ConsumerID, required)
	num(c, 2, &m.RequestID, required)
	flag(c, 3, &m.Force)
}
