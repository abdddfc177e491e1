package table

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

// Options describe a table. Only Topics or Pattern is required.
//
// A panic in a callback or a hook ends only that call. The table goes on, and from then on
// Status.Err has the last such panic. The logger and Hooks.Failed hear of each.
type Options[V any] struct {
	// Topics and Pattern are what to read, as in reader.Options. When one of the
	// pattern's topics is deleted, its keys go too.
	Topics  []string
	Pattern string
	// Name stands in the log, the errors and the Status. Zero means "table".
	Name string

	// Decode makes the value of a message that is not empty. It must copy what it
	// keeps of the payload. If it is nil, a string or []byte is the payload; any
	// other V goes by the message's schema, or else as JSON.
	Decode func(m reader.Message) (V, error)
	// OnChange is called after each change, in order for a key. It may read the
	// table. It first hears of every key that was loaded, before Open returns, and
	// after a reload it hears of the differences.
	//
	// Calls of it and of OnError come one at a time, and hold up later changes, so
	// they must not wait for the table. They are no place to call Close.
	OnChange func(key string, value V, deleted bool)
	// OnError hears of each value that does not decode. Its key has no value until the next message.
	// Setting it accepts that. If it is nil, Open and the waits return the error instead, and the
	// table is not ready, for as long as the newest value of any key does not decode.
	OnError func(*DecodeError)

	// MaxLag, Reader and Hooks mean what they do in projection.Options. ReadCompacted is always on,
	// and the table sets Reader.View for itself.
	MaxLag time.Duration
	Reader reader.Options
	Hooks  projection.Hooks
}

func (o Options[V]) withDefaults() Options[V] {
	o.Topics, o.Name = slices.Clone(o.Topics), cmp.Or(o.Name, "table")
	if o.Decode == nil {
		o.Decode = defaultDecoder[V]()
	}
	o.Reader.ReadCompacted, o.Reader.Logger = true, cmp.Or(o.Reader.Logger, slog.New(slog.DiscardHandler))
	return o
}
