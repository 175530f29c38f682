// Package report owns the benchmark's raw results, and turns them into
// medians, verdicts, Markdown and a chart. All of it is pure functions. It
// imports package host for a type, and no store.
package report

import (
	"slices"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
)

// Results is the content of a results file.
type Results struct {
	// Runs has one entry, unless results were merged.
	Runs   []Run   `json:"runs"`
	Trials []Trial `json:"trials"`
}

// A Run is one invocation of the benchmark.
type Run struct {
	Started  time.Time         `json:"started"`
	Elapsed  time.Duration     `json:"elapsed_ns"`
	Machine  host.Machine      `json:"machine"`
	Procs    int               `json:"gomaxprocs"`
	Duration time.Duration     `json:"duration_ns"`
	Versions map[string]string `json:"versions"`
	// LeftOut names the workloads that could not be run, each with its reason.
	LeftOut []string `json:"left_out,omitempty"`
}

// A Trial is one store under one workload, once.
type Trial struct {
	Workload string `json:"workload"`
	Store    string `json:"store"`
	Round    int    `json:"round"`
	// Failure says why there are no figures.
	Failure string  `json:"failure,omitempty"`
	Figures Figures `json:"figures,omitempty"`
}

// Figures lack the metrics that a store cannot report.
type Figures map[Metric]float64

// A Metric names a figure.
type Metric string

// The metrics. Those that cost something are per operation.
const (
	Ops         Metric = "ops"
	Seconds     Metric = "seconds"
	Rate        Metric = "ops_per_second"
	Bandwidth   Metric = "bytes_per_second"
	Mean        Metric = "mean_ns"
	P50         Metric = "p50_ns"
	P99         Metric = "p99_ns"
	P999        Metric = "p99.9_ns"
	CPU         Metric = "cpu_ns_per_op"
	Allocs      Metric = "allocs_per_op"
	Written     Metric = "disk_bytes_written_per_byte"
	Read        Metric = "disk_bytes_read_per_byte"
	Checkpoints Metric = "checkpoints"
	Journal     Metric = "journal_bytes"
	CommitOps   Metric = "ops_per_commit"
	Truncation  Metric = "truncation_ns"
)

// Merge adds later to r. Its trials of a store under a workload replace r's,
// so that one row can be run again without the rest.
func (r *Results) Merge(later Results) {
	r.Runs = append(r.Runs, later.Runs...)
	r.Trials = slices.DeleteFunc(r.Trials, func(old Trial) bool {
		return slices.ContainsFunc(later.Trials, func(t Trial) bool {
			return t.Workload == old.Workload && t.Store == old.Store
		})
	})
	r.Trials = append(r.Trials, later.Trials...)
}

// A Kind is a store's part in the comparison.
type Kind int

const (
	// Peer is another store.
	Peer Kind = iota
	// Ours is untorn, as durable as the peers.
	Ours
	// Limit is the disk with no store on it.
	Limit
)

// A Store names a row.
type Store struct {
	Name, Label string
	Kind        Kind
}

// A Workload names a table, and lists its rows.
type Workload struct {
	Name, Title, Note string
	Stores            []Store
	// Charted workloads get a panel in the chart.
	Charted bool
}

// A row is the medians of one store's trials under one workload.
type row struct {
	Store
	figures Figures
	// rates has one entry for each round, in ascending order.
	rates []float64
}

// Median sorts values, of which there is at least one, and returns their median.
func Median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// rows leaves out the stores that have no figures.
func (r *Results) rows(w Workload) []row {
	var rows []row
	for _, store := range w.Stores {
		samples := map[Metric][]float64{}
		for _, t := range r.Trials {
			if t.Workload == w.Name && t.Store == store.Name {
				for metric, value := range t.Figures {
					samples[metric] = append(samples[metric], value)
				}
			}
		}
		medians := Figures{}
		for metric, values := range samples {
			medians[metric] = Median(values)
		}
		if len(samples[Rate]) > 0 {
			rows = append(rows, row{store, medians, samples[Rate]})
		}
	}
	return rows
}

// best returns the row with the best figure among those that keep accepts.
func best(rows []row, metric Metric, keep func(Store) bool) (winner row, found bool) {
	for _, r := range rows {
		value, has := r.figures[metric]
		if has && keep(r.Store) && (!found || !metric.asGood(winner.figures[metric], value)) {
			winner, found = r, true
		}
	}
	return winner, found
}

func (m Metric) moreIsBetter() bool { return m == Rate || m == Bandwidth }

// asGood reports whether a is at least as good as b.
func (m Metric) asGood(a, b float64) bool {
	if m.moreIsBetter() {
		return a >= b
	}
	return a <= b
}

func isPeer(s Store) bool { return s.Kind == Peer }

func named(names ...string) func(Store) bool {
	return func(s Store) bool { return slices.Contains(names, s.Name) }
}
