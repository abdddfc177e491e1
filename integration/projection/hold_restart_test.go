package projection_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestProcessesThatStartANewViewTogetherMoveAnOldHoldBack(t *testing.T) {
	t.Parallel()
	b, ctx := testbroker.Shared(t), testbroker.Context(t)
	f := &feed{broker: &b.Broker, topic: b.Topic(t)}
	f.send(t, 30)
	opts := viewtest.Options(f.topic, new(viewtest.Tally).Handle)
	opts.Hold = true
	viewtest.CatchUp(t, b.Client(t), opts).Stop(t)
	require.True(t, holdKeeps(t, b, f.topic, f.sent[29]))
	require.NoError(t, opts.Store.Delete(ctx, viewtest.Name))

	// No save succeeds, so the checkpoint stays at From.
	opts.Shared, opts.From = true, seek.At(position.Of(f.sent[15]))
	opts.Flush = func(context.Context) error { return errors.New("the sink is down") }
	opts.StopTimeout = time.Second
	var views []viewtest.View
	for range 3 {
		views = append(views, viewtest.Start(t, b.Client(t), opts))
	}
	for _, v := range views {
		require.NoError(t, v.WaitFor(ctx, viewtest.Through(t, f.topic, f.sent[14])))
	}
	viewtest.Await(t, "the hold is at the new checkpoint", func() bool { return holdKeeps(t, b, f.topic, f.sent[15]) })
}
