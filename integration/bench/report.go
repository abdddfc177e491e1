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

func printGoals(rates results, delays latencies) {
	var rows [][]string
	goal := func(what string, got, bound float64, atLeast bool) {
		if figure(got) == "" {
			return
		}
		want, verdict := fmt.Sprint("at most ", bound), "met"
		if atLeast {
			want = fmt.Sprint("at least ", bound)
		}
		if atLeast && got < bound || !atLeast && got > bound {
			verdict = "**missed**"
		}
		rows = append(rows, []string{what, want, figure(got), verdict})
	}
	main := rates[headline]
	for _, g := range []struct {
		ours, other string
		bound       float64
	}{
		{directPath, bareSocket, 0.85}, {directPath, javaReader, 1.5}, {directPath, stockLoop, 6},
		{overStock, stockNext, 0.95}, {overStock, stockLoop, 2},
	} {
		goal(fmt.Sprintf("rate: %s ÷ %s", g.ours, g.other), main[g.ours].rate/main[g.other].rate, g.bound, true)
	}
	goal("CPU: direct ÷ stock Next", main[directPath].cpu/main[stockNext].cpu, 0.2, false)
	goal("allocations a message: direct", main[directPath].allocations, 2, false)
	for _, ours := range []string{directPath, overStock} {
		goal("seek by ID: "+ours+" ÷ stock", delays.quantile(seekByID, ours, 0.5)/delays.quantile(seekByID, stockLoop, 0.5), 1.5, false)
	}
	printTable("Goals, for "+headline, []string{"Ratio", "Goal", "Measured", ""}, rows)

	rows = nil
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
