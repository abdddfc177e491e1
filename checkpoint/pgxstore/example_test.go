package pgxstore_test

import (
	"context"
	"log"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pulsarseek/pulsarseek/checkpoint/pgxstore"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

func copyingView(pool *pgxpool.Pool) (projection.Options, error) {
	store, err := pgxstore.New(pool, pgxstore.Options{})
	opts := projection.Options{
		Name: "history", Topics: []string{"prices"},
		HandleIn: store.Handler(func(ctx context.Context, tx pgx.Tx, batch []reader.Message) error {
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"prices"}, []string{"item", "price"},
				pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) {
					return []any{batch[i].Key(), string(batch[i].Payload())}, nil
				}))
			return err
		}),
	}
	return opts, err
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Each message becomes one row, however often the process is killed.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	check(err)
	defer pool.Close()
	client, err := direct.NewClient(pulsar.ClientOptions{URL: "pulsar://localhost:6650"})
	check(err)
	defer client.Close()

	opts, err := copyingView(pool)
	check(err)
	view, err := projection.New(client, opts)
	check(err)
	check(view.Run(ctx))
}
