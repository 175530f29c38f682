package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A failure fails one request, and watches what the engine sends afterwards.
type failure struct {
	kind  simdisk.Kind
	fault simdisk.Fault
	// lasting fails all later requests of the kind too.
	lasting bool
	n       int

	mu     sync.Mutex
	failed *simdisk.Op
	// quiet says that all that was under way has ended.
	quiet    bool
	offences error
}

// lateKey is written only after ErrFailed.
var lateKey = []byte("a key that comes too late")

func (f *failure) intercept(op simdisk.Op) simdisk.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if op.Kind == f.kind && (op.N == f.n || f.lasting && op.N > f.n) {
		f.failed = &op
		return f.fault
	}
	if f.failed == nil || f.kind == simdisk.Read {
		return simdisk.Fault{}
	}
	retry := op.Kind == f.kind && op.Offset == f.failed.Offset
	header := op.Kind == simdisk.Write && op.Offset < superblock.JournalStart*blockdev.BlockSize
	if retry || header && f.quiet || bytes.Contains(op.Data, lateKey) {
		f.offences = errors.Join(f.offences, fmt.Errorf("%v was sent after the failure", op))
	}
	return simdisk.Fault{}
}

// afterwards checks an engine whose writing has stopped.
func (f *failure) afterwards(w *workload) error {
	if !w.e.Stats().Failed {
		return nil
	}
	var b untorn.Batch
	b.Put(lateKey, nil)
	for _, err := range []error{
		w.e.Put(lateKey, lateKey), w.e.PutAsync(lateKey, nil).Wait(), w.e.Delete(lateKey), w.e.DeleteRange(lateKey, nil), w.e.Apply(&b),
	} {
		if !errors.Is(err, untorn.ErrFailed) && (f.kind != simdisk.Read || !w.excused(err)) {
			return errors.Join(err, errors.New("a later write did not get ErrFailed"))
		}
	}
	if f.kind == simdisk.Read {
		return nil
	}
	from := w.now()
	found, err := w.read(w.e)
	if err != nil {
		return fmt.Errorf("reads do not go on: %w", err)
	}
	// Verify waits for a checkpoint under way. It may report the request that failed.
	_ = verify(w.e)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.quiet = true
	return w.allows(found, from, w.now())
}

// try opens a copy of the trial's disk, works on it and closes it, with the failure
// somewhere in between. Then it reopens it, with and without a power cut.
func (f *failure) try(t *trial) error {
	disk, w := t.disk.Kill(t.rand.Uint64()), t.workload()
	w.faulty, w.history.writers = true, make([][]*op, t.writers)
	disk.Guard()
	disk.Intercept(f.intercept)
	var complaint error
	err := with(disk, t.options(), func(e *untorn.Engine) error {
		w.e = e
		complaint = errors.Join(w.run(t.rand.Uint64()), f.afterwards(w))
		return nil
	})
	switch {
	case complaint != nil || f.offences != nil:
		return errors.Join(complaint, f.offences)
	case err != nil && (!w.excused(err) || w.e != nil && !errors.Is(err, untorn.ErrFailed)):
		return fmt.Errorf("the wrong error from Open or Close: %w", err)
	case err == nil && f.failed != nil && f.kind != simdisk.Read:
		return errors.New("neither Open nor Close reported it")
	}
	now := w.now()
	for _, c := range []cut{{disk: disk.Crash(t.rand.Uint64())}, {disk: disk.Kill(0), killed: true}} {
		if _, err := t.check(c, func(s state) error { return w.allows(s, now, now) }, 0); err != nil {
			return fmt.Errorf("reopened: %w", err)
		}
	}
	return nil
}

// The answer to a failed request is the right bytes or an error, and nothing acknowledged is lost.
func TestFailEveryRequest(t *testing.T) {
	run := shape{writers: 2, keys: 24, ops: 30, keyBytes: 3000, sizes: mixedSizes, batchLimit: 6, indexBytes: 16 << 10}
	step := 1
	if testing.Short() {
		step = 29
	}
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		// Start from a crash, so that Open has an index to load and a journal to replay.
		tr := newTrial(t, r, run, seed)
		for range 2 {
			tr.disk = r.crashAfter(t, tr.disk, func(e *untorn.Engine) (err error) {
				w := tr.workload()
				w.e = e
				must(t, w.run(tr.rand.Uint64()))
				tr.holds, err = w.read(e)
				return err
			})
		}
		fail := simdisk.Fault{Fail: true}
		for _, kind := range []*failure{
			{kind: simdisk.Read, fault: fail}, {kind: simdisk.Read, fault: fail, lasting: true},
			{kind: simdisk.Read, fault: simdisk.Fault{Zeros: true}}, {kind: simdisk.Write, fault: fail},
			{kind: simdisk.Flush, fault: fail}, {kind: simdisk.Flush, fault: simdisk.Fault{Fail: true, DropCache: true}},
		} {
			// Runs differ in length, so go on until several in a row have ended too soon.
			for n, misses := 1, 0; misses < 3; n += step {
				f := &failure{kind: kind.kind, fault: kind.fault, lasting: kind.lasting, n: n}
				if err := f.try(tr); err != nil || t.Failed() {
					t.Fatalf("%v %d %v (lasting: %v): %v", f.kind, n, f.fault, f.lasting, err)
				}
				misses++
				if f.failed != nil {
					misses = 0
				}
			}
		}
	})
}
