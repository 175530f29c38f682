package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Summary writes one table, with a row of figures for each target that was run, and no verdict.
func (p Plan) Summary(r *Results) string {
	var cells [][]string
	for _, t := range p.Targets {
		v := p.judge(r, t)
		if v.outcome == notRun {
			continue
		}
		_, multiple := compare(v.ours, v.against, t.Metric)
		cells = append(cells, []string{t.Title, v.ours.figures.Text(t.Metric), v.against.Label, v.against.figures.Text(t.Metric), multiple})
	}
	return Table([]string{"workload", "untorn:", "against", "its figure:", "ratio:"}, cells)
}

// Verdicts writes the machine, the targets, and what failed or was left out.
func (p Plan) Verdicts(r *Results) string {
	var out strings.Builder
	out.WriteString("## Runs\n")
	for _, run := range r.Runs {
		out.WriteString("\n" + run.describe() + "\n")
		for _, reason := range run.LeftOut {
			out.WriteString("\n" + reason + ".\n")
		}
	}
	if len(r.Runs) > 1 {
		out.WriteString("\nThese runs were merged, so a ratio may compare figures from different runs.\n")
	}
	out.WriteString(section("Targets", p.targets(r)))
	out.WriteString(section("Trials that failed", failures(r)))
	return out.String()
}

// Markdown writes the verdicts, the losses and a table for each workload that was run.
func (p Plan) Markdown(r *Results) string {
	var out strings.Builder
	out.WriteString(p.Verdicts(r))
	out.WriteString(section("Where a peer wins", p.losses(r)))
	out.WriteString(section("How to read the tables", legend))
	for _, w := range p.Workloads {
		if rows := r.rows(w); len(rows) > 0 {
			out.WriteString(section(fmt.Sprintf("%s (`%s`)", w.Title, w.Name), w.Note+"\n\n"+figuresTable(rows)))
		}
	}
	return out.String()
}

const legend = `Each figure is the median of the rounds, and "range" is the slowest and the fastest round's rate.
CPU and allocations are the whole process's, for one operation. "Written" and "read" are the whole
disk's bytes for each byte of value put or got. untorn is in sync mode unless its row says otherwise.
Where a journal is shown, it is at most the default, so that a short trial includes checkpoints.
A short trial can end before a peer has compacted what it wrote, which flatters that peer.
`

func section(title, body string) string {
	if body == "" {
		return ""
	}
	return "\n## " + title + "\n\n" + body
}

func (run Run) describe() string {
	m := run.Machine
	var versions []string
	for _, name := range slices.Sorted(maps.Keys(run.Versions)) {
		versions = append(versions, name+" "+run.Versions[name])
	}
	disk := "no single disk, so without disk bytes"
	if m.Disk != "" {
		disk = m.Disk
	}
	return fmt.Sprintf("%s, %v in all, `-duration %v`. %s, %d cores, %.0f GiB, %s, %s on %s. %s, GOMAXPROCS=%d. %s.",
		run.Started.UTC().Format(time.DateOnly), run.Elapsed.Round(time.Second), run.Duration,
		m.CPU, m.Cores, float64(m.MemoryBytes)/(1<<30), m.Kernel, m.FileSystem, disk,
		m.Go, run.Procs, strings.Join(versions, ", "))
}

func (p Plan) targets(r *Results) string {
	var cells [][]string
	for _, t := range p.Targets {
		v := p.judge(r, t)
		if v.ours.figures == nil {
			continue
		}
		bound := fmt.Sprintf("≤ %v", t.Bound)
		if t.Metric.moreIsBetter() {
			bound = fmt.Sprintf("≥ %v", t.Bound)
		}
		if t.Against != nil {
			bound += "×"
		}
		against, measured := compare(v.ours, v.against, t.Metric)
		bestPeer, ofBest := compare(v.ours, v.bestPeer, t.Metric)
		cells = append(cells, []string{
			t.Title, v.ours.figures.Text(t.Metric), against, measured, bound, v.outcome, bestPeer, ofBest,
		})
	}
	return Table([]string{"target", "untorn:", "against", "ratio:", "wanted:", "verdict", "best peer", "ratio:"}, cells)
}

// compare describes other, and gives ours as a multiple of it.
func compare(ours, other row, metric Metric) (description, multiple string) {
	if other.figures == nil {
		return "", ""
	}
	if other.figures[metric] > 0 {
		multiple = Number(ratio(ours, other, metric)) + "×"
	}
	return other.Label + ": " + other.figures.Text(metric), multiple
}

// losses compares the best peer with each row of untorn that is as durable.
func (p Plan) losses(r *Results) string {
	var cells [][]string
	for _, w := range p.Workloads {
		rows := r.rows(w)
		for _, ours := range rows {
			for _, metric := range []Metric{Rate, P99} {
				peer, found := best(rows, metric, isPeer)
				if ours.Kind != Ours || !found || metric.asGood(ours.figures[metric], peer.figures[metric]) {
					continue
				}
				winner, multiple := compare(ours, peer, metric)
				name := map[Metric]string{Rate: "rate", P99: "p99"}[metric]
				cells = append(cells, []string{w.Title, ours.Label, name, ours.figures.Text(metric), winner, multiple})
			}
		}
	}
	return Table([]string{"workload", "store", "figure", "untorn:", "best peer", "ratio:"}, cells)
}

func failures(r *Results) string {
	var cells [][]string
	for _, t := range r.Trials {
		if t.Failure != "" {
			cells = append(cells, []string{t.Workload, t.Store, fmt.Sprint(t.Round), t.Failure})
		}
	}
	return Table([]string{"workload", "store", "round:", "why"}, cells)
}

var columns = []struct {
	metric  Metric
	heading string
}{
	{Bandwidth, "bandwidth"}, {Mean, "mean"}, {P50, "p50"}, {P99, "p99"}, {P999, "p99.9"},
	{CPU, "CPU"}, {Written, "written"}, {Read, "read"}, {Allocs, "allocations"},
	{CommitOps, "ops a commit"}, {Checkpoints, "checkpoints"}, {Journal, "journal"}, {Truncation, "truncation"},
}

// figuresTable leaves out the columns that no row has.
func figuresTable(rows []row) string {
	headings := []string{"store", "rate:", "range:"}
	cells := make([][]string, len(rows))
	for i, r := range rows {
		spread := "one round"
		if len(r.rates) > 1 {
			spread = Number(r.rates[0]) + "–" + Number(r.rates[len(r.rates)-1])
		}
		cells[i] = []string{r.Label, r.figures.Text(Rate), spread}
	}
	for _, column := range columns {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.figures.Text(column.metric) != "" }) {
			continue
		}
		headings = append(headings, column.heading+":")
		for i, r := range rows {
			cells[i] = append(cells[i], r.figures.Text(column.metric))
		}
	}
	return Table(headings, cells)
}

// Table writes a Markdown table, padded so that it reads in a terminal too. A heading
// that ends in a colon marks a column that is aligned to the right.
func Table(headings []string, cells [][]string) string {
	if len(cells) == 0 {
		return ""
	}
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	lines := make([]string, len(cells)+2)
	for column, heading := range headings {
		heading, right := strings.CutSuffix(heading, ":")
		texts, width := []string{heading, ""}, max(len(heading), 3)
		for _, row := range cells {
			text := escape.Replace(row[column])
			texts, width = append(texts, text), max(width, len([]rune(text)))
		}
		texts[1] = strings.Repeat("-", width)
		layout := "| %-*s "
		if right {
			texts[1], layout = texts[1][1:]+":", "| %*s "
		}
		for i, text := range texts {
			lines[i] += fmt.Sprintf(layout, width, text)
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}
