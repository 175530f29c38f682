package report

import (
	"encoding/xml"
	"strings"
	"testing"
)

var testPlan = Plan{Workloads: []Workload{{
	Name: "w", Title: "Puts & <more>", Charted: true,
	Stores: []Store{{"ours", "Ours", Ours}, {"named", "Named", Peer}, {"other", "Other", Peer}, {"fio", "fio", Limit}},
}}}

func trial(store string, rate, p99 float64) Trial {
	return Trial{Workload: "w", Store: store, Figures: Figures{Rate: rate, Bandwidth: rate * 4096, P99: p99}}
}

func testResults() *Results {
	return &Results{Runs: []Run{{}}, Trials: []Trial{
		trial("ours", 900, 50), trial("ours", 100, 10), trial("ours", 300, 20),
		trial("named", 90, 100), trial("named", 110, 100), {Workload: "w", Store: "named", Round: 3, Failure: "a|b\nc"},
		trial("other", 200, 10), trial("fio", 1000, 1),
	}}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		target       Target
		wantMeasured float64
		want         string
	}{
		{Target{Metric: Rate, Bound: 3, Against: []string{"named"}}, 3, met},
		{Target{Metric: Rate, Bound: 3.01, Against: []string{"named"}}, 3, missed},
		{Target{Metric: Rate, Bound: 3, Against: []string{"named"}, OfBestPeer: true}, 3, metByNamed},
		{Target{Metric: Rate, Bound: 1.5, Against: []string{"named"}, OfBestPeer: true}, 3, met},
		{Target{Metric: Rate, Bound: 2, Against: []string{"named", "other"}}, 1.5, missed},
		{Target{Metric: P99, Bound: 0.25, Against: []string{"named"}}, 0.2, met},
		{Target{Metric: P99, Bound: 0.25, Against: []string{"named", "other"}}, 2, missed},
		{Target{Metric: P99, Bound: 19}, 20, missed},
		{Target{Metric: Rate, Bound: 1, Against: []string{"absent"}}, 300, notRun},
		{Target{Metric: Rate, Bound: 1, Against: []string{"ours"}, AgainstWorkload: "absent"}, 300, notRun},
		{Target{Metric: Written, Bound: 1.2}, 0, notRun},
	} {
		c.target.Workload, c.target.Store = "w", "ours"
		if v := testPlan.judge(testResults(), c.target); v.outcome != c.want || v.measured != c.wantMeasured {
			t.Errorf("%+v: %s at %v, want %s at %v", c.target, v.outcome, v.measured, c.want, c.wantMeasured)
		}
	}
}

func TestMergeReplacesWholeRows(t *testing.T) {
	r := testResults()
	r.Merge(Results{Runs: []Run{{}}, Trials: []Trial{trial("ours", 7, 1)}})
	rows := r.rows(testPlan.Workloads[0])
	if len(rows) != 4 || len(rows[0].rates) != 1 || rows[0].figures[Rate] != 7 || rows[1].figures[Rate] != 100 {
		t.Errorf("got %+v", rows)
	}
	if !strings.Contains(testPlan.Markdown(r), "were merged") {
		t.Error("the report does not say that runs were merged")
	}
}

func TestMarkdown(t *testing.T) {
	plan := testPlan
	plan.Targets = []Target{{Title: "Fast", Workload: "w", Store: "ours", Metric: Rate, Bound: 4, Against: []string{"named"}}}
	text := strings.Join(strings.Fields(plan.Markdown(testResults())), " ")
	for _, want := range []string{
		"| Fast | 300/s | Named: 100/s | 3.00× | ≥ 4× | **missed** | Other: 200/s | 1.50× |",
		"| Ours | p99 | 0.020 µs | Other: 0.010 µs | 2.00× |",
		`| w | named | 3 | a\|b c |`,
		"| store | rate | range | bandwidth | p99 |",
		"| Ours | 300/s | 100–900 | 1.17 MiB/s | 0.020 µs |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing from:\n%s", want, text)
		}
	}
	if strings.Contains(text, "| Ours | rate |") {
		t.Error("fio's rate counts as a loss to a peer")
	}
}

func TestSummaryHasFiguresAndNoVerdict(t *testing.T) {
	plan := testPlan
	plan.Targets = []Target{
		{Title: "Fast", Workload: "w", Store: "ours", Metric: Rate, Bound: 4, Against: []string{"named", "other"}},
		{Title: "Not run", Workload: "w", Store: "ours", Metric: Rate, Bound: 4, Against: []string{"absent"}},
	}
	lines := strings.Split(plan.Summary(testResults()), "\n")
	if len(lines) != 4 || strings.Join(strings.Fields(lines[2]), " ") != "| Fast | 300/s | Other | 200/s | 1.50× |" {
		t.Errorf("got %q", lines)
	}
}

func TestChartScalesItsBars(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	if err := xml.Unmarshal([]byte(testPlan.Chart(testResults())), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 4 || svg.Bars[0].Width != barWidth || svg.Bars[1].Width != barWidth*3/10 {
		t.Errorf("the bars are %v", svg.Bars)
	}
}

func TestNumbers(t *testing.T) {
	for x, want := range map[float64]string{
		0: "0", 0.0004: "<0.001", 0.0123: "0.012", 0.9996: "1.00", 1.234: "1.23", 99.96: "100", 999.6: "1,000", 1234567: "1,230,000",
	} {
		if got := Number(x); got != want {
			t.Errorf("number(%v) = %s, want %s", x, got, want)
		}
	}
	if got := nanoseconds(999_700); got != "1.00 ms" {
		t.Errorf("999.7 µs is written as %s", got)
	}
}
