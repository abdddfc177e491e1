package projection_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestEachMessageOfATransactionHasItsOwnAttempts(t *testing.T) {
	f := setUp(t, 0)
	f.send(10)
	rows := f.inSQLite()
	failed := map[int]bool{}
	f.opts.Retry = atOnce(3)
	f.opts.SkipFailed = func(*projection.HandlerError) bool { return true }
	f.opts.HandleTx = func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
		n := testbroker.Number(batch[0])
		if len(batch) > 1 || !failed[n] { // alone, each message fails just once
			failed[n] = len(batch) == 1
			return errBroken
		}
		return addUp(ctx, tx, batch)
	}
	f.catchUp()
	assert.Equal(t, testbroker.Numbers(0, 10), rows())
}
