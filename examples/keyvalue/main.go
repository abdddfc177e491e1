// Keyvalue keeps the newest value of each key of a topic in memory, and serves it.
//
//	go run ./examples/keyvalue -url pulsar://localhost:6650 -topic prices
//	curl localhost:8080/ready
//	curl localhost:8080/keys/tea
//
// The view dies with the process, so its checkpoint is in memory too, and each
// start replays the topic. An empty message deletes its key.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
)

func main() {
	url := flag.String("url", "pulsar://localhost:6650", "the cluster")
	topic := flag.String("topic", "prices", "the topic")
	listen := flag.String("listen", "localhost:8080", "the address to serve on")
	flag.Parse()
	if err := run(*url, *topic, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(url, topic, listen string) error {
	client, err := direct.NewClient(pulsar.ClientOptions{URL: url})
	if err != nil {
		return err
	}
	defer client.Close()
	view, routes, err := newView(client, topic)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: listen, Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() {
		defer stop()
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			served <- err
		}
		close(served)
	}()
	return errors.Join(view.Run(ctx), server.Close(), <-served)
}

func newView(client pulsar.Client, topic string) (*projection.Projection, http.Handler, error) {
	var values sync.Map
	view, err := projection.New(client, projection.Options{
		Name:   "keyvalue",
		Topics: []string{topic},
		Store:  checkpoint.NewMemory(),
		Reader: reader.Options{ReadCompacted: true},
		Handle: func(_ context.Context, m reader.Message) error {
			if len(m.Payload()) == 0 {
				values.Delete(m.Key())
			} else {
				values.Store(m.Key(), string(m.Payload())) // a copy: a payload may share memory with its batch
			}
			return nil
		},
	})
	if err != nil {
		return nil, nil, err
	}

	routes := http.NewServeMux()
	routes.Handle("GET /ready", view)
	routes.HandleFunc("GET /keys/{key...}", func(w http.ResponseWriter, r *http.Request) {
		if !view.Status().CaughtUp {
			http.Error(w, "the view is not caught up", http.StatusServiceUnavailable)
		} else if value, ok := values.Load(r.PathValue("key")); ok {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write([]byte(value.(string))) // it fails only if the caller has gone
		} else {
			http.NotFound(w, r)
		}
	})
	return view, routes, nil
}
