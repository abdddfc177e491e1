package topics

import (
	"context"
	"fmt"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/stock"
	"github.com/pulsarseek/pulsarseek/position"
)

// Dispatched is that of stock.Admin.
func (d *Directory) Dispatched(ctx context.Context, partition layout.Name, subscription string) (messages int64, markDelete mark.ID, err error) {
	err = d.askBriefly(ctx, func(ctx context.Context) error {
		name, err := utils.GetTopicName(partition.String())
		if err != nil {
			return err
		}
		stats, err := d.admin.Topics().GetStatsWithContext(ctx, *name)
		if err != nil {
			return err
		}
		consumers := stats.Subscriptions[subscription].Consumers
		if len(consumers) != 1 {
			return fmt.Errorf("subscription %s has %d consumers", subscription, len(consumers))
		}
		internal, err := d.admin.Topics().GetInternalStatsWithContext(ctx, *name)
		if err != nil {
			return err
		}
		cursor, listed := internal.Cursors[subscription]
		if !listed {
			return fmt.Errorf("subscription %s has no cursor", subscription)
		}
		acknowledged, err := position.Parse(cursor.MarkDeletePosition)
		messages, markDelete = consumers[0].MsgOutCounter, mark.ID(acknowledged)
		return err
	})
	return messages, markDelete, err
}

// stockAdmin is nil without an admin client.
func (d *Directory) stockAdmin() stock.Admin {
	if d.admin == nil {
		return nil
	}
	return d
}
