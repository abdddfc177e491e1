package docs

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/viewtest"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/pulsartest"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
	"github.com/pulsarseek/pulsarseek/table"
)

// Each function here stands whole in recipes.md, and is run by the example or test after it.

func printAll(ctx context.Context, client pulsar.Client) error {
	r, err := reader.Compat(client, pulsar.ReaderOptions{ // was: client.CreateReader(...)
		Topic: "prices", StartMessageID: pulsar.EarliestMessageID(),
	})
	if err != nil {
		return err
	}
	defer r.Close()
	for r.HasNext() {
		m, err := r.Next(ctx)
		if err != nil {
			return err
		}
		fmt.Println(m.Key(), string(m.Payload()))
	}
	return nil
}

func replay(ctx context.Context, client pulsar.Client, from, until time.Time) error {
	r, err := reader.Open(ctx, client, reader.Options{
		Topics: []string{"prices"}, From: seek.Time(from), Until: seek.Time(until),
		OnGap: func(gap reader.Gap) { log.Println(gap) },
	})
	if err != nil {
		return err
	}
	defer r.Close()
	for m, err := range r.All(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(m.Key(), string(m.Payload()))
	}
	return nil
}

func Example_read() {
	client, stop := viewtest.Demo("tea=3", "jam=4")
	defer stop()
	ctx := context.Background()
	viewtest.Check(printAll(ctx, client))
	viewtest.Check(replay(ctx, client, time.Now().Add(-time.Hour), time.Now().Add(time.Millisecond)))
	// Output:
	// tea 3
	// jam 4
	// tea 3
	// jam 4
}

func printNew(ctx context.Context, client pulsar.Client, path string) error {
	store := checkpoint.NewFile(path)
	defer store.Close()
	view, err := projection.New(client, projection.Options{
		Name: "printer", Topics: []string{"prices"}, Store: store,
		Until: seek.Latest(), // leave it out to follow the topic until ctx ends
		Handle: func(_ context.Context, m reader.Message) error {
			_, err := fmt.Println(m.Key(), string(m.Payload()))
			return err
		},
	})
	if err != nil {
		return err
	}
	return view.Run(ctx)
}

func printBatch(ctx context.Context, client pulsar.Client, saved []byte) ([]byte, error) {
	opts := reader.Options{Topics: []string{"prices"}, Until: seek.Latest()}
	if saved != nil {
		var at position.Set
		if err := json.Unmarshal(saved, &at); err != nil {
			return nil, err
		}
		opts.From = seek.Resume(at)
	}
	r, err := reader.Open(ctx, client, opts)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	batch := make([]reader.Message, 100)
	n, err := r.NextBatch(ctx, batch)
	if err != nil && err != io.EOF { //nolint:errorlint // the end is a bare io.EOF
		return nil, err
	}
	for _, m := range batch[:n] {
		fmt.Println(m.Key(), string(m.Payload()))
	}
	return json.Marshal(r.Position())
}

func Example_resume() {
	client, stop := viewtest.Demo("tea=3")
	defer stop()
	dir, err := os.MkdirTemp("", "recipe")
	viewtest.Check(err)
	defer os.RemoveAll(dir)
	var saved []byte
	for range 2 {
		viewtest.Check(printNew(context.Background(), client, filepath.Join(dir, "printer.json")))
		saved, err = printBatch(context.Background(), client, saved)
		viewtest.Check(err)
	}
	// Output:
	// tea 3
	// tea 3
}

type Price struct{ Cents int }

func priceOfTea(ctx context.Context, client pulsar.Client) error {
	prices, err := table.Open(ctx, client, table.Options[Price]{Topics: []string{"prices"}})
	if err != nil {
		return err
	}
	defer prices.Close() // it stays current until then
	price, ok := prices.Get("tea")
	fmt.Println(price.Cents, ok)
	return nil
}

func setPrice(ctx context.Context, producer pulsar.Producer, prices *table.Table[Price]) error {
	id, err := producer.Send(ctx, &pulsar.ProducerMessage{Key: "tea", Payload: []byte(`{"cents":320}`)})
	if err != nil {
		return err
	}
	return prices.WaitForID(ctx, "prices", id) // from here on, Get shows it
}

func Example_table() {
	client, stop := viewtest.Demo(`tea={"cents":300}`)
	defer stop()
	ctx := context.Background()
	viewtest.Check(priceOfTea(ctx, client))
	prices, err := table.Open(ctx, client, table.Options[Price]{Topics: []string{"prices"}})
	viewtest.Check(err)
	defer prices.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: "prices"})
	viewtest.Check(err)
	viewtest.Check(setPrice(ctx, producer, prices))
	fmt.Println(prices.Get("tea"))

	mux, answer := http.NewServeMux(), httptest.NewRecorder()
	mux.Handle("/ready", prices) // 200 when caught up, and otherwise 503
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/ready", nil))
	fmt.Println(answer.Code)
	// Output:
	// 300 true
	// {320} true
	// 200
}

func keepHistory(ctx context.Context, client pulsar.Client, db *sql.DB) error {
	store, err := sqlstore.New(db, sqlstore.Options{})
	if err != nil {
		return err
	}
	view, err := projection.New(client, projection.Options{
		Name: "history", Topics: []string{"prices"}, Store: store,
		HandleTx: func(ctx context.Context, tx *sql.Tx, batch []reader.Message) error {
			for _, m := range batch {
				_, err := tx.ExecContext(ctx, `INSERT INTO history (item, price) VALUES ($1, $2)`, m.Key(), string(m.Payload()))
				if err != nil {
					return err
				}
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	return view.Run(ctx) // until ctx ends
}

func TestTheSQLRecipeWritesEachMessageOnce(t *testing.T) {
	client, stop := viewtest.Demo("tea=3", "tea=4")
	defer stop()
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "view.db")+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE history (item TEXT, price TEXT)`)
	require.NoError(t, err)
	job, rows := viewtest.Go(t, func(ctx context.Context) error { return keepHistory(ctx, client, db) }), 0
	viewtest.Await(t, "both are there", func() bool { return db.QueryRow(`SELECT count(*) FROM history`).Scan(&rows) == nil && rows >= 2 })
	job.Stop(t)
	require.Equal(t, 2, rows)
}

func watchTenants(ctx context.Context, client pulsar.Client, store checkpoint.Store) (*projection.Projection, <-chan error, error) {
	view, err := projection.New(client, projection.Options{
		Name: "tenants", Pattern: "prices-[^-]+", Store: store,
		Handle: func(_ context.Context, m reader.Message) error {
			fmt.Println(m.Topic(), m.Key())
			return nil
		},
	})
	if err != nil {
		return nil, nil, err
	}
	stopped := make(chan error, 1)
	go func() { stopped <- view.Run(ctx) }()
	return view, stopped, view.WaitCaughtUp(ctx)
}

func Example_pattern() {
	client, stop := viewtest.Demo("tea=3")
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	view, stopped, err := watchTenants(ctx, client, checkpoint.NewMemory())
	viewtest.Check(err)
	for _, topic := range []string{"prices-acme", "prices-acme-billing-DLQ"} {
		producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic})
		viewtest.Check(err)
		_, err = producer.Send(ctx, &pulsar.ProducerMessage{Key: "jam", Payload: []byte("4")})
		viewtest.Check(errors.Join(err, view.WaitForHead(ctx)))
	}
	cancel()
	viewtest.Check(<-stopped)
	// Output:
	// persistent://public/default/prices-acme jam
}

func TestAPriceThatIsSentDuringAnOutageArrives(t *testing.T) {
	broker := pulsartest.New(t, pulsartest.Options{})
	require.NoError(t, broker.CreateTopic("prices", 0)) // 0: no partitions
	client, err := direct.NewClient(pulsar.ClientOptions{URL: broker.URL()})
	require.NoError(t, err)
	defer client.Close()
	prices, err := table.Open(t.Context(), client, table.Options[string]{Topics: []string{"prices"}})
	require.NoError(t, err)
	defer prices.Close()

	broker.Crash()
	_, err = broker.Append("prices", pulsartest.Entry{Messages: []pulsartest.Message{{Key: "tea", Payload: []byte("3")}}})
	require.NoError(t, err)
	broker.Restart()

	require.NoError(t, prices.WaitForHead(t.Context()))
	require.Equal(t, 1, prices.Len())
}
