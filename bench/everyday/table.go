package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/untorn-kv/untorn/bench/internal/report"
)

// A table holds the results of one shape.
type table struct {
	shape  shape
	stores []string
	// warmed is the share of the data that each store had read before the first row.
	warmed  map[string]float64
	results []result
	// spoiled names the rows in which a peer kept reading from the disk.
	spoiled []string
}

// A result is a row with the median rate of each store.
type result struct {
	row
	rates map[string]float64
}

var peers = []string{boltName, pebbleName}

// ratio is untorn's rate over that of the fastest of the given peers.
func (r result) ratio(against ...string) float64 {
	best := 0.0
	for _, peer := range against {
		best = max(best, r.rates[peer])
	}
	return r.rates[untornName] / best
}

// A target is the least ratio that untorn should have against a peer in every row of some kinds.
type target struct {
	title string
	kinds kind
	peer  string
	least float64
}

var targets = []target{
	{"Every read row is ahead of Pebble", reads, pebbleName, 1},
	{"Gets are 1.3 times bbolt's", gets, boltName, 1.3},
	{"Scans, and gets in a snapshot, are half of bbolt's", scans, boltName, 0.5},
	{"Every everyday row is ahead of Pebble", everyday, pebbleName, 1},
	{"Every everyday row is half of bbolt's", everyday, boltName, 0.5},
	{"Cursors are 0.8 of bbolt's", cursors, boltName, 0.8},
	{"Count is ahead of bbolt's cursor", counting, boltName, 1},
}

// leastMean is the target for the geometric mean of the everyday rows against the better peer.
const leastMean = 1.3

func times(ratio float64) string { return report.Number(ratio) + "×" }

// compares reports whether untorn and all the given peers were run.
func (t *table) compares(against ...string) bool {
	absent := func(name string) bool { return !slices.Contains(t.stores, name) }
	return !absent(untornName) && !slices.ContainsFunc(against, absent)
}

func (t *table) markdown() string {
	text := fmt.Sprintf("## %v\n\n%s\n", t.shape, t.rates())
	for _, name := range t.stores {
		if share := t.warmed[name]; share < 1 {
			text += fmt.Sprintf("**%s had read only %.0f%% of its data when `-warm` ran out.**\n\n", name, math.Floor(100*share))
		}
	}
	if t.spoiled != nil {
		text += fmt.Sprintf("**A peer kept losing its page cache, which flatters untorn in these rows: %s.**\n\n", strings.Join(t.spoiled, ", "))
	}
	if verdicts := t.verdicts(); verdicts != nil {
		text += report.Table([]string{"target", "ratio:", "verdict"}, verdicts) + "\n"
	}
	return text
}

func (t *table) rates() string {
	headings := []string{"row", "a second"}
	cells := make([][]string, len(t.results))
	for i, r := range t.results {
		cells[i] = []string{r.name, r.title}
	}
	addColumn := func(heading string, cell func(result) string) {
		headings = append(headings, heading+":")
		for i, r := range t.results {
			cells[i] = append(cells[i], cell(r))
		}
	}
	for _, name := range t.stores {
		addColumn(name, func(r result) string { return report.Number(r.rates[name]) })
	}
	for _, peer := range peers {
		if t.compares(peer) {
			addColumn("against "+peer, func(r result) string { return times(r.ratio(peer)) })
		}
	}
	return report.Table(headings, cells)
}

// selection returns the results of some kinds, and a remark if rows of those kinds were left out.
func (t *table) selection(kinds kind) (results []result, remark string) {
	results = slices.DeleteFunc(slices.Clone(t.results), func(r result) bool { return r.kind&kinds == 0 })
	all := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.kind&kinds == 0 })
	if len(results) < len(all) {
		remark = fmt.Sprintf(" (%d of %d rows were run)", len(results), len(all))
	}
	return results, remark
}

// verdicts has a line for each target that the run can judge, with the ratio of its worst row.
func (t *table) verdicts() (lines [][]string) {
	for _, target := range targets {
		results, remark := t.selection(target.kinds)
		if len(results) == 0 || !t.compares(target.peer) {
			continue
		}
		worst, verdict := math.Inf(1), "met"
		var misses []string
		for _, r := range results {
			worst = min(worst, r.ratio(target.peer))
			if r.ratio(target.peer) < target.least {
				misses = append(misses, r.name)
			}
		}
		if misses != nil {
			verdict = "**missed** in " + strings.Join(misses, ", ")
		}
		lines = append(lines, []string{target.title, times(worst), verdict + remark})
	}
	if results, remark := t.selection(everyday); len(results) > 0 && t.compares(peers...) {
		sum := 0.0
		for _, r := range results {
			sum += math.Log(r.ratio(peers...))
		}
		mean, verdict := math.Exp(sum/float64(len(results))), "met"
		if mean < leastMean {
			verdict = "**missed**"
		}
		lines = append(lines, []string{fmt.Sprintf("The geometric mean against the better peer is %v", leastMean), times(mean), verdict + remark})
	}
	return lines
}
