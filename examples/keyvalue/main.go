// Keyvalue keeps the newest value of each key of a topic in memory, and serves it.
// An empty message deletes its key.
//
//	go run ./examples/keyvalue -url pulsar://localhost:6650 -topic prices
//	curl localhost:8080/ready
//	curl localhost:8080/keys/tea
package main

import (
	"context"
	"flag"
	"log"
	"net/http"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/table"
)

func main() {
	url := flag.String("url", "pulsar://localhost:6650", "the cluster")
	topic := flag.String("topic", "prices", "the topic")
	listen := flag.String("listen", "localhost:8080", "the address to serve on")
	flag.Parse()
	client, err := direct.NewClient(pulsar.ClientOptions{URL: *url})
	if err != nil {
		log.Fatal(err)
	}
	values, err := table.Open(context.Background(), client, table.Options[[]byte]{Topics: []string{*topic}})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(*listen, routes(values)))
}

func routes(values *table.Table[[]byte]) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /ready", values)
	mux.HandleFunc("GET /keys/{key...}", func(w http.ResponseWriter, r *http.Request) {
		if value, ok := values.Get(r.PathValue("key")); ok {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(value) // it fails only if the caller has gone
		} else {
			http.NotFound(w, r)
		}
	})
	return mux
}
