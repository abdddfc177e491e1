package projection_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
)

func TestAWaitRightAfterStartingAgainIsForTheNewRun(t *testing.T) {
	f := setUp(t, 0)
	p := viewtest.New(t, f.client, f.opts)
	waits := []func() error{
		func() error { return p.WaitCaughtUp(f.ctx) },
		func() error { return p.WaitForHead(f.ctx) },
		func() error { return p.WaitForID(f.ctx, f.topic, f.sent[len(f.sent)-1]) },
	}
	// Whether the wait or Run begins first is up to the scheduler.
	for run := range 4 * len(waits) {
		f.send(1)
		job := viewtest.Go(t, p.Run)
		require.NoError(t, waits[run%len(waits)](), "run %d", run)
		require.Equal(t, testbroker.Numbers(0, run+1), f.tally.Numbers())
		job.Stop(t)
	}
}

func TestAWaitAfterRunHasReturnedGivesANewRunASecondToStart(t *testing.T) {
	f := setUp(t, 0)
	v := f.catchUp()
	v.Stop(t)

	began := time.Now()
	require.ErrorIs(t, v.WaitCaughtUp(f.ctx), projection.ErrStopped)
	assert.GreaterOrEqual(t, time.Since(began), time.Second)
}
