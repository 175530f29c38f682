package modeltest

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// registers is the model's state: the number of each key's value, or 0 for none.
// Batches and ranges tie the keys together, so the history cannot be split by key.
type registers [4]uint64

// An assignment sets the keys from first to last. Only a delete, to 0, covers several.
type assignment struct {
	first, last int
	value       uint64
}

// An operation's input is a key to get, or the assignments to make at once.
var registerModel = porcupine.Model{
	Init: func() any { return registers{} },
	Step: func(state, input, output any) (bool, any) {
		r := state.(registers)
		if key, isGet := input.(int); isGet {
			return r[key] == output.(uint64), r
		}
		for _, a := range input.([]assignment) {
			for key := a.first; key <= a.last; key++ {
				r[key] = a.value
			}
		}
		return true, r
	},
}

// A historian is one client, and records what it does.
type historian struct {
	t   *testing.T
	e   *untorn.Engine
	rng *rand.Rand
	// clock orders calls and returns, and numbers the values.
	clock   *atomic.Int64
	history []porcupine.Operation
}

// registerKey spreads the keys among the padding, so that a batch spans leaves.
func registerKey(key int) []byte { return append(enginetest.Numbered(key*1000), '!') }

func registerValue(n uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, n), enginetest.Value(n, int(n%3)*2044)...)
}

func (h *historian) record(input any, call int64, output uint64, err error) {
	if err != nil {
		h.t.Error(err)
	}
	h.history = append(h.history, porcupine.Operation{Input: input, Call: call, Output: output, Return: h.clock.Add(1)})
}

func (h *historian) get(key int, call int64) {
	value, err := h.e.Get(registerKey(key))
	n := uint64(0)
	if errors.Is(err, untorn.ErrNotFound) {
		err = nil
	} else if err == nil {
		if n = binary.LittleEndian.Uint64(value); !slices.Equal(value, registerValue(n)) {
			err = errors.New("a value is not one that was put")
		}
	}
	h.record(key, call, n, err)
}

func (h *historian) step() {
	call := h.clock.Add(1)
	key, other, n := h.rng.IntN(len(registers{})), h.rng.IntN(len(registers{})), uint64(call)
	put := assignment{key, key, n}
	switch h.rng.IntN(12) {
	case 0, 1:
		h.record([]assignment{put}, call, 0, h.e.Put(registerKey(key), registerValue(n)))
	case 2:
		pending := h.e.PutAsync(registerKey(key), registerValue(n))
		h.get(key, h.clock.Add(1))
		h.record([]assignment{put}, call, 0, pending.Wait())
	case 3:
		h.record([]assignment{{key, key, 0}}, call, 0, h.e.Delete(registerKey(key)))
	case 4:
		h.record([]assignment{{key, other - 1, 0}}, call, 0, h.e.DeleteRange(registerKey(key), registerKey(other)))
	case 5, 6:
		var b untorn.Batch
		b.Put(registerKey(key), registerValue(n))
		for filler := range 300 { // It takes long enough to apply that a reader could see half.
			b.Put(enginetest.Numbered(filler*13), nil)
		}
		next := (other + 1) % len(registers{})
		b.Delete(registerKey(next))
		b.Put(registerKey(other), registerValue(n))
		h.record([]assignment{put, {next, next, 0}, {other, other, n}}, call, 0, h.e.Apply(&b))
	default:
		h.get(key, call)
	}
}

// watch reads the keys in turn. To keep the history short, it forgets the reads
// that neither show a change nor closely follow one.
func (h *historian) watch(done *atomic.Bool) {
	var seen registers
	for key, keep := 0, 0; !done.Load(); key = (key + 1) % len(seen) {
		h.get(key, h.clock.Add(1))
		last := len(h.history) - 1
		if now := h.history[last].Output.(uint64); now != seen[key] {
			seen[key], keep = now, len(seen)
		}
		if keep--; keep < 0 {
			h.history = h.history[:last]
			runtime.Gosched()
		}
	}
}

func recordHistory(t *testing.T, e *untorn.Engine, seed uint64) (history []porcupine.Operation) {
	must(t, e.DeleteRange(nil, nil))
	enginetest.PutNumbered(t, e, 1000*len(registers{}), 0, 0)
	var clients [4]historian
	var clock atomic.Int64
	var running sync.WaitGroup
	for i := range clients {
		clients[i] = historian{t: t, e: e, rng: rand.New(rand.NewPCG(seed, uint64(i))), clock: &clock}
		running.Go(func() {
			for range 100 {
				clients[i].step()
			}
		})
	}
	var done atomic.Bool
	go func() {
		running.Wait()
		done.Store(true)
	}()
	watcher := historian{t: t, e: e, clock: &clock}
	watcher.watch(&done)
	history = watcher.history
	for i := range clients {
		history = append(history, clients[i].history...)
	}
	return history
}

// TestLinearizable is meant for the race detector too.
func TestLinearizable(t *testing.T) {
	seed := testenv.Seed(t)
	for name, opts := range map[string]untorn.Options{
		"no cache":    {CacheBytes: -1},
		"value cache": {CacheBytes: 1 << 20, IndexBytes: 1, Mode: untorn.ModeSync},
	} {
		t.Run(name, func(t *testing.T) {
			e := enginetest.Open(t, enginetest.SmallJournalVolume(t), opts)
			for round := range uint64(testenv.Scale(8)) {
				if !porcupine.CheckOperations(registerModel, recordHistory(t, e, seed+round)) {
					t.Fatalf("the history of round %d is not linearizable", round)
				}
			}
			if hits := e.Stats().CacheHits; (hits > 0) != (opts.CacheBytes > 0) {
				t.Errorf("the cache had %d hits", hits)
			}
		})
	}
}

func TestLinearizabilityCheckRejectsBadHistories(t *testing.T) {
	type op = porcupine.Operation
	first := op{Input: []assignment{{0, 1, 1}}, Call: 1, Return: 2}
	batch := op{Input: []assignment{{0, 0, 2}, {1, 1, 2}}, Call: 3, Return: 10}
	get := func(key int, at int64, saw uint64) op { return op{Input: key, Call: at, Output: saw, Return: at + 1} }
	for name, c := range map[string]struct {
		history []op
		want    bool
	}{
		"old, then new":    {[]op{first, batch, get(0, 4, 1), get(1, 6, 2)}, true},
		"half a batch":     {[]op{first, batch, get(0, 4, 2), get(1, 6, 1)}, false},
		"a stale read":     {[]op{first, batch, get(0, 11, 1)}, false},
		"a key that hides": {[]op{first, batch, get(0, 4, 0)}, false},
	} {
		if got := porcupine.CheckOperations(registerModel, c.history); got != c.want {
			t.Errorf("%s: linearizable is %v", name, got)
		}
	}
}
