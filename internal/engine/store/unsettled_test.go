package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// blindKeys is more keys than a range delete removes one by one.
const blindKeys = 2400

func init() { state.BlindAfterWrites = 0 }

// With so small a budget nearly every write is blind.
var blindOptions = store.Options{IndexBytes: 1}

func blindKey(n int) []byte { return key(n)[:120] }

// A blindWriter makes random commits, and drops some of their notes.
type blindWriter struct {
	*storetest.Rig
	t   *testing.T
	rng *rand.Rand
	now model
}

func (w *blindWriter) open(disk *memdisk.Disk) {
	w.Rig = storetest.Open(w.t, disk, blindOptions)
	w.Store.Watcher = w
}

// Published and Follow implement [store.Watcher], to pass most notes on to the next commit.
func (w *blindWriter) Published() uint64 { return 1 }

func (w *blindWriter) Follow(c *store.Commit, _ uint64) {
	if w.rng.IntN(3) > 0 && len(c.Notes) > 0 {
		w.Notes = bytes.Clone(c.Notes)
	}
}

func (w *blindWriter) put(n int) commit.Write {
	value := bytes.Repeat(fmt.Appendf(nil, "%08x", w.rng.Uint32()), 10+w.rng.IntN(50))
	w.now[string(blindKey(n))] = value
	return commit.Put(blindKey(n), value)
}

// fill puts the keys that are missing.
func (w *blindWriter) fill() {
	var writes []commit.Write
	for n := range blindKeys {
		if w.now[string(blindKey(n))] == nil {
			writes = append(writes, w.put(n))
		}
	}
	w.Commit(writes...)
}

func (w *blindWriter) step() {
	var writes []commit.Write
	for range w.rng.IntN(12) {
		n := w.rng.IntN(blindKeys)
		if w.rng.IntN(2) == 0 {
			n -= n % 100 // These keys have entries in several tiers.
		}
		k := blindKey(n)
		switch dice := w.rng.IntN(200); {
		case dice < 3:
			r := keyrange.Range{Start: k, End: blindKey(n + []int{5, 150, 1300}[dice])}
			writes = append(writes, commit.DeleteRange(r.Start, r.End))
			maps.DeleteFunc(w.now, func(k string, _ []byte) bool { return r.Has([]byte(k)) })
		case dice < 30:
			writes = append(writes, commit.Delete(k))
			delete(w.now, string(k))
		case dice < 70 && len(writes) == 0 && w.now[string(k)] != nil:
			value := w.now[string(k)]
			writes = append(writes, commit.Move(k, w.Pointer(k), value, datazone.Hash(value)))
		default:
			writes = append(writes, w.put(n))
		}
	}
	w.Commit(writes...)
}

// check compares the keys with the model, and the ledger and the totals with a recount.
func (w *blindWriter) check() {
	w.t.Helper()
	a, err := w.Store.Audit()
	must(w.t, err)
	defer a.End(fault.ErrEnded)
	recount, keys := state.NewRecount(w.Store.Zone()), 0
	must(w.t, a.Superseded(recount.AddEntry))
	c := a.Cursor(view.CursorOptions{Values: true})
	defer c.Close()
	for ok := c.Seek(keyrange.Range{}, false); ok; ok = c.Step() {
		value, err := c.Value()
		must(w.t, errors.Join(err, recount.AddEntry(c.Key(), c.Pointer())))
		if keys++; !bytes.Equal(value, w.now[string(c.Key())]) {
			w.t.Fatalf("key %.4q has %.8q, want %.8q", c.Key(), value, w.now[string(c.Key())])
		}
	}
	must(w.t, c.Err())
	booked := a.Ledger.Usage()
	booked.Blocks, booked.IndexBlocks = booked.Blocks-booked.IndexBlocks, 0
	counted := recount.Ledger.Usage()
	if keys != len(w.now) || a.Totals != recount.Totals || booked.Blocks != counted.Blocks || a.Unaccounted != 0 {
		w.t.Fatalf("%d of %d keys; the books have %+v in %d blocks, and the index %+v in %d; %d blocks are unaccounted for",
			keys, len(w.now), a.Totals, booked.Blocks, recount.Totals, counted.Blocks, a.Unaccounted)
	}
}

// checkpoint makes one with commits beside it. It returns the disk and the model as they were just before its superblock was written.
func (w *blindWriter) checkpoint() (disk *memdisk.Disk, then model) {
	w.Disk.OnFlush = func() error {
		if disk == nil {
			for range w.rng.IntN(4) {
				w.step()
			}
			if w.rng.IntN(4) == 0 {
				w.check()
			}
			disk, then = w.Disk.Clone(), maps.Clone(w.now)
		}
		return nil
	}
	w.Checkpoint()
	w.Disk.OnFlush = nil
	return disk, then
}

func TestBlindWritesFreeEachValueOnceWhicheverNotesAndCheckpointsSurvive(t *testing.T) {
	w := &blindWriter{t: t, rng: rand.New(rand.NewPCG(testenv.Seed(t), 0)), now: model{}}
	w.open(storetest.New(t, blindOptions).Disk.Clone())
	var mostUnsettled int64
	for range steps(40) {
		if len(w.now) < blindKeys/2 {
			w.fill()
			w.Checkpoint()
		}
		for range w.rng.IntN(12) {
			w.step()
		}
		mostUnsettled = max(mostUnsettled, w.Store.Stats().Unsettled)
		disk, then := w.checkpoint()
		switch w.rng.IntN(4) {
		case 0:
			w.now = then
			w.open(disk)
		case 1:
			w.step()
			w.open(w.Disk.Clone())
		}
		w.check()
	}
	if mostUnsettled == 0 {
		t.Error("no write was blind")
	}
}
