package source

import (
	"context"

	"github.com/apache/pulsar-client-go/pulsar"
)

// Stored is a message that tells what pulsar.Message has no method for. Those of the direct path are.
type Stored interface {
	// KeyIsBase64 says that the key is binary, and Key its base64.
	KeyIsBase64() bool
	// FetchSchema asks the broker for the version that the message names, or else for
	// its topic's newest, as it is stored. It is ErrNotFound if there is none.
	FetchSchema(ctx context.Context) (*pulsar.SchemaInfo, error)
}
