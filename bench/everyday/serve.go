package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/measure"
	"github.com/untorn-kv/untorn/bench/internal/store"
)

// A serving is the work of a child that keeps one store open and runs slices on request.
// It first answers with the share of the data that it has warmed, and then each request with a rate.
type serving struct {
	Slice, Warm time.Duration
	// Profiles, if set, is the folder for a CPU profile of each row.
	Profiles string
	// PageCache is the store's folder, if the store reads through the page cache.
	PageCache string
}

// An answer is one number from a child.
type answer struct {
	Number float64
	// FromDisk says that a peer read from the disk, although its data should have been in memory.
	FromDisk bool
}

// A request asks for one slice of a row.
type request struct {
	Row string
	// First starts the row with a slice that does not count, and Last ends the row.
	First, Last bool
}

func (s *serving) serve(data *dataset, db store.DB) error {
	requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	share, err := s.warm(data, db)
	reply := answer{Number: share}
	var current *rowRun
	for err == nil {
		if err := answers.Encode(reply); err != nil {
			return err
		}
		var r request
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.First {
			current = &rowRun{serving: s, row: rows[rowIndex(r.Row)], db: db, data: data}
			reply, err = answer{}, current.begin()
		} else {
			reply, err = current.residentSlice()
		}
		if r.Last {
			err = errors.Join(err, current.end())
		}
		if err != nil {
			err = fmt.Errorf("row %s: %w", r.Row, err)
		}
	}
	return err
}

// warm reads every value once, unless time runs out, and returns the share that it has read.
func (s *serving) warm(data *dataset, db store.DB) (share float64, err error) {
	if s.PageCache != "" {
		if err := readFiles(s.PageCache); err != nil {
			return 0, err
		}
	}
	const parts = 4
	clients, results := make([]*client, parts), make(chan error)
	for i := range clients {
		clients[i] = newClient(data, db, i)
		clients[i].deadline = time.Now().Add(s.Warm)
		go func() { results <- clients[i].scanBuckets(buckets*i/parts, buckets*(i+1)/parts) }()
	}
	for range clients {
		err = errors.Join(err, <-results)
	}
	runtime.GC() // so that the first row does not pay for opening and warming
	return float64(takeDone(clients)) / float64(data.Records()), err
}

// takeDone returns what the clients have done since it was last called.
func takeDone(clients []*client) (done int64) {
	for _, c := range clients {
		done += c.done
		c.done = 0
	}
	return done
}

// A rowRun is one store's part in one row.
type rowRun struct {
	*serving
	row     row
	db      store.DB
	data    *dataset
	rewarms int
	clients []*client
	workers []*measure.Worker
	profile *os.File
}

// begin runs a slice to warm up. A store with several ways to write gets a
// slice for each, and keeps the fastest.
func (r *rowRun) begin() (err error) {
	for i := range r.row.goroutines {
		c := newClient(r.data, r.db, rowIndex(r.row.name)<<8+i)
		r.clients = append(r.clients, c)
		r.workers = append(r.workers, &measure.Worker{Do: func(int64) error { return r.row.do(c) }})
	}
	tunings := []func(){func() {}}
	if db, ok := r.db.(store.Tunable); ok && r.row.kind == writes {
		tunings = db.Tunings(r.row.goroutines)
	}
	rates := make([]float64, len(tunings))
	for i, tune := range tunings {
		tune()
		if rates[i], err = r.slice(); err != nil {
			return err
		}
	}
	tunings[slices.Index(rates, slices.Max(rates))]()
	if r.Profiles == "" {
		return nil
	}
	name := fmt.Sprintf("%s.%dMB.%d.prof", r.row.name, r.data.DataBytes/megabyte, r.data.ValueBytes)
	if r.profile, err = os.Create(filepath.Join(r.Profiles, name)); err != nil {
		return err
	}
	return pprof.StartCPUProfile(r.profile)
}

// slice runs the row for one slice, or for more if a busy machine let no call begin in that time.
func (r *rowRun) slice() (rate float64, err error) {
	for rate == 0 && err == nil {
		phase := measure.Phase{Duration: r.Slice, Limit: math.MaxInt64, Ready: func() {
			deadline := time.Now().Add(r.Slice)
			for _, c := range r.clients {
				c.deadline = deadline
			}
		}}
		var elapsed time.Duration
		_, elapsed, err = phase.Run(r.workers)
		rate = float64(takeDone(r.clients)) / elapsed.Seconds()
	}
	if db, ok := r.db.(store.Settler); ok {
		db.Settle() // so that its compactions do not slow the next store's slice
	}
	return rate, err
}

func (r *rowRun) end() error {
	if r.profile == nil {
		return nil
	}
	pprof.StopCPUProfile()
	return r.profile.Close()
}
