// Command bench measures Pulsar readers side by side on a real broker: the stock
// Go reader, both paths of this module, the Java reader and a bare socket.
//
//	go run ./integration/bench
//	go run ./integration/bench -cells '^100B/batched/1$' -readers direct -cpuprofile cpu.out
//
// It uses the cluster at PULSAR_URL and PULSAR_ADMIN_URL, or else starts a
// broker. It needs a JDK and Maven, and prints Markdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/direct"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

// A bench is one run of the command.
type bench struct {
	cells, readers *regexp.Regexp
	rounds         int
	scale          float64
	profile        string

	broker *testbroker.Real
	// The producer has a client of its own, so that it shares no connection with a reader.
	sender, stock, direct pulsar.Client
	java                  *java
}

func main() {
	cells := flag.String("cells", "", "run only the cells that match this `pattern`, such as 1KB/unbatched/16, latency or memory")
	readers := flag.String("readers", "", "run only the readers whose names match this `pattern`")
	rounds := flag.Int("rounds", 5, "how often to read each cell; the median counts")
	scale := flag.Float64("scale", 1, "multiply the numbers of messages and samples by this")
	profile := flag.String("cpuprofile", "", "write a CPU profile of reading the last throughput cell to this `file`")
	flag.Parse()
	if err := run(*cells, *readers, *rounds, *scale, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(cells, readers string, rounds int, scale float64, profile string) (err error) {
	if rounds < 1 || scale <= 0 {
		return errors.New("-rounds and -scale must be above zero")
	}
	b := &bench{rounds: rounds, scale: scale, profile: profile}
	if b.cells, err = regexp.Compile(cells); err != nil {
		return fmt.Errorf("-cells: %w", err)
	}
	if b.readers, err = regexp.Compile(readers); err != nil {
		return fmt.Errorf("-readers: %w", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	began := time.Now()
	defer b.close()
	if err := b.connect(ctx); err != nil {
		return err
	}

	fmt.Printf("%s on %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	rates, err := b.throughput(ctx)
	if err != nil {
		return err
	}
	delays, err := b.latency(ctx)
	if err != nil {
		return err
	}
	printGoals(rates)
	printSeekGoal(delays)
	printBehind(rates, delays)
	if err := b.memory(ctx); err != nil {
		return err
	}
	fmt.Printf("\nThe run took %v.\n", time.Since(began).Round(time.Second))
	return nil
}

func (b *bench) connect(ctx context.Context) (err error) {
	if b.broker, err = testbroker.Connect(ctx, keepCached); err != nil {
		return err
	}
	if b.sender, err = pulsar.NewClient(b.broker.ClientOptions()); err != nil {
		return err
	}
	if b.stock, err = pulsar.NewClient(b.broker.ClientOptions()); err != nil {
		return err
	}
	if b.direct, err = direct.NewClient(b.broker.ClientOptions()); err != nil {
		return err
	}
	if b.readers.MatchString(javaReader) {
		b.java, err = startJava(ctx, b.broker.URL)
	}
	return err
}

func (b *bench) close() {
	if b.java != nil {
		b.java.close()
	}
	for _, client := range []pulsar.Client{b.sender, b.stock, b.direct} {
		if client != nil {
			client.Close()
		}
	}
	if b.broker != nil {
		_ = b.broker.Close()
	}
}

func (b *bench) scaled(n int) int { return max(int(float64(n)*b.scale), 1) }

// withTopic makes a topic for the length of a call. One partition means a plain topic.
func (b *bench) withTopic(ctx context.Context, partitions int, use func(topic string) error) error {
	topic := testbroker.TopicName()
	if partitions == 1 {
		partitions = 0
	}
	if err := b.broker.Controls.CreateTopic(ctx, topic, partitions); err != nil {
		return err
	}
	return errors.Join(use(topic), b.broker.Controls.Delete(context.WithoutCancel(ctx), topic))
}

// quantile sorts values, which must not be empty.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

func progress(cell string) { fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), cell) }
