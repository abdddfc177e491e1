package sink

import (
	"context"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPipeSettlesOnlyWhatALiveReaderTook(t *testing.T) {
	reading, writing, err := os.Pipe()
	require.NoError(t, err)
	defer writing.Close()
	s := New(writing)
	_, err = s.Write([]byte("one\ntwo\n"))
	require.NoError(t, err)
	_, err = io.ReadFull(reading, make([]byte, 4))
	require.NoError(t, err)

	require.NoError(t, s.Settle(t.Context(), 4))
	ctx, cancel := context.WithTimeout(t.Context(), 2*grace)
	defer cancel()
	require.ErrorIs(t, s.Settle(ctx, 8), context.DeadlineExceeded)

	require.NoError(t, reading.Close())
	require.ErrorIs(t, s.Settle(t.Context(), 4), ErrClosed)
	_, err = s.Write([]byte("three\n"))
	require.ErrorIs(t, err, ErrClosed)
}

// That is what head does, which uses less than it takes.
func TestPipeIsNotSettledByAReaderThatTakesAllAndLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reading, writing, err := os.Pipe()
		require.NoError(t, err)
		defer writing.Close()
		s := New(writing)
		_, err = s.Write([]byte("one\ntwo\n"))
		require.NoError(t, err)
		_, err = io.ReadFull(reading, make([]byte, 8))
		require.NoError(t, err)

		time.AfterFunc(100*time.Millisecond, func() { _ = reading.Close() })
		require.ErrorIs(t, s.Settle(t.Context(), 8), ErrClosed)
	})
}
