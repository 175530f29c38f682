package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/report"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

func TestMain(m *testing.M) {
	if os.Getenv(orderVariable) == "" {
		os.Exit(m.Run())
	}
	main()
}

// A target that names a row which no run makes would vanish from the report.
func TestEveryTargetHasItsRows(t *testing.T) {
	rows := map[[2]string]int{}
	for _, w := range workloads {
		for _, s := range w.subjects {
			rows[[2]string{w.name, s.Name}]++
		}
	}
	for _, target := range targets() {
		needs := [][2]string{{target.Workload, target.Store}}
		for _, name := range target.Against {
			needs = append(needs, [2]string{target.Workload, name})
			if target.AgainstWorkload != "" {
				needs[len(needs)-1][0] = target.AgainstWorkload
			}
		}
		for _, row := range needs {
			if rows[row] != 1 {
				t.Errorf("%s: there are %d rows of %v", target.Title, rows[row], row)
			}
		}
	}
}

func TestScheduleInterleavesAndRotates(t *testing.T) {
	s, err := parseFlags([]string{"-workloads=^(put-100|raft-1x4k)$", "-stores=sync$|rocksdb|bolt", "-rounds=2"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, trial := range schedule(s, func(string) bool { return false }) {
		got = append(got, trial.subject.Name)
	}
	want := strings.Fields("untorn-sync bbolt bbolt untorn-sync  untorn-sync raft-boltdb raft-boltdb untorn-sync")
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParseTools(t *testing.T) {
	fio := `note: a line first
{"jobs": [{"read": {"total_ios": 500, "runtime": 250, "lat_ns": {"mean": 7.5,
"percentile": {"50.000000": 6, "99.000000": 20, "99.900000": 30}}},
"write": {"total_ios": 100, "runtime": 200}, "job_runtime": 500, "usr_cpu": 5, "sys_cpu": 15}]}`
	r, err := fioJob{pattern: "randread"}.parse([]byte(fio))
	if err != nil || r.ops != 500 || r.elapsed != 250*time.Millisecond || r.cpu != 100*time.Millisecond || r.latency[report.P999] != 30 {
		t.Errorf("fio reads: %+v, %v", r, err)
	}
	r, err = fioJob{pattern: "write", sync: true}.parse([]byte(fio))
	if err != nil || len(r.latency) != 1 || r.latency[report.Mean] != 2e6 {
		t.Errorf("fio with fdatasync: %+v, %v", r, err)
	}
	r, err = parseDBBench([]byte(`fillrandom   :   130.032 micros/op 7000 ops/sec 2.000 seconds 14000 operations;   28.4 MB/s
Count: 14000 Average: 131.5  StdDev: 17.16
Percentiles: P50: 102.25 P75: 164.76 P99: 583.50 P99.9: 1705.00 P99.99: 5471.33`))
	if err != nil || r.ops != 14000 || r.elapsed != 2*time.Second || r.latency[report.P99] != 583_500 || r.latency[report.P999] != 1_705_000 {
		t.Errorf("db_bench: %+v, %v", r, err)
	}
	_, fioErr := fioJob{}.parse([]byte("{}"))
	if _, err := parseDBBench(nil); err == nil || fioErr == nil {
		t.Errorf("output with no figures gives %v and %v", fioErr, err)
	}
}

func TestBadArguments(t *testing.T) {
	notResults := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(notResults, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for arg, want := range map[string]string{
		"-rounds=0": "more than zero", "-duration=-1s": "more than zero", "-stores=(": "missing closing",
		"-workloads=none": `"none"`, "-dir=" + notResults + ".d": "-dir", notResults: "not a results file",
	} {
		if err := run(t.Context(), []string{arg}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", arg, err, want)
		}
	}
}

func diskDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := host.Describe(dir); err != nil {
		t.Skip(err)
	}
	return dir
}

// Each driver checks the values that it reads, so this tests the stores' adapters.
func TestEveryGoStoreRunsEveryKindOfWorkload(t *testing.T) {
	for _, name := range strings.Fields("put-4k async-4k aged-4k get-4k ycsb-a burst-4k tx-transfer tx-put scan-ordered raft-truncated") {
		w := shrunk(name)
		for _, s := range w.subjects {
			// Only a process of its own can be refused io_uring, and pread needs no second look.
			if s.tool != nil || s.noRing || s.Name == untornSyncPread.Name && name != "put-4k" {
				continue
			}
			t.Run(w.name+"/"+s.Name, func(t *testing.T) {
				t.Parallel()
				f, err := driveSmall(t, w, s)
				_, timed := f[report.P50]
				if err != nil || f[report.Ops] == 0 || timed == (name == "scan-ordered") || f[report.P50] > f[report.P999] {
					t.Errorf("got %v, %v", f, err)
				}
			})
		}
	}
}

func shrunk(name string) *workload {
	w := workloads[slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })]
	w.workers, w.records, w.burstReaders = min(w.workers, 4), min(w.records, 200), min(w.burstReaders, 2)
	w.share, w.maxRate, w.lapRate = 1, min(w.maxRate, 1), min(w.lapRate, 1)
	if w.entries > 0 {
		w.records = trailingLogs + 1024
	}
	return &w
}

func driveSmall(t *testing.T, w *workload, s subject) (report.Figures, error) {
	t.Helper()
	sizes := w.sizes(100 * time.Millisecond)
	sizes.volumeBytes = 16 * mib
	f, err := w.drive(&trial{workload: w, sizes: sizes, subject: s, dir: diskDir(t)})
	if err != nil && strings.Contains(err.Error(), "refused here") {
		t.Skip(err)
	}
	return f, err
}

// A forgetfulLedger acknowledges its first transaction, and does not make it.
type forgetfulLedger struct {
	store.UntornKV
	forgot atomic.Bool
}

func (f *forgetfulLedger) Add(changes []store.Change) error {
	if f.forgot.CompareAndSwap(false, true) {
		return nil
	}
	return f.UntornKV.Add(changes)
}

func TestOneLostTransactionFailsTheTrial(t *testing.T) {
	forgetful := subject{openKV: func(c store.Config) (store.KV, error) {
		kv, err := store.Untorn{Pread: true}.Open(c)
		return &forgetfulLedger{UntornKV: kv.(store.UntornKV)}, err
	}}
	for _, name := range []string{"tx-counter", "tx-transfer"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if _, err := driveSmall(t, shrunk(name), forgetful); err == nil || !strings.Contains(err.Error(), "its transactions added") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestSummaryRunsOnlyWhatItsTableNeeds(t *testing.T) {
	s, err := parseFlags([]string{"-summary", "-workloads=^(put-4k|put-100|ycsb-c)$", "-rounds=1"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, turn := range schedule(s, func(string) bool { return true }) {
		got = append(got, turn.folder())
	}
	if want := strings.Fields("put-4k.untorn put-4k.pebble-sep put-100.untorn put-100.pebble ycsb.untorn ycsb.pebble ycsb.bbolt"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWorkloadWithoutItsRigIsLeftOutWithTheReason(t *testing.T) {
	dir := t.TempDir()
	w := shrunk("noflush-one-4k")
	r := runner{
		settings: &settings{jsonPath: filepath.Join(dir, "results.json")}, scratch: filepath.Join(dir, "missing"), progress: io.Discard,
		results: &report.Results{Runs: []report.Run{{}}}, left: []turn{{workload: w}, {workload: w}, {}},
	}
	err := r.runWorkload(t.Context(), w)
	if text := plan(false).Markdown(r.results); err != nil || len(r.left) != 1 || !strings.Contains(text, "noflush-one-4k is left out: ") {
		t.Errorf("%v, with %d turns left:\n%s", err, len(r.left), text)
	}
}

func TestRunThenPrintAgain(t *testing.T) {
	dir := diskDir(t)
	results, chart := filepath.Join(dir, "results.json"), "-svg="+filepath.Join(dir, "chart.svg")
	var first, again bytes.Buffer
	err := run(t.Context(), []string{
		"-workloads=^put-4k", "-stores=noring|bbolt", "-rounds=1", "-duration=10ms",
		"-dir=" + dir, "-json=" + results, "-cpuprofile=" + dir, chart,
	}, &first, io.Discard)
	if err != nil || !strings.Contains(first.String(), "| bbolt ") {
		t.Fatalf("%v:\n%s", err, &first)
	}
	if err := run(t.Context(), []string{chart, results}, &again, io.Discard); err != nil || again.String() != first.String() {
		t.Errorf("from the saved results: %v:\n%s", err, &again)
	}
	entries, _ := os.ReadDir(dir)
	var left []string
	for _, entry := range entries {
		left = append(left, entry.Name())
	}
	if want := []string{"chart.svg", "put-4k.bbolt.1.prof", "put-4k.untorn-sync-noring.1.prof", "results.json"}; !slices.Equal(left, want) {
		t.Errorf("the run left %v, want %v", left, want)
	}
}
