package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/reader"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

var messageLine = regexp.MustCompile(`(?m)^\d{4}-\S+Z  \d+:\d+:\S+  "(.*)"$`)

// payloads runs the program, and returns the payloads that it printed.
func payloads(t *testing.T, args ...string) (printed []string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(testbroker.Context(t), args, &out))
	for _, match := range messageLine.FindAllStringSubmatch(out.String(), -1) {
		printed = append(printed, match[1])
	}
	return printed
}

func replaysTheSample(t *testing.T, url, adminURL string) {
	t.Setenv("PULSAR_URL", url)
	t.Setenv("PULSAR_ADMIN_URL", adminURL)
	assert.Equal(t, []string{
		"order 4", "order 5", "order 6", "order 7", "order 8", "order 9",
		"order 7", "order 8", "order 9",
	}, payloads(t))
	assert.Equal(t, []string{"order 9"}, payloads(t, "-from", "last 1"))
}

func TestSampleDataNeedsNothingButGo(t *testing.T) { replaysTheSample(t, "", "") }

func TestSampleDataIsReplayedOnARealClusterAndLeavesNoTopic(t *testing.T) {
	b := testbroker.Shared(t)
	replaysTheSample(t, b.URL, b.AdminURL)
	var topics []string
	b.REST(t, "GET", "persistent/public/default", nil, &topics)
	assert.NotContains(t, strings.Join(topics, " "), "pulsarseek-replay-")
}

func TestYourTopicIsReplayedFromATimeOrAnID(t *testing.T) {
	b := testbroker.Shared(t)
	topic := b.Topic(t)
	ids := b.Send(t, topic, testbroker.Messages{Count: 3, Batch: 3})
	middle := testbroker.Instant()
	b.Send(t, topic, testbroker.Messages{First: 3, Count: 2})

	assert.Equal(t, []string{"0", "1", "2", "3", "4"}, payloads(t, "-url", b.URL, "-topic", topic))
	assert.Equal(t, []string{"3", "4"}, payloads(t, "-url", b.URL, "-topic", topic, "-from", middle.Format(time.RFC3339Nano)))
	assert.Equal(t, []string{"2", "3", "4"}, payloads(t, "-url", b.URL, "-topic", topic, "-from", ids[2].String()))
	assert.ErrorIs(t, run(testbroker.Context(t), []string{"-url", b.URL, "-topic", topic + "-typo"}, io.Discard), reader.ErrNotFound)
}

func TestBadArgumentsAreExplained(t *testing.T) {
	for want, args := range map[string][]string{
		"both -url and -topic": {"-topic", "orders"},
		"is not a flag":        {"orders"},
		"id:14:00":             {"-from", "14:00"},
	} {
		assert.ErrorContains(t, run(t.Context(), args, io.Discard), want)
	}
}
