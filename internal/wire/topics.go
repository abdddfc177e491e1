package wire

// A LookupOutcome says what to do with a LookupResponse.
type LookupOutcome int32

// The outcomes of a Lookup.
const (
	LookupRedirect LookupOutcome = iota
	LookupConnect
	LookupFailed
)

// A MetadataOutcome says whether a PartitionMetadata was answered.
type MetadataOutcome int32

// The outcomes of a PartitionMetadata.
const (
	MetadataFound MetadataOutcome = iota
	MetadataFailed
)

// Lookup asks which broker serves a topic.
type Lookup struct {
	Topic         string
	RequestID     uint64
	Authoritative bool
	Listener      string
	Properties    []Property
}

func (m *Lookup) fields(c *coder) {
	text(c, 1, &m.Topic, required)
	num(c, 2, &m.RequestID, required)
	flag(c, 3, &m.Authoritative)
	text(c, 7, &m.Listener, optional)
	children(c, 8, &m.Properties)
}

// LookupResponse answers a Lookup.
type LookupResponse struct {
	URL           string
	TLSURL        string
	Outcome       LookupOutcome
	RequestID     uint64
	Authoritative bool
	Code          Opt[ErrorCode]
	Message       string
	ThroughProxy  bool
}

func (m *LookupResponse) fields(c *coder) {
	text(c, 1, &m.URL, optional)
	text(c, 2, &m.TLSURL, optional)
	num(c, 3, &m.Outcome, required)
	num(c, 4, &m.RequestID, required)
	flag(c, 5, &m.Authoritative)
	optNum(c, 6, &m.Code)
	text(c, 7, &m.Message, optional)
	flag(c, 8, &m.ThroughProxy)
}

// PartitionMetadata asks how many partitions a topic has.
type PartitionMetadata struct {
	Topic     string
	RequestID uint64
	NoCreate  bool // needs Features.MetadataWithoutCreation
}

func (m *PartitionMetadata) fields(c *coder) {
	text(c, 1, &m.Topic, required)
	num(c, 2, &m.RequestID, required)
	negated(c, 6, &m.NoCreate)
}

// PartitionMetadataResponse answers a PartitionMetadata.
type PartitionMetadataResponse struct {
	Partitions uint32 // 0 for a plain topic
	RequestID  uint64
	Outcome    MetadataOutcome
	Code       Opt[ErrorCode]
	Message    string
}

func (m *PartitionMetadataResponse) fields(c *coder) {
	num(c, 1, &m.Partitions, required)
	num(c, 2, &m.RequestID, required)
	num(c, 3, &m.Outcome, required)
	optNum(c, 4, &m.Code)
	text(c, 5, &m.Message, optional)
}

// GetTopics lists the plain topics and partitions of a namespace.
type GetTopics struct {
	RequestID uint64
	Namespace string
	Mode      int32 // 0 persistent, 1 non-persistent, 2 both
	Pattern   string
	Hash      string // of the list that the client has
}

func (m *GetTopics) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	text(c, 2, &m.Namespace, required)
	num(c, 3, &m.Mode, optional)
	text(c, 4, &m.Pattern, optional)
	text(c, 5, &m.Hash, optional)
}

// GetTopicsResponse answers a GetTopics.
type GetTopicsResponse struct {
	RequestID uint64
	Topics    []string
	Filtered  bool
	Hash      string
	// Unchanged says that the list is the one whose hash was given, and is left out.
	Unchanged bool
}

func (m *GetTopicsResponse) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	texts(c, 2, &m.Topics)
	flag(c, 3, &m.Filtered)
	text(c, 4, &m.Hash, optional)
	negated(c, 5, &m.Unchanged)
}

// Schema describes payloads.
type Schema struct {
	Name       string
	Data       []byte
	Type       int32
	Properties []Property
}

func (m *Schema) fields(c *coder) {
	text(c, 1, &m.Name, required)
	data(c, 3, &m.Data, required)
	num(c, 4, &m.Type, required)
	children(c, 5, &m.Properties)
}

// GetSchema asks for one version of a topic's schema, or the newest.
type GetSchema struct {
	RequestID uint64
	Topic     string
	Version   []byte
}

func (m *GetSchema) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	text(c, 2, &m.Topic, required)
	data(c, 3, &m.Version, optional)
}

// GetSchemaResponse answers a GetSchema.
type GetSchemaResponse struct {
	RequestID uint64
	Code      Opt[ErrorCode]
	Message   string
	Schema    *Schema
	Version   []byte
}

func (m *GetSchemaResponse) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	optNum(c, 2, &m.Code)
	text(c, 3, &m.Message, optional)
	child(c, 4, &m.Schema)
	data(c, 5, &m.Version, optional)
}

// GetOrCreateSchema registers a schema.
type GetOrCreateSchema struct {
	RequestID uint64
	Topic     string
	Schema    *Schema
}

func (m *GetOrCreateSchema) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	text(c, 2, &m.Topic, required)
	child(c, 3, &m.Schema)
}

// GetOrCreateSchemaResponse answers a GetOrCreateSchema.
type GetOrCreateSchemaResponse struct {
	RequestID uint64
	Code      Opt[ErrorCode]
	Message   string
	Version   []byte
}

func (m *GetOrCreateSchemaResponse) fields(c *coder) {
	num(c, 1, &m.RequestID, required)
	optNum(c, 2, &m.Code)
	text(c, 3, &m.Message, optional)
	data(c, 4, &m.Version, optional)
}
