package reader

import (
	"context"

	"github.com/apache/pulsar-client-go/pulsar"

	"github.com/pulsarseek/pulsarseek/internal/layout"
	"github.com/pulsarseek/pulsarseek/internal/mark"
	"github.com/pulsarseek/pulsarseek/internal/topics"
)

// Partitions returns the full names of a topic's partitions, in order. A plain topic has one.
// It subscribes to nothing and creates nothing, so the produce permission is enough too.
func Partitions(ctx context.Context, client pulsar.Client, topic string) ([]string, error) {
	s, err := newSettings(Options{Topics: []string{topic}})
	if err != nil {
		return nil, err
	}
	directory, err := topics.Open(client, s.selection, s.source, nil)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	partitions, err := directory.List(ctx, topics.FirstPatience, mark.Set{})
	return layout.Strings(partitions), err
}
