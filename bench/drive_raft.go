package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/report"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

// trailingLogs is how many entries raft keeps by default when it truncates.
const trailingLogs = 10240

// An appender plays raft's leader loop.
type appender struct {
	log    store.Log
	values measure.Values
	last   uint64
	now    time.Time
}

func (a *appender) append(entries []*raft.Log) error {
	for _, entry := range entries {
		a.last++
		*entry = raft.Log{Index: a.last, Term: 1, Data: a.values.Of(int64(a.last)), AppendedAt: a.now}
	}
	return a.log.StoreLogs(entries)
}

func newEntries(count int) []*raft.Log {
	entries := make([]*raft.Log, count)
	for i := range entries {
		entries[i] = new(raft.Log)
	}
	return entries
}

// fillAndTruncate returns how long the truncation took.
func (a *appender) fillAndTruncate(count int64) (time.Duration, error) {
	for entries := newEntries(1024); a.last < uint64(count); {
		if err := a.append(entries); err != nil {
			return 0, err
		}
	}
	start := time.Now()
	err := a.log.DeleteRange(1, a.last-trailingLogs)
	return time.Since(start), err
}

func (a *appender) checkLast() error {
	var entry raft.Log
	err := a.log.GetLog(a.last, &entry)
	if err == nil && !a.values.Match(int64(a.last), entry.Data) {
		err = fmt.Errorf("entry %d has the wrong data", a.last)
	}
	return err
}

// driveRaft appends to a log, after a truncation if the workload has records.
func driveRaft(t *trial) (figures report.Figures, err error) {
	log, err := t.subject.openLog(t.config())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	a := &appender{log: log, values: measure.NewValues(t.valueBytes), now: time.Now()}
	var truncation time.Duration
	if t.records > 0 {
		if truncation, err = a.fillAndTruncate(t.records); err != nil {
			return nil, err
		}
	}
	entries := newEntries(t.entries)
	worker := &measure.Worker{Do: func(int64) error { return a.append(entries) }}
	if figures, err = t.measure(log, []*measure.Worker{worker}, t.maxOps); err != nil {
		return nil, err
	}
	if t.records > 0 {
		figures[report.Truncation] = float64(truncation)
	}
	return figures, a.checkLast()
}
