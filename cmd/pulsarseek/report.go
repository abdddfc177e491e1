package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/pulsarseek/pulsarseek/cmd/pulsarseek/internal/render"
	"github.com/pulsarseek/pulsarseek/position"
)

// A reportFormat is the --format of every command but read.
type reportFormat struct{ json bool }

func (f *reportFormat) addFlag(command *cobra.Command) {
	command.Flags().Var(f, "format", "the `FORMAT`: text or json")
	suggest(command, "format", "text", "json")
}

func (f *reportFormat) Type() string { return "format" }

func (f *reportFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (f *reportFormat) Set(text string) error {
	if f.json = strings.EqualFold(text, "json"); !f.json && !strings.EqualFold(text, "text") {
		return errors.New("use text or json")
	}
	return nil
}

// A row is one partition's line of a report.
type row interface{ cells() []string }

// printRows prints a table, or a line of JSON for each row.
func printRows[R row](a *app, format reportFormat, heading []string, rows []R) error {
	if format.json {
		return printJSON(a, rows...)
	}
	table := [][]string{append([]string{"TOPIC", "PARTITION"}, heading...)}
	for _, r := range rows {
		table = append(table, r.cells())
	}
	return a.printTable(table)
}

func printJSON[T any](a *app, values ...T) error {
	var out []byte
	for _, value := range values {
		encoded, err := json.Marshal(value)
		if err != nil {
			return err
		}
		out = append(render.AppendSafeJSON(out, encoded), '\n')
	}
	_, err := a.out.Write(out)
	return err
}

func (a *app) printTable(table [][]string) error {
	var out bytes.Buffer
	aligned := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, cells := range table {
		for i, cell := range cells {
			cells[i] = cmp.Or(render.Escape(cell, ""), "-")
		}
		_, _ = fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	_ = aligned.Flush()
	_, err := a.out.Write(out.Bytes())
	return err
}

// with returns a row's cells. The topic is in its shortest form that the command accepts.
func (p place) with(cells ...string) []string {
	topic := p.Topic
	if short := strings.TrimPrefix(topic, "persistent://"); strings.Count(short, "/") == 2 {
		topic = strings.TrimPrefix(short, "public/default/")
	}
	return append([]string{topic, strconv.Itoa(int(p.Partition))}, cells...)
}

// An id is a position that is null in JSON when it is none.
type id struct{ position.Position }

func (i id) MarshalJSON() ([]byte, error) {
	if i.IsZero() {
		return []byte("null"), nil
	}
	return json.Marshal(i.String())
}

// forEach asks about several partitions at a time, and keeps their order.
func forEach[T any](ctx context.Context, partitions []string, ask func(ctx context.Context, partition string) (T, error)) ([]T, error) {
	answers := make([]T, len(partitions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, partition := range partitions {
		group.Go(func() (err error) {
			answers[i], err = ask(ctx, partition)
			return err
		})
	}
	return answers, group.Wait()
}
