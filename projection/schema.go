package projection

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/retry"
	"github.com/pulsarseek/pulsarseek/internal/source"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// A schemaGuard keeps a message from being blamed when GetSchemaValue cannot reach the broker.
// It works below the handler, which may wrap that error, mark it Permanent or ignore it.
//
// It waits for the broker. Where it cannot, it ends the session, and from then on no message counts as handled.
type schemaGuard struct {
	// handlers is set while they run. A message that is kept for longer fetches as any reader's does.
	handlers atomic.Pointer[handlers]
	// failed says that a caller has been given such an error.
	failed atomic.Bool
}

// handlers are those of a session, with their context.
type handlers struct {
	session *session
	ctx     context.Context
	abort   context.CancelFunc
}

// fetch is reader.View.FetchSchema.
func (g *schemaGuard) fetch(partition string, attempt func(context.Context) error) error {
	h := g.handlers.Load()
	if h == nil {
		return attempt(context.Background())
	}
	s := h.session
	for backoff := retry.Broker(); ; {
		err := attempt(h.ctx)
		if err == nil || errors.Is(err, source.ErrNotFound) { // the broker has answered
			s.update(func(now *state) { now.errs.schema = nil })
			return err
		}
		failure := topics.Named(layout.Of(partition), fmt.Errorf("%w: %w", source.ErrSchemaUnavailable, err))
		// A transaction must not wait: it would keep its locks for as long as the outage lasts.
		if source.Lasting(err) || s.opts.HandleIn != nil {
			s.end(s.classify(failure))
		} else {
			s.log.Warn("waiting for a schema", "error", failure)
			s.update(func(now *state) { now.errs.schema = failure })
		}
		if !backoff.Wait(s.live) {
			g.failed.Store(true)
			h.abort()
			return err
		}
	}
}
