package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const modelKeys = 150

var must = storetest.Must

// Keys are long, so that few of them fill several leaves.
func key(n int) []byte { return fmt.Appendf(nil, "%04d%s", n, bytes.Repeat([]byte{'k'}, 400)) }

// A model is what the store should hold at one moment.
type model map[string][]byte

func (m model) keysIn(r keyrange.Range, reverse bool) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(k string) bool { return !r.Has([]byte(k)) })
	if reverse {
		slices.Reverse(keys)
	}
	return keys
}

// A writer makes random commits, and keeps the model of the present.
type writer struct {
	*storetest.Rig
	rng *rand.Rand
	now model
}

func newWriter(t *testing.T, seed uint64, opts store.Options) *writer {
	return &writer{Rig: storetest.New(t, opts), rng: rand.New(rand.NewPCG(seed, 0)), now: model{}}
}

func (w *writer) step() {
	var writes []commit.Write
	before := maps.Clone(w.now)
	for range w.rng.IntN(8) {
		n := w.rng.IntN(modelKeys)
		if w.rng.IntN(3) == 0 {
			n %= 4 // These keys change in most commits, and often twice in one.
		}
		k := key(n)
		switch dice := w.rng.IntN(40); {
		case dice == 0:
			r := keyrange.Range{Start: k, End: key(n + w.rng.IntN(30))}
			writes = append(writes, commit.DeleteRange(r.Start, r.End))
			maps.DeleteFunc(w.now, func(k string, _ []byte) bool { return r.Has([]byte(k)) })
		case dice < 6:
			writes = append(writes, commit.Delete(k))
			delete(w.now, string(k))
		case dice < 12 && len(before[string(k)]) > 0:
			// It comes too late if this commit has already changed the key.
			value := before[string(k)]
			writes = append(writes, commit.Move(k, w.Pointer(k), value, datazone.Hash(value)))
		default:
			value := bytes.Repeat(fmt.Appendf(nil, "%08x", w.rng.Uint32()), []int{0, 10, 200, 512, 1500}[w.rng.IntN(5)])
			writes = append(writes, commit.Put(k, value))
			w.now[string(k)] = value
		}
	}
	w.Commit(writes...)
	switch w.rng.IntN(30) {
	case 0:
		w.Checkpoint()
	case 1:
		w.Store.FreezeViews()
	}
}

// A moment is a view, and what it should show.
type moment struct {
	view *view.View
	want model
}

func (w *writer) moment(t *testing.T) moment {
	view, err := w.Store.View(false)
	must(t, err)
	return moment{view, maps.Clone(w.now)}
}

// check reads some keys and one range in every way.
func (m moment) check(rng *rand.Rand) error {
	for _, n := range []int{0, 1, rng.IntN(modelKeys), rng.IntN(modelKeys)} {
		want, stored := m.want[string(key(n))]
		got, err := m.view.Get(key(n), nil)
		info, sizeErr := m.view.Stat(key(n))
		size := info.Size
		right := err == nil && sizeErr == nil && bytes.Equal(got, want) && size == int64(len(want))
		if !stored {
			right = errors.Is(err, fault.ErrNotFound) && errors.Is(sizeErr, fault.ErrNotFound)
		}
		if !right {
			return fmt.Errorf("key %d is %.8q (%d bytes, %w), want %.8q, stored: %v", n, got, size, errors.Join(err, sizeErr), want, stored)
		}
	}
	scan := scan{reverse: rng.IntN(2) == 0, CursorOptions: view.CursorOptions{
		Values: rng.IntN(2) == 0, Keep: rng.IntN(2) == 0, Uncached: rng.IntN(4) == 0, Limit: rng.IntN(2) * rng.IntN(40),
	}}
	if rng.IntN(2) == 0 {
		scan.Start = key(rng.IntN(modelKeys))
	}
	if rng.IntN(2) == 0 {
		scan.End = key(rng.IntN(modelKeys))
	}
	return errors.Join(m.checkCount(scan.Range), m.checkValues(scan))
}

type scan struct {
	keyrange.Range
	view.CursorOptions
	reverse bool
}

var wholeScan = scan{CursorOptions: view.CursorOptions{Values: true}}

func (m moment) checkCount(r keyrange.Range) error {
	c := m.view.Cursor(view.CursorOptions{})
	defer c.Close()
	got, err := c.Count(r)
	if want := len(m.want.keysIn(r, false)); err == nil && got != int64(want) {
		return fmt.Errorf("the count is %d, want %d", got, want)
	}
	return err
}

func (m moment) checkValues(scan scan) error {
	var got []string
	c := m.view.Cursor(scan.CursorOptions)
	defer c.Close()
	for ok := c.Seek(scan.Range, scan.reverse); ok; ok = len(got) != scan.Limit && c.Step() {
		got = append(got, string(c.Key()))
		value, err := c.Value()
		size, sizeErr := c.Size()
		if err := errors.Join(err, sizeErr); err != nil {
			return err
		}
		if want := m.want[string(c.Key())]; !bytes.Equal(value, want) || size != int64(len(want)) {
			return fmt.Errorf("key %.4q has %.8q, want %.8q", c.Key(), value, want)
		}
	}
	want, err := m.want.keysIn(scan.Range, scan.reverse), c.Err()
	if scan.Limit > 0 {
		want = want[:min(len(want), scan.Limit)]
	}
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("the scan has %.4q, want %.4q", got, want)
	}
	return err
}

func steps(n int) int {
	if testing.Short() {
		n /= 4
	}
	return testenv.Scale(n)
}

func TestViewsShowTheirMomentWhateverFollows(t *testing.T) {
	for name, opts := range map[string]store.Options{"in memory": {Cache: cache.Config{MaxBytes: 1 << 20}}, "evicting": {IndexBytes: 1}} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, testenv.Seed(t), opts)
			open := []moment{w.moment(t), w.moment(t), w.moment(t), w.moment(t)}
			for range steps(800) {
				w.step()
				i := w.rng.IntN(len(open))
				must(t, open[i].check(w.rng))
				// The later in the list, the longer a view lives.
				if w.rng.IntN(1+10*i) == 0 {
					open[i].view.End(fault.ErrClosed)
					open[i] = w.moment(t)
				}
			}
			for _, m := range open {
				m.view.End(fault.ErrClosed)
			}
			w.Confirm()
			if s := w.Store.Space().Stats(); s.Held != 0 || s.Unaccounted != 0 || w.Store.Stats().Open != 0 {
				t.Errorf("with every view ended: %+v, and %d open", s, w.Store.Stats().Open)
			}

			recovered := &writer{Rig: storetest.Open(t, w.Disk.Clone(), opts), now: w.now}
			must(t, recovered.moment(t).checkValues(wholeScan))
		})
	}
}

func TestViewsAreReadBesideCommitsThatFreezeThem(t *testing.T) {
	seed := testenv.Seed(t)
	w := newWriter(t, seed, store.Options{IndexBytes: 1})
	moments := make(chan moment)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(moments)
	for reader := range uint64(4) {
		readers.Go(func() {
			rng := rand.New(rand.NewPCG(seed, reader+1))
			for m := range moments {
				for range 3 {
					if err := m.check(rng); err != nil {
						t.Error(err)
					}
				}
				m.view.End(fault.ErrClosed)
			}
		})
	}
	for range steps(200) {
		moments <- w.moment(t)
		for range 4 {
			w.step()
		}
	}
}
