package testbroker

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// leakGrace covers a stock client's background clean-up, which can last for its
// operation timeout. Only a run that leaks waits for all of it.
const leakGrace = 75 * time.Second

// notOurs are goroutines that the code under test cannot end.
var notOurs = []goleak.Option{
	// The stock client starts a timer for each chunked message.
	goleak.IgnoreAnyFunction("github.com/apache/pulsar-client-go/pulsar.(*chunkedMsgCtxMap).discardChunkIfExpire"),
	// A stock producer's send timer runs out once more after Close.
	goleak.IgnoreAnyFunction("github.com/apache/pulsar-client-go/pulsar.(*partitionProducer).failTimeoutMessages"),
	// The stock client strands a request that is queued as the client is closed under it.
	goleak.IgnoreAnyFunction("github.com/apache/pulsar-client-go/pulsar.(*partitionConsumer).getLastMessageIDAndMarkDeletePosition"),
	// If that request is HasNext's, these two wait for it.
	goleak.IgnoreAnyFunction("github.com/apache/pulsar-client-go/pulsar.(*consumer).hasNext"),
	goleak.IgnoreAnyFunction("github.com/apache/pulsar-client-go/pulsar.(*consumer).hasNext.func2"),
	// The admin client has no Close.
	goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
	goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
	// Brokers stay up during the check, so that background clean-up can reach them.
	goleak.IgnoreAnyFunction("github.com/pulsarseek/pulsarseek/internal/testing/testbroker.(*javaServer).start.func1"),
	goleak.IgnoreAnyFunction("github.com/testcontainers/testcontainers-go.(*Reaper).connect.func1"),
}

// Main is a TestMain. It runs the tests, closes the brokers of Shared and Lazy,
// and fails if a goroutine is left that none of ignore excuses.
func Main(m *testing.M, ignore ...goleak.Option) {
	// These tests mostly wait, so more can run at once than there are cores. The
	// command line is parsed later, and wins.
	_ = flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0))))
	code := m.Run()
	var err error
	lasting.Lock()
	if code == 0 {
		err = Leaks(ignore...)
	}
	for _, b := range lasting.brokers {
		err = errors.Join(err, b.Close())
	}
	lasting.Unlock()
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

// Leaks waits for all other goroutines to end, and describes those that do not.
// A test that calls it is not parallel, and passes a goleak.IgnoreCurrent that
// it took at its start.
func Leaks(ignore ...goleak.Option) error {
	ctx, cancel := context.WithTimeout(context.Background(), leakGrace)
	defer cancel()
	ignore = append(ignore, notOurs...)
	return poll(ctx, func() error { return goleak.Find(ignore...) })
}
