//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

const (
	javaOrder = `{"id":0,"item":"tea"}`
	javaAPI   = `{"name":"shop","methods":[{"name":"buy","requestStreaming":true}],"sourceContext":{"fileName":"shop.proto"},"syntax":"SYNTAX_PROTO3"}`
)

// javaValues are what testdata/Clients.java writes under a schema, by topic.
var javaValues = map[string][]string{
	"native":    {javaAPI},
	"older":     {`{"methods":[{"1":"buy","3":1}],"name":"shop","sourceContext":{"1":"shop.proto"},"syntax":1}`},
	"avro":      {javaOrder},
	"json":      {javaOrder},
	"inline":    {`{"key":"k","value":` + javaOrder + `}`, `{"key":null,"value":` + javaOrder + `}`},
	"separated": {`{"key":` + javaOrder + `,"value":{"fileName":"shop.proto"}}`, `{"key":` + javaOrder + `,"value":null}`},
	"latin":     {`"é"`},
	"primitives": {
		`"é"`, `true`, `-8`, `-16`, `32`, `-9223372036854775808`, `0.1`, `"NaN"`,
		`"2026-03-04T14:00:00.123Z"`, `"2026-03-04T14:00:00.123Z"`, `"2026-03-04T14:00:00.123Z"`, `"2026-03-04T14:00:00.123456789Z"`,
		`"2026-03-04"`, `"14:00:00.123456789"`, `"2026-03-04T14:00:00.123456789"`,
	},
}

// startJava returns once the topics are written, with a function that says what Java sees in a topic.
func startJava(t *testing.T, url, prefix string) (describe func(topic string) []string) {
	cmd, err := testbroker.JavaCommand(testbroker.Context(t), "testdata/Clients.java", url, prefix)
	if errors.Is(err, testbroker.ErrUnavailable) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	lines := bufio.NewScanner(stdout)
	until := func(last string) (before []string) {
		for lines.Scan() && lines.Text() != last {
			before = append(before, lines.Text())
		}
		require.Equal(t, last, lines.Text(), before)
		return before
	}
	until("ready")
	return func(topic string) []string {
		_, err := fmt.Fprintln(stdin, topic)
		require.NoError(t, err)
		return until("end")
	}
}

func TestWhatJavaWrites(t *testing.T) {
	t.Parallel()
	b := testbroker.Shared(t)
	namespace := b.Namespace(t)
	b.REST(t, "PUT", "namespaces/"+namespace+"/schemaCompatibilityStrategy", "ALWAYS_COMPATIBLE", nil)
	prefix := "persistent://" + namespace + "/"
	written := []string{"shapes"}
	for name := range javaValues {
		written = append(written, name)
	}
	for _, name := range written {
		b.CreateTopic(t, prefix+name, 0)
		b.CreateTopic(t, prefix+name+"-copy", 0)
	}
	b.CreateTopic(t, prefix+"retry", 0)
	b.CreateTopic(t, prefix+"dead", 0)
	b.CreateTopic(t, prefix+"home", 3)
	b.Send(t, prefix+"home", testbroker.Messages{Count: 3, Key: func(int) string { return "same" }})
	describe := startJava(t, b.URL, prefix)

	t.Run("decodes", func(t *testing.T) {
		for name, values := range javaValues {
			for _, url := range []string{b.URL, b.AdminURL} {
				out, _ := succeed(t, url, "read", prefix+name, "--decode", "--format", "json")
				var got []string
				for line := range strings.Lines(out) {
					_, value, _ := strings.Cut(strings.TrimSuffix(line, "}\n"), `,"value":`)
					got = append(got, value)
				}
				assert.Equal(t, values, got, "%s at %s", name, url)
			}
		}
	})
	t.Run("is the same to Java once copied", func(t *testing.T) {
		for _, name := range written {
			_, warnings := succeed(t, b.URL, "copy", prefix+name, "--to", prefix+name+"-copy")
			assert.Empty(t, warnings)
			original := describe(prefix + name)
			assert.Len(t, original, len(javaValues[name])+map[string]int{"shapes": 12}[name], name)
			assert.Equal(t, original, describe(prefix+name+"-copy"), name)
		}
	})
	t.Run("goes home if it is a dead letter", func(t *testing.T) {
		checkRedrive(t, b, prefix+"dead", prefix+"home")
	})
}
