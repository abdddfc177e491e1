package topics

import (
	"context"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/admin"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/stock"
)

// A reader can do without the admin API, so this file keeps a silent one from holding it up.

const (
	// adminPatience is how long the admin API may hold up a start or a verdict. Once it
	// has been silent for that long, it is not asked for adminRest.
	adminPatience = 5 * time.Second
	adminRest     = 30 * time.Second
)

// Storage is that of admin.API, and zero without an admin client.
func (d *Directory) Storage(ctx context.Context, partition layout.Name, origin bool) (source.Storage, error) {
	if d.admin == nil {
		return source.Storage{}, nil
	}
	var storage source.Storage
	err := d.askBriefly(ctx, func(ctx context.Context, api admin.API) (err error) {
		storage, err = api.Storage(ctx, partition, origin)
		return err
	})
	return storage, err
}

// Dispatched is that of admin.API.
func (d *Directory) Dispatched(ctx context.Context, partition layout.Name, subscription string) (messages int64, markDelete mark.ID, err error) {
	err = d.askBriefly(ctx, func(ctx context.Context, api admin.API) (err error) {
		messages, markDelete, err = api.Dispatched(ctx, partition, subscription)
		return err
	})
	return messages, markDelete, err
}

// Lacks is that of admin.API.
func (d *Directory) Lacks(ctx context.Context, partition layout.Name, ledger int64) bool {
	ctx, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	return admin.New(d.admin).Lacks(ctx, partition, ledger)
}

// askBriefly gives ask adminPatience, and does not call it while the admin API is taken for silent.
func (d *Directory) askBriefly(ctx context.Context, ask func(context.Context, admin.API) error) error {
	d.mu.Lock()
	resting := time.Since(d.adminSilent) < adminRest
	d.mu.Unlock()
	if resting {
		return admin.Silent(adminPatience)
	}

	bounded, cancel := context.WithTimeout(ctx, adminPatience)
	defer cancel()
	err := ask(bounded, admin.New(d.admin))
	outOfPatience := bounded.Err() != nil && ctx.Err() == nil
	if err == nil || !outOfPatience {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.adminSilent = time.Now()
	return admin.Silent(adminPatience)
}

// stockAdmin is nil without an admin client.
func (d *Directory) stockAdmin() stock.Admin {
	if d.admin == nil {
		return nil
	}
	return d
}
