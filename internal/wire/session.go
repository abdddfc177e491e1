package wire

// ProtocolVersion is the version that this package speaks.
const ProtocolVersion = 20

// An ErrorCode is the broker's reason for a refusal.
type ErrorCode int32

// The error codes.
const (
	UnknownError ErrorCode = iota
	MetadataError
	PersistenceError
	AuthenticationError
	AuthorizationError
	ConsumerBusy
	ServiceNotReady
	ProducerBlockedError
	ProducerBlockedException
	ChecksumError
	UnsupportedVersion
	TopicNotFound
	SubscriptionNotFound
	ConsumerNotFound
	TooManyRequests
	TopicTerminated
	ProducerBusy
	InvalidTopicName
	IncompatibleSchema
	ConsumerAssignError
	CoordinatorNotFound
	InvalidTxnStatus
	NotAllowed
)

// Connect opens a session.
type Connect struct {
	ClientVersion   string
	AuthData        []byte
	ProtocolVersion int32
	AuthMethod      string
	ProxyTo         string // host:port of the broker behind a proxy
	Features        *Features
}

func (m *Connect) fields(c *coder) {
	text(c, 1, &m.ClientVersion, required)
	data(c, 3, &m.AuthData, optional)
	num(c, 4, &m.ProtocolVersion, optional)
	text(c, 5, &m.AuthMethod, optional)
	text(c, 6, &m.ProxyTo, optional)
	child(c, 10, &m.Features)
}

// Features are the optional parts of the protocol that a peer knows.
type Features struct {
	AuthRefresh             bool
	BrokerEntryMetadata     bool
	MetadataWithoutCreation bool
}

func (m *Features) fields(c *coder) {
	flag(c, 1, &m.AuthRefresh)
	flag(c, 2, &m.BrokerEntryMetadata)
	flag(c, 5, &m.MetadataWithoutCreation)
}

// Connected accepts a Connect.
type Connected struct {
	ServerVersion   string
	ProtocolVersion int32
	MaxMessageSize  int32
	Features        *Features
}

func (m *Connected) fields(c *coder) {
	text(c, 1, &m.ServerVersion, required)
	num(c, 2, &m.ProtocolVersion, optional)
	num(c, 3, &m.MaxMessageSize, optional)
	child(c, 4, &m.Features)
}

// AuthData is one step of authentication.
type AuthData struct {
	Method string
	Data   []byte
}

func (m *AuthData) fields(c *coder) {
	text(c, 1, &m.Method, optional)
	data(c, 2, &m.Data, required)
}

// AuthChallenge asks for fresh credentials.
type AuthChallenge struct {
	ServerVersion   string
	Challenge       *AuthData
	ProtocolVersion int32
}

func (m *AuthChallenge) fields(c *coder) {
	text(c, 1, &m.ServerVersion, optional)
	child(c, 2, &m.Challenge)
	num(c, 3, &m.ProtocolVersion, optional)
}

// AuthResponse answers an AuthChallenge.
type AuthResponse struct {
	ClientVersion   string
	Response        *AuthData
	ProtocolVersion int32
}

func (m *AuthResponse) fields(c *coder) {
	text(c, 1, &m.ClientVersion, optional)
	child(c, 2, &m.Response)
	num(c, 3, &m.ProtocolVersion, optional)
}

// Ping asks for a Pong.
type Ping struct{}

func (*Ping) fields(*coder) {}

// Pong answers a Ping.
type Pong struct{}

func (*Pong) fields(*coder) {}

// Success answers a request that has no reply of its own.
type Success struct {
	RequestID uint64
}

func (m *Success) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
}

// Error refuses a request, or a Connect.
type Error struct {
	RequestID uint64
	Code      ErrorCode
	Message   string
}

func (m *Error) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	num(c, 2, &m.Code, required)
	text(c, 3, &m.Message, required)
}
