package report

import (
	"cmp"
	"slices"
)

// A Target is a bound on one figure of one store under one workload: a floor
// on a rate or a bandwidth, and a ceiling on anything else.
type Target struct {
	Title           string
	Workload, Store string
	Metric          Metric
	Bound           float64
	// Against makes Bound a multiple of the best figure of these stores,
	// under AgainstWorkload if that is set.
	Against         []string
	AgainstWorkload string
	// OfBestPeer says that Against was named for being the best peer, so the
	// verdict must tell if another proves better and the bound then fails.
	OfBestPeer bool
}

// A Plan is what a report is about.
type Plan struct {
	Workloads []Workload
	Targets   []Target
}

func (p Plan) workload(name string) Workload {
	if i := slices.IndexFunc(p.Workloads, func(w Workload) bool { return w.Name == name }); i >= 0 {
		return p.Workloads[i]
	}
	return Workload{}
}

// A verdict holds the rows that a target was judged by. A row that the target
// does not need, or that was not run, has no figures.
type verdict struct {
	ours, against, bestPeer row
	// measured is what the bound applies to.
	measured float64
	outcome  string
}

const (
	met        = "met"
	metByNamed = "met, but not against the best peer"
	missed     = "**missed**"
	notRun     = "not run"
)

func (p Plan) judge(r *Results, t Target) verdict {
	rows := r.rows(p.workload(t.Workload))
	v := verdict{outcome: notRun}
	var found bool
	if v.ours, found = best(rows, t.Metric, named(t.Store)); !found {
		return v
	}
	v.bestPeer, _ = best(rows, t.Metric, isPeer)
	v.measured = v.ours.figures[t.Metric]
	if t.Against != nil {
		others := r.rows(p.workload(cmp.Or(t.AgainstWorkload, t.Workload)))
		if v.against, found = best(others, t.Metric, named(t.Against...)); !found {
			return v
		}
		v.measured = ratio(v.ours, v.against, t.Metric)
	}
	switch {
	case !t.Metric.asGood(v.measured, t.Bound):
		v.outcome = missed
	case t.OfBestPeer && !t.Metric.asGood(ratio(v.ours, v.bestPeer, t.Metric), t.Bound):
		v.outcome = metByNamed
	default:
		v.outcome = met
	}
	return v
}

func ratio(a, b row, metric Metric) float64 { return a.figures[metric] / b.figures[metric] }
