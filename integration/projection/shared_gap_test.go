package projection_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

// unheldShared is a Shared view with no hold, which has handled some messages and is stopped.
func unheldShared(t *testing.T, s *scenario.Stage, handled int) *heldView {
	v := newHeldView(t, s)
	v.opts.Shared, v.opts.NoHold = true, true
	if handled > 0 {
		v.send(t, handled)
	}
	v.runOnce()
	return v
}

func (v *heldView) trimAll() {
	viewtest.Await(v.t, "the ledgers have gone", func() bool {
		v.RollLedger(v.t, v.topic)
		require.NoError(v.t, v.Controls.Sweep(testbroker.Context(v.t), v.topic))
		return v.oldest() == -1
	})
}

func TestAStandbyWaitsUntilTheOwnerHasJudgedMessagesThatCameAndWent(t *testing.T) {
	t.Parallel()
	for name, handled := range map[string]int{"after a message": 1, "in a topic that was empty": 0} {
		t.Run(name, func(t *testing.T) {
			scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
				v := unheldShared(t, s, handled)
				owner := viewtest.IdleOwner(t, s.Client, v.topic)
				standby := v.catchUp()
				v.send(t, 3)
				v.trimAll()

				briefly, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				require.ErrorAs(t, standby.WaitForHead(briefly), new(*projection.LaggingError))

				waiting := viewtest.Go(t, standby.WaitForHead)
				owner.Close()
				require.ErrorAs(t, waiting.Result(t), new(*reader.LostError))
				require.ErrorAs(t, standby.Result(t), new(*reader.LostError))

				v.opts.SkipLost = func(*reader.LostError) bool { return true }
				v.catchUp()
				second := v.catchUp()
				require.NoError(t, second.WaitForHead(testbroker.Context(t)))
				assert.Len(t, v.tally.Numbers(), handled)
			})
		})
	}
}

func TestAStandbyIsCaughtUpOnALogThatWasEmptiedBehindTheCheckpoint(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := unheldShared(t, s, 3)
		viewtest.IdleOwner(t, s.Client, v.topic)
		v.trimAll()
		assert.NoError(t, v.catchUp().WaitForHead(testbroker.Context(t)))
	})
}

func TestAMemberHasNotReachedTheHeadOfAnEmptiedLogWhileItJudgesTheStart(t *testing.T) {
	scenario.RunDirect(t, func(t *testing.T, s *scenario.Stage) {
		v := unheldShared(t, s, 1)
		v.send(t, 3)
		v.trimAll()
		found, goOn := make(chan struct{}), make(chan struct{})
		v.opts.SkipLost = func(*reader.LostError) bool { return true }
		v.opts.Reader.OnGap = func(reader.Gap) {
			close(found)
			select {
			case <-goOn:
			case <-t.Context().Done():
			}
		}
		member := viewtest.Start(t, s.Client, v.opts)
		viewtest.Receive(t, found)
		briefly, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		require.ErrorAs(t, member.WaitForHead(briefly), new(*projection.LaggingError))

		close(goOn)
		assert.NoError(t, member.WaitForHead(testbroker.Context(t)))
	})
}
