package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/store"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(orderVariable) == "" {
		os.Exit(m.Run())
	}
	main()
}

func diskDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if _, err := host.Describe(dir); err != nil {
		t.Skip(err)
	}
	return dir
}

func smallBolt(t *testing.T) (string, *dataset, store.DB) {
	t.Helper()
	dir, data := diskDir(t), newDataset(shape{200_000, 100})
	if err := stores[boltName].Load(dir, data); err != nil {
		t.Fatal(err)
	}
	db, err := stores[boltName].Open(dir, data)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return dir, data, db
}

func output(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	err := run(t.Context(), args, &out, os.Stderr)
	return out.String(), err
}

// Every answer is checked, so this tests the stores' adapters too.
func TestEveryStoreRunsEveryRowAndIsKept(t *testing.T) {
	dir := diskDir(t)
	args := []string{"-sizes=1", "-values=500", "-slice=1ms", "-rounds=1", "-keep=" + dir}
	text, err := output(t, args...)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rows {
		if !regexp.MustCompile(`\| ` + r.name + ` +\|[^|]+(\| +[\d,.]+ ){3}(\| +<?[\d,.]+× ){2}\|`).MatchString(text) {
			t.Errorf("no figures for %s in:\n%s", r.name, text)
		}
	}

	// A pass over everything fails if the keys of the ordered batches are still there.
	witness := filepath.Join(dir, "untorn-1000000-500", "witness")
	if err := os.WriteFile(witness, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if text, err := output(t, append(args, "-rows=all-reverse", "-cpuprofile="+dir)...); err != nil || strings.Contains(text, "get-1") {
		t.Fatalf("the second run: %v:\n%s", err, text)
	}
	for _, path := range []string{witness, filepath.Join(dir, "scan-all-reverse.1MB.500.prof")} {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

// A faultyDB passes the pairs of its reads and scans through fault.
type faultyDB struct {
	store.DB
	fault func(store.Visit) store.Visit
}

func (f faultyDB) Read(key, buf []byte, visit store.Visit) error {
	return f.DB.Read(key, buf, f.fault(visit))
}

func (f faultyDB) Scan(r store.Range, reverse bool, limit int, visit store.Visit) error {
	return f.DB.Scan(r, reverse, limit, f.fault(visit))
}

func TestWrongAnswersAreNoticed(t *testing.T) {
	_, data, db := smallBolt(t)
	expectWrong := func(what string, fault func(store.Visit) store.Visit, do func(*client) error) {
		t.Helper()
		c := newClient(data, faultyDB{db, fault}, 0)
		c.deadline = time.Now().Add(time.Hour)
		if err := do(c); !errors.Is(err, errWrong) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for i := range data.ValueBytes {
		flip := func(visit store.Visit) store.Visit {
			return func(key, value []byte) bool {
				value = bytes.Clone(value)
				value[i] ^= 1
				return visit(key, value)
			}
		}
		expectWrong("a flipped bit in a get", flip, (*client).get)
		expectWrong("a flipped bit in a scan", flip, (*client).scanAllInReverse)
	}
	expectWrong("a skipped key", func(visit store.Visit) store.Visit {
		n := 0
		return func(key, value []byte) bool { n++; return n == 7 || visit(key, value) }
	}, (*client).scanAll)
	expectWrong("a repeated key", func(visit store.Visit) store.Visit {
		return func(key, value []byte) bool { return visit(key, value) && visit(bytes.Clone(key), value) }
	}, shortScans(50, false))
	expectWrong("a scan that ends early", func(visit store.Visit) store.Visit {
		return func(key, value []byte) bool { visit(key, value); return false }
	}, shortScans(50, true))
	var ahead traffic
	for i := range ahead.acknowledged {
		ahead.acknowledged[i].Store(1)
	}
	expectWrong("an old version", func(visit store.Visit) store.Visit { return visit }, ahead.getHot)
}

func TestVerdictsNameTheRowsThatMiss(t *testing.T) {
	of := func(name string, ours, bolt, pebble float64) result {
		return result{rows[rowIndex(name)], map[string]float64{untornName: ours, boltName: bolt, pebbleName: pebble}}
	}
	results := table{
		stores:  []string{untornName, boltName, pebbleName},
		results: []result{of("get-1", 8, 1, 2), of("get-16", 5, 5, 1), of("count", 1, 2, 0.5)},
	}
	lines := results.verdicts()
	for _, want := range [][]string{
		{"Every read row is ahead of Pebble", "4.00×", "met (2 of 11 rows were run)"},
		{"Gets are 1.3 times bbolt's", "1.00×", "**missed** in get-16 (2 of 3 rows were run)"},
		{"Count is ahead of bbolt's cursor", "0.500×", "**missed** in count"},
		{"The geometric mean against the better peer is 1.3", "2.00×", "met (2 of 18 rows were run)"},
	} {
		if !slices.ContainsFunc(lines, func(line []string) bool { return slices.Equal(line, want) }) {
			t.Errorf("%q is not among %q", want, lines)
		}
	}
}

func TestBadArgumentsAreRefusedAtOnce(t *testing.T) {
	for args, want := range map[string]string{
		"-sizes=2GB": "without units", "-values=4": "16 to", "-rows=none": "get-1", "-rows=(": "-rows", "-rounds=0": "at least 1",
		"-stores=badger": `"badger"`, "-rounds=1 limit": "comes first", "limit -times=0": "records", "limit -duration=0": "at least",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestRootLimitTrialTellsSurvivalFromAKill(t *testing.T) {
	testenv.NeedRoot(t)
	group, err := host.NewMemoryGroup(mebibyte)
	testenv.Need(t, err == nil, "needs a cgroup that limits memory")
	if err := os.Remove(group); err != nil {
		t.Fatal(err)
	}
	dir := diskDir(t)
	text, err := output(t, "limit", "-limits=256", "-times=0.01", "-duration=300ms", "-dir="+dir)
	// The memory held includes the program's own 128 MiB.
	if survivals := regexp.MustCompile(`\| no +\| +0 \| +[12]\d\d \| +[12]\d\d \|`).FindAllString(text, -1); err != nil || len(survivals) != 2 {
		t.Errorf("under a roomy limit: %v:\n%s", err, text)
	}

	// The cache fills the limit here before the program takes its half.
	if text, err = output(t, "limit", "-limits=128", "-times=1", "-duration=1500ms", "-dir="+dir); err != nil {
		t.Errorf("with default options under 128 MiB: %v:\n%s", err, text)
	}

	swaps, _ := os.ReadFile("/proc/swaps")
	if bytes.Count(swaps, []byte("\n")) > 1 {
		return // with swap, a process outlives its limit
	}
	text, err = output(t, "limit", "-limits=2", "-times=1", "-duration=1s", "-dir="+dir)
	if err == nil || strings.Count(text, "**yes**") != 2 {
		t.Errorf("under a limit that no process fits in: %v:\n%s", err, text)
	}
}
