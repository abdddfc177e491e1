//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/pulsarseek/pulsarseek/checkpoint"
	"github.com/pulsarseek/pulsarseek/checkpoint/sqlstore"
	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/testpg"
	"github.com/pulsarseek/pulsarseek/position"
	"github.com/pulsarseek/pulsarseek/projection"
	"github.com/pulsarseek/pulsarseek/reader"
	"github.com/pulsarseek/pulsarseek/seek"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	t.Cleanup(testpg.Stop)
	runScripts(t, "testdata/script", testbroker.Shared(t), nil)
}

// A stage is what a script's own commands work with.
type stage struct {
	*testscript.TestScript
	t      testing.TB
	broker *testbroker.Real
}

const orderSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"item","type":"string"}]}`

var stageCommands = map[string]func(s stage, args []string){
	// topic VAR PARTITIONS
	"topic": func(s stage, args []string) {
		topic := testbroker.TopicName()
		s.broker.CreateTopic(s.t, topic, s.number(args[1]))
		s.Setenv(args[0], topic)
	},
	// named TOPIC PARTITIONS
	"named": func(s stage, args []string) { s.broker.CreateTopic(s.t, args[0], s.number(args[1])) },
	// send TOPIC FIRST COUNT BATCH sends numbers, and sets IDn for each.
	"send": func(s stage, args []string) {
		m := testbroker.Messages{First: s.number(args[1]), Count: s.number(args[2]), Batch: s.number(args[3])}
		for i, id := range s.broker.Send(s.t, args[0], m) {
			s.Setenv(fmt.Sprint("ID", m.First+i), position.Of(id).String())
		}
	},
	// put TOPIC KEY PAYLOAD [NAME=VALUE...] takes Go's escapes, and <null> for no payload.
	"put": func(s stage, args []string) {
		m := &pulsar.ProducerMessage{Key: s.unquote(args[1]), Properties: map[string]string{}, EventTime: time.UnixMilli(1772632800123)}
		if args[2] != "<null>" {
			m.Payload = append([]byte{}, s.unquote(args[2])...)
		}
		for _, property := range args[3:] {
			name, value, _ := strings.Cut(s.unquote(property), "=")
			m.Properties[name] = value
		}
		s.produce(args[0], nil, m)
	},
	// order TOPIC avro|json sends one order under a schema.
	"order": func(s stage, args []string) {
		var schema pulsar.Schema = pulsar.NewJSONSchema(orderSchema, nil)
		if args[1] == "avro" {
			schema = pulsar.NewAvroSchema(orderSchema, nil)
		}
		s.produce(args[0], schema, &pulsar.ProducerMessage{Value: map[string]any{"id": int64(1<<53 + 1), "item": "tea"}})
	},
	// misfit TOPIC sends bytes that do not fit the schema of an Avro order.
	"misfit": func(s stage, args []string) {
		s.produce(args[0], pulsar.NewAvroSchema(orderSchema, nil), &pulsar.ProducerMessage{Payload: []byte("\x02\x7fbad")})
	},
	// typed TOPIC native|older|bare|int sends a google.protobuf.Api, or the number 7.
	"typed": func(s stage, args []string) {
		api := &apipb.Api{Name: "shop", Methods: []*apipb.Method{{Name: "buy"}}}
		payload, err := proto.MarshalOptions{Deterministic: true}.Marshal(api)
		s.Check(err)
		m := &pulsar.ProducerMessage{Payload: payload}
		if args[1] == "int" {
			m = &pulsar.ProducerMessage{Value: int32(7)}
		}
		s.produce(args[0], map[string]pulsar.Schema{
			"native": pulsar.NewProtoNativeSchemaWithMessage(api, nil), "int": pulsar.NewInt32Schema(nil),
			"older": pulsar.NewProtoSchema(`{"type":"record","name":"Api","fields":[{"name":"name","type":"string"}]}`, nil),
		}[args[1]], m)
	},
	// descriptors FILE writes the descriptor set of google.protobuf.Api.
	"descriptors": func(s stage, args []string) {
		var stored pulsar.ProtoNativeSchemaData
		s.Check(json.Unmarshal([]byte(pulsar.NewProtoNativeSchemaWithMessage(&apipb.Api{}, nil).Schema), &stored))
		s.Check(os.WriteFile(s.MkAbs(args[0]), stored.FileDescriptorSet, 0o600))
	},
	// deduplicating VAR makes a topic with deduplication, in a new NAMESPACE.
	"deduplicating": func(s stage, args []string) {
		topic := deduplicating(s.t, s.broker, 0)
		s.Setenv(args[0], topic)
		s.Setenv("NAMESPACE", layout.Of(topic).Namespace())
	},
	// instant VAR
	"instant": func(s stage, args []string) { s.Setenv(args[0], testbroker.Instant().UTC().Format(time.RFC3339Nano)) },
	"compact": func(s stage, args []string) { s.broker.Compact(s.t, args[0]) },
	"roll":    func(s stage, args []string) { s.broker.RollLedger(s.t, args[0]) },
	// grow TOPIC PARTITIONS
	"grow": func(s stage, args []string) { s.broker.GrowTopic(s.t, args[0], s.number(args[1])) },
	// trim TOPIC ID
	"trim": func(s stage, args []string) {
		id, err := position.Parse(args[1])
		s.Check(err)
		s.broker.Trim(s.t, args[0], id.MessageID())
	},
	// rest PATH prints a list from the admin API.
	"rest": func(s stage, args []string) {
		var names []string
		s.broker.REST(s.t, "GET", args[0], nil, &names)
		_, _ = fmt.Fprintln(s.Stdout(), strings.Join(names, "\n"))
	},
	"delete": func(s stage, args []string) { s.broker.Delete(s.t, args[0]) },
	// database VAR
	"database": func(s stage, args []string) { s.Setenv(args[0], testpg.URL(s.t)) },
	// pooled VAR puts PgBouncer in front of that database.
	"pooled": func(s stage, args []string) { s.Setenv(args[0], testpg.Pooled(s.t, s.Getenv(args[0]))) },
	// project URL NAME [TOPIC...] runs a projection with a hold, up to the head. It heeds PATTERN and COMPACTED.
	"project": func(s stage, args []string) {
		store, err := sqlstore.New(testpg.Open(s.t, args[0]), sqlstore.Options{})
		s.Check(err)
		p, err := projection.New(s.broker.Client(s.t), projection.Options{
			Name: args[1], Topics: args[2:], Pattern: s.Getenv("PATTERN"), Definition: "7", Store: store, Hold: true, Until: seek.Latest(),
			Reader: reader.Options{ReadCompacted: s.Getenv("COMPACTED") != ""},
			Handle: func(context.Context, reader.Message) error { return nil },
		})
		s.Check(err)
		s.Check(p.Run(testbroker.Context(s.t)))
	},
	// forget URL NAME makes a record like one from before they said how their view reads.
	"forget": func(s stage, args []string) {
		store, err := sqlstore.New(testpg.Open(s.t, args[0]), sqlstore.Options{})
		s.Check(err)
		_, err = store.Update(s.t.Context(), args[1], func(record *checkpoint.Record) error {
			record.Reading = nil
			return nil
		})
		s.Check(err)
	},
	// advance FILE TOPIC moves a checkpoint far past the head.
	"advance": func(s stage, args []string) {
		file := checkpoint.NewFile(s.MkAbs(args[0]))
		record, err := file.Load(s.t.Context(), defaultName)
		s.Check(err)
		far, err := position.SetOf(args[1], pulsar.NewMessageID(1<<50, 0, -1, 0))
		s.Check(errors.Join(err, file.Rewind(s.t.Context(), record.View, far), file.Close()))
	},
	// exits CODE COMMAND...
	"exits": func(s stage, args []string) {
		var exit *exec.ExitError
		if err := s.Exec(args[1], args[2:]...); !errors.As(err, &exit) || exit.ExitCode() != s.number(args[0]) {
			s.Fatalf("want exit code %s, got: %v", args[0], err)
		}
	},
	// prints [-sorted] N... wants exactly these numbers on standard output.
	"prints": func(s stage, args []string) {
		got := numbersIn(s.t, s.ReadFile("stdout"))
		if len(args) > 0 && args[0] == "-sorted" {
			args = args[1:]
			slices.Sort(got)
		}
		if want := fmt.Sprint(args); fmt.Sprint(got) != want {
			s.Fatalf("want %s, got %v", want, got)
		}
	},
	// until COMMAND... runs a command until it succeeds.
	"until": func(s stage, args []string) {
		for ctx := testbroker.Context(s.t); s.Exec(args[0], args[1:]...) != nil; time.Sleep(50 * time.Millisecond) {
			s.Check(ctx.Err())
		}
	},
	// expand FILE fills in the variables in a file.
	"expand": func(s stage, args []string) {
		s.Check(os.WriteFile(s.MkAbs(args[0]), []byte(os.Expand(s.ReadFile(args[0]), s.Getenv)), 0o600))
	},
}

type stageKey struct{}

func runScripts(t *testing.T, dir string, broker *testbroker.Real, variables map[string]string) {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range stageCommands {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) {
			command(stage{ts, ts.Value(stageKey{}).(testing.TB), broker}, args)
		}
	}
	bin, closed := install(t), closedAddress(t)
	testscript.Run(t, testscript.Params{Dir: dir, Cmds: commands, Deadline: time.Now().Add(3 * testbroker.Patience), Setup: func(env *testscript.Env) error {
		env.Values[stageKey{}] = env.T()
		env.Vars = append(env.Vars, environment(broker.URL)...)
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		env.Setenv("ADMIN", broker.AdminURL)
		env.Setenv("CLOSED", closed)
		env.Setenv("UNUSED", testbroker.TopicName())
		for name, value := range variables {
			env.Setenv(name, value)
		}
		return nil
	}})
}

// closedAddress refuses connections. It is the calling end of a connection that
// lasts as long as the test, so nobody else can listen there.
func closedAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.DialContext(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	for _, c := range []io.Closer{listener, conn} {
		t.Cleanup(func() { _ = c.Close() })
	}
	return conn.LocalAddr().String()
}

func (s stage) number(text string) int {
	n, err := strconv.Atoi(text)
	s.Check(err)
	return n
}

func (s stage) unquote(text string) string {
	text, err := strconv.Unquote(`"` + text + `"`)
	s.Check(err)
	return text
}

func (s stage) produce(topic string, schema pulsar.Schema, m *pulsar.ProducerMessage) {
	// The Go producer writes a schema's version only into a batch. BATCHED chooses.
	producer, err := s.broker.Client(s.t).CreateProducer(pulsar.ProducerOptions{
		Topic: topic, Name: "shop", Schema: schema, DisableBatching: s.Getenv("BATCHED") == "",
	})
	s.Check(err)
	defer producer.Close()
	id, err := producer.Send(testbroker.Context(s.t), m)
	s.Check(err)
	s.Setenv("ID", position.Of(id).String())
}
