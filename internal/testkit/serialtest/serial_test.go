package serialtest

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const clients, callsEach = 5, 30

// A cut is the disk as a power cut between two ticks left it.
type cut struct {
	disk     *simdisk.Disk
	from, to int64
}

type trial struct {
	*testing.T
	history
	seed   uint64
	disk   *simdisk.Disk
	opts   untorn.Options
	reruns uint64
	// call is what each client does, again and again.
	call func(*client) error
}

func newTrial(t *testing.T, seed uint64) *trial {
	tr := &trial{T: t, seed: seed, opts: untorn.Options{Logger: enginetest.Quiet}, call: (*client).call}
	character := []simdisk.Character{simdisk.Volatile, simdisk.Tearing}[seed%2]
	tr.disk = simdisk.New(t, simdisk.Config{Character: character, Seed: seed})
	tr.must(untorn.Format(t.Context(), tr.disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
	tr.disk.Guard()
	return tr
}

func (tr *trial) must(err error) {
	tr.Helper()
	if err != nil {
		tr.Fatalf("volume %d: %v", tr.seed, err)
	}
}

// work runs the clients, after ready has seen the open engine. It returns what Close does.
func (tr *trial) work(ready func()) error {
	e, err := untorn.Open(tr.disk.Path(), tr.opts)
	tr.must(err)
	ready()
	var wg sync.WaitGroup
	for n := range uint64(clients) {
		c := client{history: &tr.history, e: e, rand: rand.New(rand.NewPCG(tr.seed, n))}
		wg.Go(func() {
			for range callsEach {
				if err := tr.call(&c); err != nil {
					tr.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	tr.reruns = e.Stats().Reruns
	return e.Close()
}

func (tr *trial) check(c cut) {
	tr.Helper()
	path, detach := c.disk.Attach()
	defer detach()
	e, err := untorn.Open(path, tr.opts)
	tr.must(err)
	defer enginetest.Close(tr, e)
	var found state
	for item, err := range e.Scan(untorn.ScanOptions{}) {
		tr.must(err)
		found[item.Key[0]-'a'] = binary.LittleEndian.Uint64(item.Value)
	}
	tr.must(tr.explains(found, c.from, c.to))
}

func (tr *trial) cutNow(seed uint64) cut {
	c := cut{from: tr.now()}
	c.disk = tr.disk.Crash(seed)
	c.to = tr.now()
	return c
}

// slowly leaves admitted writes waiting for the device for long enough that transactions read them.
func slowly(simdisk.Op) simdisk.Fault {
	for range 20 {
		runtime.Gosched()
	}
	return simdisk.Fault{}
}

func rounds(n int) uint64 {
	if testing.Short() {
		n /= 10
	}
	return uint64(testenv.Scale(n))
}

func TestEveryHistoryIsSerializableAcrossPowerCuts(t *testing.T) {
	seed := testenv.Seed(t)
	var reruns uint64
	states := 0
	for round := range rounds(40) {
		tr := newTrial(t, seed+round)
		var mu sync.Mutex
		var cuts []cut
		r := rand.New(rand.NewPCG(tr.seed, clients))
		tr.must(tr.work(func() {
			tr.disk.Intercept(slowly)
			tr.disk.Watch(func(op simdisk.Op) {
				mu.Lock()
				defer mu.Unlock()
				if op.Kind != simdisk.Read && r.IntN(20) == 0 {
					cuts = append(cuts, tr.cutNow(r.Uint64()))
				}
			})
		}))
		for _, c := range cuts {
			tr.check(c)
		}
		tr.check(tr.cutNow(0))
		reruns, states = reruns+tr.reruns, states+len(cuts)+1
	}
	t.Logf("%d crash states and %d reruns", states, reruns)
	if reruns == 0 {
		t.Error("no transaction met a conflict")
	}
}

func TestEveryHistoryIsSerializableWhenACommitFails(t *testing.T) {
	seed := testenv.Seed(t)
	failures := 0
	for round := range rounds(100) {
		tr := newTrial(t, seed+round)
		err := tr.work(func() {
			doomed := tr.disk.Counts().Writes + 1 + int(tr.seed/2%40)
			tr.disk.Intercept(func(op simdisk.Op) simdisk.Fault {
				slowly(op)
				return simdisk.Fault{Fail: op.Kind == simdisk.Write && op.N == doomed}
			})
		})
		if errors.Is(err, untorn.ErrFailed) {
			failures++
		} else {
			tr.must(err)
		}
		tr.dropLateUnsure()
		tr.check(tr.cutNow(round))
	}
	if failures == 0 {
		t.Error("no commit failed")
	}
}

// dropLateUnsure forgets the calls that began after another had returned ErrFailed. If
// one of them has had an effect, the check then fails, as it should.
func (h *history) dropLateUnsure() {
	stopped := h.now()
	for _, o := range h.ops {
		if o.unsure {
			stopped = min(stopped, o.end)
		}
	}
	h.ops = slices.DeleteFunc(h.ops, func(o op) bool { return o.unsure && o.start > stopped })
}
