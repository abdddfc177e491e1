package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

func printTable(title string, heads []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Printf("\n### %s\n\n", title)
	for _, row := range slices.Concat([][]string{heads, slices.Repeat([]string{"---"}, len(heads))}, rows) {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
}

// figure gives about three digits, and nothing for what was not measured.
func figure(value float64) string {
	switch {
	case value == 0 || math.IsNaN(value) || math.IsInf(value, 0):
		return ""
	case value >= 100:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func printThroughput(all results) {
	table := func(title string, show func(result) string) {
		var rows [][]string
		for _, c := range cells() {
			if byReader, ok := all[c.name]; ok {
				row := []string{c.name}
				for _, name := range throughputReaders {
					row = append(row, show(byReader[name]))
				}
				rows = append(rows, row)
			}
		}
		printTable(title, append([]string{"Cell"}, throughputReaders...), rows)
	}
	table("Thousands of messages a second, ± half the range of the passes", func(r result) string {
		if r.rate == 0 {
			return ""
		}
		return fmt.Sprintf("%s ±%.0f%%", figure(r.rate/1000), 50*(r.fastest-r.slowest)/r.rate)
	})
	table("Microseconds of client CPU a message", func(r result) string { return figure(r.cpu) })
	table("Allocations a message", func(r result) string { return figure(r.allocations) })
}

func (l latencies) quantile(operation, reader string, q float64) float64 {
	if len(l[operation][reader]) == 0 {
		return 0
	}
	return quantile(l[operation][reader], q)
}

func printLatency(all latencies) {
	var rows [][]string
	for _, operation := range operations {
		row := []string{operation}
		for _, name := range latencyReaders {
			row = append(row, figure(all.quantile(operation, name, 0.5))+" / "+figure(all.quantile(operation, name, 0.95)))
		}
		rows = append(rows, row)
	}
	printTable("Milliseconds, median / 95th percentile", append([]string{"Operation"}, latencyReaders...), rows)
}

// A goal bounds a figure from below, or else from above.
type goal struct {
	bound   float64
	atLeast bool
}

func (g goal) String() string {
	if g.atLeast {
		return fmt.Sprint("at least ", g.bound)
	}
	return fmt.Sprint("at most ", g.bound)
}

func (g goal) judge(got float64) string {
	if figure(got) != "" && (g.atLeast && got < g.bound || !g.atLeast && got > g.bound) {
		return figure(got) + " **missed**"
	}
	return figure(got)
}

func printGoals(rates results) {
	var rows [][]string
	for _, g := range []struct {
		cell, ours, other string
		bound             float64
	}{
		{storedHeadline, directBatch, bareSocket, 0.9}, {cachedHeadline, directBatch, bareSocket, 0.5},
		{storedHeadline, directPath, javaReader, 1.5}, {cachedHeadline, directPath, javaReader, 1.5},
		{"100B/unbatched/1", directPath, javaReader, 1}, {"100KB/unbatched/1", directPath, javaReader, 1},
		{storedHeadline, directPath, stockLoop, 6}, {cachedHeadline, directPath, stockLoop, 6},
		{storedHeadline, overStock, stockNext, 0.95}, {cachedHeadline, overStock, stockNext, 0.95},
		{skewedHeadline, directPath, stockNext, 2},
		{limitedHeadline, directPath, stockNext, 0.95}, {limitedHeadline, overStock, stockNext, 0.95},
	} {
		want := goal{g.bound, true}
		if got := want.judge(rates[g.cell][g.ours].rate / rates[g.cell][g.other].rate); got != "" {
			rows = append(rows, []string{g.cell, g.ours + " ÷ " + g.other, want.String(), got})
		}
	}
	printTable("Goals", []string{"Cell", "Rate", "Goal", "Measured"}, rows)
}

func printSeekGoal(delays latencies) {
	var rows [][]string
	g := goal{1.5, false}
	for _, ours := range []string{directPath, overStock} {
		if got := g.judge(delays.quantile(seekByID, ours, 0.5) / delays.quantile(seekByID, stockLoop, 0.5)); got != "" {
			rows = append(rows, []string{ours + " ÷ stock", g.String(), got})
		}
	}
	printTable("The time of a seek by ID", []string{"Ratio", "Goal", "Measured"}, rows)
}

func printBehind(rates results, delays latencies) {
	var rows [][]string
	for _, ours := range []string{directPath, overStock} {
		for _, c := range cells() {
			got, stock := rates[c.name][ours], rates[c.name][stockLoop]
			if got.rate > 0 && got.rate < stock.rate {
				rows = append(rows, []string{ours, c.name, figure(got.rate / stock.rate), yesOrNo(got.fastest >= stock.slowest)})
			}
		}
		for _, operation := range operations {
			got, stock := delays.quantile(operation, ours, 0.5), delays.quantile(operation, stockLoop, 0.5)
			if stock > 0 && got > stock {
				overlap := delays.quantile(operation, ours, 0.25) <= delays.quantile(operation, stockLoop, 0.75)
				rows = append(rows, []string{ours, operation, figure(stock / got), yesOrNo(overlap)})
			}
		}
	}
	printTable("Where a path is behind the stock loop", []string{"Path", "Cell", "Speed ÷ stock", "Passes or quartiles overlap"}, rows)
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "**no**"
}
