package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/position"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A second claim resumes from the first owner's save, and fences it out.
func Example() {
	ctx := context.Background()
	store := checkpoint.NewMemory()
	view := checkpoint.View{Name: "orders-index", Topics: []string{"orders"}, Definition: "1"}

	_, tokens, err := store.Claim(ctx, view, []string{"orders"}, position.Set{})
	check(err)
	watermark, err := position.SetOf("orders", pulsar.NewMessageID(12, 345, 7, 0))
	check(err)
	check(store.Save(ctx, view.Name, tokens, watermark))

	record, _, err := store.Claim(ctx, view, []string{"orders"}, position.Set{})
	check(err)
	fmt.Println("resume after", record.Set)
	err = store.Save(ctx, view.Name, tokens, watermark)
	fmt.Println("first owner fenced:", errors.Is(err, checkpoint.ErrFenced))
	// Output:
	// resume after {persistent://public/default/orders=12:345:0:7}
	// first owner fenced: true
}

// A new definition is refused until a rewind begins its rebuild.
func ExampleNewFile() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "view")
	check(err)
	store := checkpoint.NewFile(filepath.Join(dir, "checkpoint.json"))
	view := checkpoint.View{Name: "orders-index", Topics: []string{"orders"}, Definition: "1"}
	_, _, err = store.Claim(ctx, view, view.Topics, position.Set{})
	check(err)

	view.Definition = "2"
	_, _, err = store.Claim(ctx, view, view.Topics, position.Set{})
	fmt.Println("refused:", errors.Is(err, checkpoint.ErrMismatch))
	check(store.Rewind(ctx, view, position.Set{}))
	record, err := store.Load(ctx, view.Name)
	check(err)
	fmt.Println("definition:", record.Definition)

	check(store.Close())
	check(os.RemoveAll(dir))
	// Output:
	// refused: true
	// definition: 2
}

// bucket stands for your own key-value storage.
type bucket struct {
	mu     sync.Mutex
	values map[string][]byte
}

func (b *bucket) Get(_ context.Context, name string) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.values[name], nil
}

func (b *bucket) CompareAndSet(_ context.Context, name string, old, next []byte) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	same := bytes.Equal(b.values[name], old)
	if same {
		b.values[name] = next
	}
	return same, nil
}

func ExampleNewStore() {
	store := checkpoint.NewStore(&bucket{values: map[string][]byte{}})
	_, err := store.Load(context.Background(), "orders-index")
	fmt.Println(err)
	// Output: no checkpoint is saved for "orders-index"
}
