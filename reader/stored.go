package reader

import (
	"context"
	"errors"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/source"
)

// KeyIsBase64 reports whether the producer gave a binary key, of which Key is the base64.
// A stock client does not tell, so there it is false.
func (m Message) KeyIsBase64() bool {
	stored, tells := m.Message.(source.Stored)
	return tells && stored.KeyIsBase64()
}

// FetchSchema asks the broker for the schema version that m names or, if it names none, for its
// topic's newest. It is ErrNotFound if there is none. The client must be from direct.NewClient.
func (m Message) FetchSchema(ctx context.Context) (*pulsar.SchemaInfo, error) {
	stored, tells := m.Message.(source.Stored)
	if !tells {
		return nil, errors.New("a stock client does not give a message's schema: use direct.NewClient")
	}
	return stored.FetchSchema(ctx)
}
