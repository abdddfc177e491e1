package topics

import (
	"context"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/source"
)

// A staleBroker lists nothing, though each partition has its own answer about the head.
type staleBroker struct {
	source.Source
	heads map[layout.Name]headAnswer
}

type headAnswer struct {
	source.Partition
	head mark.ID
	err  error
}

func (staleBroker) Topics(context.Context, string, string) ([]layout.Name, error) { return nil, nil }
func (b staleBroker) Partition(name layout.Name) source.Partition                 { return b.heads[name] }
func (a headAnswer) Last(context.Context) (mark.ID, error)                        { return a.head, a.err }
func (headAnswer) Close()                                                         {}

type staleClient struct {
	pulsar.Client
	source.Provider
	broker staleBroker
}

func (c staleClient) ReadSource(source.Config) (source.Source, error) { return c.broker, nil }

func TestAPartitionThatAListingLacksIsGoneOnlyIfItsBrokerAgrees(t *testing.T) {
	name := layout.Of("persistent://public/default/orders-partition-1")
	for text, c := range map[string]struct {
		answer       headAnswer
		listed, gone []layout.Name
	}{
		"it has a message": {answer: headAnswer{head: mark.NewID(3, 0, 0, 1)}, listed: []layout.Name{name}},
		"it is not found":  {answer: headAnswer{err: source.ErrNotFound}, gone: []layout.Name{name}},
		"it looks empty":   {gone: []layout.Name{name}},
		"it will not say":  {answer: headAnswer{err: source.ErrDenied}},
	} {
		t.Run(text, func(t *testing.T) {
			selection, err := layout.Select(nil, ".*")
			require.NoError(t, err)
			d, err := Open(staleClient{broker: staleBroker{heads: map[layout.Name]headAnswer{name: c.answer}}}, selection, source.Config{}, nil)
			require.NoError(t, err)

			atOpen, openErr := d.Layout(t.Context(), 0, mark.NewSet(mark.Progress{Partition: name}))
			later, laterErr := d.Discover(t.Context(), []layout.Name{name})
			if c.listed == nil && c.gone == nil {
				assert.ErrorIs(t, openErr, source.ErrDenied)
				assert.ErrorIs(t, laterErr, source.ErrDenied)
				return
			}
			require.NoError(t, openErr)
			require.NoError(t, laterErr)
			want := layout.Changes{New: c.listed, Gone: c.gone}
			assert.Equal(t, want, atOpen.Start([]layout.Name{name}))
			assert.Equal(t, want, later.Changes([]layout.Known{{Name: name}}))
		})
	}
}
