package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
	"github.com/pulsarseek/pulsarseek/internal/testing/testport"
	"github.com/pulsarseek/pulsarseek/internal/wire"
	"github.com/pulsarseek/pulsarseek/pulsartest"
)

func TestMain(m *testing.M) { testbroker.Main(m) }

func takeTour(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), args, &out), out.String())
	assert.Equal(t, []string{
		"  read     [5 6 7 8 9]", "  HasNext  false",
		"  read     [7 8 9]", "  HasNext  false",
		"  read     [0 1 2 3]",
		"  read     [4 5 6 7 8 9 10 11]", "  HasNext  false",
		"  HasNext  false", "  HasNext  false",
		"  HasNext  true", "  read     [12]", "  HasNext  false",
	}, regexp.MustCompile(`(?m)^  .*$`).FindAllString(out.String(), -1))
	assert.Contains(t, out.String(), "Drop the connection")
	return out.String()
}

func TestTheTourNeedsNothingButGo(t *testing.T) {
	assert.Contains(t, takeTour(t), "Broker: in memory")
}

func TestOnARealClusterTheTourLeavesOneTopicAndNamesIt(t *testing.T) {
	b := testbroker.Shared(t)
	namespace := b.Namespace(t)
	out := takeTour(t, "-url", b.URL, "-namespace", namespace)
	assert.Contains(t, out, "Broker: the real cluster at "+b.URL)

	var topics, subscriptions []string
	b.REST(t, "GET", "persistent/"+namespace, nil, &topics)
	require.Len(t, topics, 1)
	assert.Contains(t, out, "pulsar-admin topics delete "+topics[0])
	require.Eventually(t, func() bool {
		b.REST(t, "GET", topics[0]+"/subscriptions", nil, &subscriptions)
		return len(subscriptions) == 0
	}, testbroker.Patience, 10*time.Millisecond)
	b.Delete(t, topics[0])
}

func TestTheRelayCarriesAndDropsEveryConnection(t *testing.T) {
	broker := pulsartest.New(t, pulsartest.Options{})
	r, err := startRelay(t.Context(), broker.URL())
	require.NoError(t, err)
	defer r.close()
	conn, err := dial(t.Context(), r.url)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write(wire.AppendFrame(wire.AppendFrame(nil, &wire.Connect{}), &wire.Lookup{Topic: "t"}))
	require.NoError(t, err)

	in := wire.NewReader(conn)
	_, err = in.Next()
	require.NoError(t, err)
	found, err := in.Next()
	require.NoError(t, err)
	assert.Equal(t, r.url, found.(*wire.LookupResponse).URL)
	r.drop()
	_, err = in.Next()
	assert.Error(t, err)
}

func TestMistakesNameTheirRemedy(t *testing.T) {
	closed, err := testport.Reserve(1)
	require.NoError(t, err)
	defer closed.Release()
	strict := pulsartest.New(t, pulsartest.Options{NoAutoCreate: true})
	for want, args := range map[string][]string{
		"give a cluster with -url":    {strict.URL()},
		"write tenant/namespace":      {"-namespace", "orders"},
		"check -url":                  {"-url", "pulsar://" + testport.Address(closed.Ports[0])},
		"creates topics on first use": {"-url", strict.URL()},
	} {
		assert.ErrorContains(t, run(t.Context(), args, &strings.Builder{}), want)
	}
}
