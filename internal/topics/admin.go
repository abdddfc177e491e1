package topics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/position"
)

const (
	// adminPatience is how long the admin API may hold up a start or a verdict. Once it
	// has been silent for that long, it is not asked for adminRest.
	adminPatience = 5 * time.Second
	adminRest     = 30 * time.Second

	// compactorCursor is acknowledged once a new compacted copy is in place.
	compactorCursor = "__compaction"
)

var (
	errAdminSilent = fmt.Errorf("admin API: no answer within %v; check Options.Admin", adminPatience)
	errAdminPlus   = errors.New(`admin API: the broker reads a "+" in a topic's name as a space; give Options.Admin a transport that sends it as %2B`)
)

// Storage is zero without an admin client, and for a partition that has never been used.
// origin asks for one request more, to learn whether anything has ever been trimmed.
func (d *Directory) Storage(ctx context.Context, partition layout.Name, origin bool) (source.Storage, error) {
	if d.admin == nil {
		return source.Storage{}, nil
	}
	var s source.Storage
	err := d.askBriefly(ctx, func(ctx context.Context) (err error) {
		s, err = d.askAdmin(ctx, partition, origin)
		return err
	})
	if errors.Is(err, errAdminSilent) {
		return s, err
	}
	if refusal := (rest.Error{}); errors.As(err, &refusal) && refusal.Code == http.StatusNotFound && strings.Contains(partition.String(), "+") {
		return s, errAdminPlus
	}
	return s, adminError(err)
}

// askBriefly gives ask adminPatience, and does not call it while the admin API is taken for silent.
func (d *Directory) askBriefly(ctx context.Context, ask func(context.Context) error) error {
	d.mu.Lock()
	resting := time.Since(d.adminSilent) < adminRest
	d.mu.Unlock()
	if resting {
		return errAdminSilent
	}
	bounded, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	err := ask(bounded)
	if err == nil || bounded.Err() == nil || ctx.Err() != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.adminSilent = time.Now()
	return errAdminSilent
}

func (d *Directory) askAdmin(ctx context.Context, partition layout.Name, origin bool) (source.Storage, error) {
	name, err := utils.GetTopicName(partition.String())
	if err != nil {
		return source.Storage{}, err
	}
	internal, err := d.admin.Topics().GetInternalStatsWithContext(ctx, *name)
	if err != nil {
		return source.Storage{}, err
	}
	stats, err := d.admin.Topics().GetStatsWithContext(ctx, *name)
	if err != nil {
		return source.Storage{}, err
	}
	// A partition that has never been written has a placeholder here.
	confirmed, _ := position.Parse(internal.LastConfirmedEntry)
	s := source.Storage{Created: stats.TopicCreationTimeStamp, Confirmed: mark.ID(confirmed), Terminated: internal.State == "Terminated"}
	horizon, _ := position.Parse(internal.Cursors[compactorCursor].MarkDeletePosition)
	s.Horizon = mark.ID(horizon)
	for _, ledger := range internal.Ledgers {
		s.Ledgers = append(s.Ledgers, source.Ledger{ID: ledger.LedgerID, Entries: ledger.Entries})
	}
	if origin {
		// The version of the list of ledgers rises with each that is added or removed. A metadata
		// store that numbers its versions in another way gives higher ones, which prove nothing.
		info, err := d.admin.Topics().GetInternalInfoWithContext(ctx, *name)
		s.Untrimmed = err == nil && 0 < info.Version && info.Version <= len(info.Ledgers)
	}
	return s, nil
}

// Lacks reports whether the admin API shows that the bookies no longer have a ledger which the topic lists.
func (d *Directory) Lacks(ctx context.Context, partition layout.Name, ledger int64) bool {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	name, err := utils.GetTopicName(partition.String())
	if err == nil {
		_, err = d.admin.Subscriptions().GetMessagesByIDWithContext(ctx, *name, ledger, 0)
	}
	var refusal rest.Error
	return errors.As(err, &refusal) && (strings.Contains(refusal.Reason, "Message id not found") || strings.Contains(refusal.Reason, "No such ledger"))
}

func adminError(err error) error {
	if err == nil {
		return nil
	}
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
