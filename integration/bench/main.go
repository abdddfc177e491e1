// Command bench measures Pulsar readers side by side on a real broker: the stock
// Go reader, both paths of this module, the Java reader and a bare socket.
//
//	go run ./integration/bench
//	go run ./integration/bench -cells '^100B/batched/1$' -readers direct -cpuprofile cpu.out
//
// It uses the cluster at PULSAR_URL and PULSAR_ADMIN_URL, or else starts a
// broker, which the cells with a round trip need. It needs a JDK and Maven, and prints Markdown.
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
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"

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
	// relay is nil on a cluster that is someone else's, which has no listener for it.
	relay *relay
}

func main() {
	cells := flag.String("cells", "", "run only the cells that match this `pattern`, such as 1KB/unbatched/16, far, limited, latency, trips, partitions or memory")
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
	for _, part := range []func(context.Context) error{b.trips, b.limitedSeeks, b.memory, b.partitions} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("\nThe run took %v.\n", time.Since(began).Round(time.Second))
	return nil
}

func (b *bench) connect(ctx context.Context) (err error) {
	settings := []string{testbroker.KeepCached}
	if os.Getenv("PULSAR_URL") == "" {
		if b.relay, err = newRelay(); err != nil {
			return err
		}
		settings = append(settings, "advertisedListeners=near:$URL,"+farListener+":"+b.relay.url(), "internalListenerName=near")
	}
	if b.broker, err = testbroker.Connect(ctx, settings...); err != nil {
		return err
	}
	if b.relay != nil {
		go b.relay.serve(b.broker.URL)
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
	if b.relay != nil {
		_ = b.relay.Close()
	}
	if b.broker != nil {
		_ = b.broker.Close()
	}
}

// withClients gives use a bench whose readers have new clients, as far from the broker as c says.
func (b *bench) withClients(c cell, use func(*bench) error) (err error) {
	own, opts := *b, b.broker.ClientOptions()
	if c.roundTrip > 0 {
		opts.URL, opts.ListenerName = b.relay.url(), farListener
		b.relay.roundTrip.Store(int64(c.roundTrip))
	}
	if own.stock, err = pulsar.NewClient(opts); err != nil {
		return err
	}
	defer own.stock.Close()
	if own.direct, err = direct.NewClient(opts); err != nil {
		return err
	}
	defer own.direct.Close()
	return use(&own)
}

// limitRate lets the broker send rateLimit messages a second from a topic, to all its readers together.
func (b *bench) limitRate(ctx context.Context, topic string) error {
	name, err := utils.GetTopicName(topic)
	if err == nil {
		err = b.broker.Admin.Topics().SetDispatchRateWithContext(ctx, *name, utils.DispatchRateData{
			DispatchThrottlingRateInMsg: rateLimit, DispatchThrottlingRateInByte: -1, RatePeriodInSecond: 1,
		})
	}
	time.Sleep(time.Second) // the broker applies a policy after it has answered
	return err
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
