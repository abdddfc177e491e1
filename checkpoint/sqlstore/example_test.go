package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/position"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A batch's writes and its checkpoint commit together.
func ExampleStore_In() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:") // or sql.Open("pgx", "postgres://...")
	check(err)
	db.SetMaxOpenConns(1) // each connection would have its own database in memory
	store, err := sqlstore.New(db, sqlstore.Options{})
	check(err)

	view := checkpoint.View{Name: "totals", Topics: []string{"orders"}}
	_, tokens, err := store.Claim(ctx, view, []string{"orders"}, position.Set{})
	check(err)
	processed, err := position.SetOf("orders", pulsar.NewMessageID(7, 41, -1, 0))
	check(err)

	tx, err := store.Begin(ctx)
	check(err)
	_, err = tx.ExecContext(ctx, "CREATE TABLE totals AS SELECT 42 AS orders")
	check(err)
	check(store.In(tx).Save(ctx, view.Name, tokens, processed))
	_ = tx.Commit() // suppose that its reply was lost

	// Claiming again settles the doubt. Later saves need the tokens that it returns.
	record, _, err := store.Claim(ctx, view, []string{"orders"}, position.Set{})
	check(err)
	fmt.Println("committed:", record.Set.Covers(processed))
	check(db.Close())
	// Output: committed: true
}
