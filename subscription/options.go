package subscription

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin"
)

const defaultCountBytes = 16 << 20

// Options say which subscription is meant. Name, Topics and Admin are required.
type Options struct {
	// Name is that of a durable subscription that every partition of Topics has.
	Name string
	// Topics are persistent topics, or single partitions, by short or full name.
	// Partitions that are added later are included.
	Topics []string
	// Admin reads and moves the cursors. The consume permission is enough, but only a tenant's
	// admins may see the TTL: see Move.Unchecked. Any client will do, but BatchIndexAck, a topic with
	// "+" in its name, and seeing a backlog quota with only that permission need one from NewAdmin.
	Admin pulsaradmin.Client

	// Force makes Seek go ahead despite each Hazard, and past messages that are known to be lost.
	Force bool
	// Reads says whether the consumers read compacted, which the broker does not show. It matters
	// only on a topic that has been compacted, for a subscription that is not known to be Shared or Key_Shared.
	Reads Reads
	// BatchIndexAck says that the consumers acknowledge by batch index, so that Seek may go
	// inside a batch. Leave it off unless all of them do: a Go consumer without
	// EnableBatchIndexAcknowledgment never acknowledges a batch of which it got only a part.
	BatchIndexAck bool
	// CountBytes bounds what one Status or Preview reads in order to count messages,
	// and what Status remembers of each partition's sizes. Zero means 16 MiB.
	CountBytes int64

	// SubscriptionRolePrefix, Schema and Decryption are for the readers that
	// fetch messages, and mean what they do in reader.Options.
	SubscriptionRolePrefix string
	Schema                 pulsar.Schema
	Decryption             *pulsar.MessageDecryptionInfo

	// Logger hears of what each Seek has done, and what it could not. Nil is silent.
	Logger *slog.Logger
}

// checked returns o with its defaults, and with full names.
func (o Options) checked() (Options, error) {
	switch {
	case strings.TrimSpace(o.Name) == "":
		return o, errors.New("no subscription is named: set Name")
	case len(o.Topics) == 0:
		return o, errors.New("no topic is named: set Topics")
	case o.Admin == nil:
		return o, errors.New("only the admin API shows a subscription's cursor: set Admin to a client from subscription.NewAdmin")
	case o.Reads < ReadsUnknown || o.Reads > Compacted:
		return o, fmt.Errorf("the value %d of Reads is unknown: give subscription.Log or subscription.Compacted, or leave it unset", o.Reads)
	case o.CountBytes < 0:
		return o, fmt.Errorf("CountBytes is %d: give a positive size, or 0 for the default", o.CountBytes)
	}
	o.Topics = slices.Clone(o.Topics)
	o.CountBytes = cmp.Or(o.CountBytes, defaultCountBytes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o, nil
}
