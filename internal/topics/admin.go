package topics

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

// Storage is zero without an admin client, and for a partition that has never been used.
func (d *Directory) Storage(ctx context.Context, partition string) (source.Storage, error) {
	if d.admin == nil {
		return source.Storage{}, nil
	}
	name, err := utils.GetTopicName(partition)
	if err != nil {
		return source.Storage{}, adminError(err)
	}
	internal, err := d.admin.Topics().GetInternalStatsWithContext(ctx, *name)
	if err != nil {
		return source.Storage{}, adminError(err)
	}
	stats, err := d.admin.Topics().GetStatsWithContext(ctx, *name)
	if err != nil {
		return source.Storage{}, adminError(err)
	}
	// A partition that has never been written has a placeholder here.
	confirmed, _ := position.Parse(internal.LastConfirmedEntry)
	s := source.Storage{Created: stats.TopicCreationTimeStamp, Confirmed: mark.ID(confirmed), Terminated: internal.State == "Terminated"}
	for _, ledger := range internal.Ledgers {
		s.Ledgers = append(s.Ledgers, source.Ledger{ID: ledger.LedgerID, Entries: ledger.Entries})
	}
	return s, nil
}

func adminError(err error) error {
	var refusal rest.Error
	if errors.As(err, &refusal) {
		switch refusal.Code {
		case http.StatusNotFound:
			return nil
		case http.StatusUnauthorized, http.StatusForbidden:
			return fmt.Errorf("admin API: %w: %w; give Options.Admin credentials with the consume permission", source.ErrDenied, err)
		}
	}
	return fmt.Errorf("admin API: %w; check Options.Admin", err)
}

func (d *Directory) terminated(ctx context.Context, partition string) (bool, error) {
	s, err := d.Storage(ctx, partition)
	return s.Terminated, err
}
