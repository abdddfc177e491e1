package reader

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/position"
)

// storage is what the admin API says of a partition. The zero value says nothing.
type storage struct {
	created    int64
	ledgers    []utils.LedgerInfo // retained, oldest first
	confirmed  mark.ID            // the last entry written, even if it is a marker or trimmed
	terminated bool
}

// storage is zero without an admin client, and for a partition that has never been used.
func (c *cluster) storage(ctx context.Context, partition string) (storage, error) {
	if c.Admin == nil {
		return storage{}, nil
	}
	name, err := utils.GetTopicName(partition)
	if err != nil {
		return storage{}, adminError(err)
	}
	internal, err := c.Admin.Topics().GetInternalStatsWithContext(ctx, *name)
	if err != nil {
		return storage{}, adminError(err)
	}
	stats, err := c.Admin.Topics().GetStatsWithContext(ctx, *name)
	if err != nil {
		return storage{}, adminError(err)
	}
	// A partition that has never been written has a placeholder here.
	confirmed, _ := position.Parse(internal.LastConfirmedEntry)
	return storage{stats.TopicCreationTimeStamp, internal.Ledgers, mark.ID(confirmed), internal.State == "Terminated"}, nil
}

func adminError(err error) error {
	var refusal rest.Error
	if errors.As(err, &refusal) {
		switch refusal.Code {
		case http.StatusNotFound:
			return nil
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("admin API: %w: %w; give Options.Admin credentials with the consume permission", ErrDenied, err)
		}
	}
	return fmt.Errorf("admin API: %w; check Options.Admin", err)
}

func (c *cluster) terminated(ctx context.Context, partition string) (bool, error) {
	s, err := c.storage(ctx, partition)
	return s.terminated, err
}

// entriesBetween counts the entries after from and through head, if the ledgers in between are all listed.
func (s storage) entriesBetween(from mark.Cut, head mark.ID) (count int64, known bool) {
	if from.Slot != mark.LastSlot {
		count++ // the rest of its entry
	}
	if from.Ledger == head.Ledger() {
		return count + head.Entry() - from.Entry, true
	}
	known = from == mark.Start
	for _, ledger := range s.ledgers {
		switch {
		case ledger.LedgerID == head.Ledger():
			return count + head.Entry() + 1, known
		case ledger.LedgerID == from.Ledger:
			count, known = count+ledger.Entries-from.Entry-1, true
		case ledger.LedgerID > from.Ledger:
			count += ledger.Entries
		}
	}
	return 0, false
}
