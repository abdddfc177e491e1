package integration

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/scenario"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestABatchMayEndInsideAnEntryAndItsPositionResumesExactly(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.PartitionedTopic(t, 2)
		s.Send(t, topic, testbroker.Messages{Count: 40, Batch: 10})
		opts := reader.Options{Topics: []string{topic}, Until: seek.Latest()}
		var got []int
		for buf := make([]reader.Message, 7); ; {
			r := s.Open(t, opts)
			_, err := r.NextBatch(ctx, nil)
			require.ErrorContains(t, err, "room for a message")
			n, err := r.NextBatch(ctx, buf)
			if err == io.EOF { //nolint:errorlint // it is promised bare
				require.Zero(t, n)
				break
			}
			require.NoError(t, err)
			require.Positive(t, n)
			for _, m := range buf[:n] {
				got = append(got, testbroker.Number(m))
			}
			last, _ := r.Position().Get(buf[n-1].Topic())
			require.Zero(t, last.Compare(buf[n-1].Position()))
			opts.From = seek.Resume(r.Position())
			require.NoError(t, r.Close())
		}
		assert.ElementsMatch(t, testbroker.Numbers(0, 40), got)
	})
}

func TestTheWatermarkIsExactInsideALargeBatch(t *testing.T) {
	scenario.Run(t, func(t *testing.T, s *scenario.Stage) {
		ctx, topic := testbroker.Context(t), s.Topic(t)
		s.Send(t, topic, testbroker.Messages{Count: 300, Batch: 300, Key: func(n int) string { return string(rune('A' + n)) }})
		r, buf := s.Open(t, reader.Options{Topics: []string{topic}, TrackDone: true}), make([]reader.Message, 200)
		n, err := r.NextBatch(ctx, buf)
		require.NoError(t, err)
		require.Equal(t, 200, n, "an entry is in hand whole")
		through, waited := r.Position(), make(chan error)
		go func() { waited <- r.WaitFor(ctx, through) }()
		for i, m := range buf {
			if i != 150 {
				r.Done(m)
				r.Done(m)
			}
		}
		status := r.Status().Partitions[0]
		assert.Equal(t, []any{buf[149].Position(), 1, buf[150].Key()}, []any{status.Watermark, status.Unfinished, status.Oldest.Key})

		r.Done(buf[150])
		require.NoError(t, <-waited)
		assert.Equal(t, through, r.Watermark())
		assert.Nil(t, r.Status().Partitions[0].Oldest, "the rest of the entry has not been handed out")
	})
}
