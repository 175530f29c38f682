package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/report"
)

// procs is every trial's GOMAXPROCS. A library cannot choose it, and two is
// where a thread that blocks costs most.
const procs = 2

// schedule lists the chosen trials in the order to run them. Every round has
// every trial, and starts each workload a third further along its stores, so
// that a disk which speeds up or slows down favours none.
func schedule(s *settings, installed func(program string) bool) []report.Trial {
	var trials []report.Trial
	for round := range s.rounds {
		for _, w := range workloads {
			subjects := slices.DeleteFunc(slices.Clone(w.subjects), func(sub subject) bool {
				return !s.workloads.MatchString(w.name) || !s.stores.MatchString(sub.Name) ||
					sub.program != "" && !installed(sub.program)
			})
			for i := range subjects {
				next := subjects[(i+round*((len(subjects)+2)/3))%len(subjects)]
				trials = append(trials, report.Trial{Workload: w.name, Store: next.Name, Round: round + 1})
			}
		}
	}
	return trials
}

// runAll runs the chosen trials, and saves the results after each, so that a
// run which is cut short still leaves them.
func runAll(ctx context.Context, s *settings, progress io.Writer) (results report.Results, err error) {
	versions := peerVersions(progress)
	trials := schedule(s, func(program string) bool { return versions[program] != "" })
	if len(trials) == 0 {
		return results, fmt.Errorf("-workloads %q and -stores %q match no trial that can run: see -list", &s.workloads, &s.stores)
	}
	machine, err := host.Describe(s.dir)
	if err != nil {
		return results, fmt.Errorf("-dir: %w", err)
	}
	if s.profiles != "" {
		if err := os.MkdirAll(s.profiles, 0o755); err != nil {
			return results, err
		}
	}
	scratch, err := os.MkdirTemp(s.dir, "untorn-bench-")
	if err != nil {
		return results, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	started := time.Now()
	results.Runs = []report.Run{{Started: started, Machine: machine, Procs: procs, Duration: s.duration, Versions: versions}}
	for i, t := range trials {
		_, _ = fmt.Fprintf(progress, "%3d/%d  %-14s %-21s ", i+1, len(trials), t.Workload, t.Store)
		began := time.Now()
		if t.Figures, err = runTrial(ctx, s, scratch, t); ctx.Err() != nil {
			return results, fmt.Errorf("interrupted after %d trials", i)
		} else if err != nil {
			t.Failure = err.Error()
		}
		_, _ = fmt.Fprintf(progress, "%5.1fs  %s\n", time.Since(began).Seconds(), outline(t))
		results.Trials = append(results.Trials, t)
		results.Runs[0].Elapsed = time.Since(started)
		if err := save(s.jsonPath, &results); err != nil {
			return results, err
		}
	}
	return results, nil
}

func outline(t report.Trial) string {
	if t.Failure != "" {
		return "FAILED: " + t.Failure
	}
	line := fmt.Sprintf("%12s", t.Figures.Text(report.Rate))
	for _, part := range []struct {
		name   string
		metric report.Metric
	}{{"p99", report.P99}, {"CPU", report.CPU}, {"checkpoints", report.Checkpoints}} {
		if text := t.Figures.Text(part.metric); text != "" {
			line += fmt.Sprintf("  %s %-7s", part.name, text)
		}
	}
	return strings.TrimRight(line, " ")
}

// runTrial gives a trial a folder and a process, so that it inherits no heap,
// background work or dirty page from the one before.
func runTrial(ctx context.Context, s *settings, scratch string, t report.Trial) (figures report.Figures, err error) {
	name := t.Workload + "." + t.Store
	o := order{Workload: t.Workload, Store: t.Store, Duration: s.duration}
	if o.Dir, err = filepath.Abs(filepath.Join(scratch, name)); err != nil {
		return nil, err
	}
	if s.profiles != "" {
		o.Profile = filepath.Join(s.profiles, fmt.Sprintf("%s.%d.prof", name, t.Round))
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	figures, err = o.inChild(ctx)
	if _, unmarked := os.Stat(filepath.Join(o.Dir, keepMarker)); unmarked != nil || err != nil {
		err = errors.Join(err, os.RemoveAll(o.Dir))
	}
	if err := errors.Join(err, host.Settle(scratch)); err != nil {
		return nil, err
	}
	return figures, nil
}

func (o order) inChild(ctx context.Context) (report.Figures, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	orderJSON, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), orderVariable+"="+string(orderJSON), fmt.Sprint("GOMAXPROCS=", procs))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("the trial's process: %w", err)
	}
	var result report.Trial
	if err := json.Unmarshal(out, &result); err != nil {
		return nil, fmt.Errorf("the trial's output: %w", err)
	}
	if result.Failure != "" {
		return nil, errors.New(result.Failure)
	}
	return result.Figures, nil
}

// peerVersions names the peers' modules, and the programs that are installed.
func peerVersions(progress io.Writer) map[string]string {
	versions := map[string]string{}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			name := path.Base(regexp.MustCompile(`/v\d+$`).ReplaceAllString(module.Path, ""))
			if slices.Contains([]string{"pebble", "badger", "bbolt", "raft-boltdb", "raft-wal"}, name) {
				versions[name] = module.Version
			}
		}
	}
	for _, program := range []string{"fio", "db_bench"} {
		out, err := exec.Command(program, "--version").Output()
		if version := regexp.MustCompile(`\d+(\.\d+)+`).Find(out); err == nil && version != nil {
			versions[program] = string(version)
		} else {
			_, _ = fmt.Fprintf(progress, "%s is not installed, so its rows are left out\n", program)
		}
	}
	return versions
}
