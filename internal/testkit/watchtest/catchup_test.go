package watchtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// churnDeletes deletes more than the log of the smallest volume keeps, and checkpoints.
func churnDeletes(t *testing.T, e *untorn.Engine) {
	t.Helper()
	for round := range 8 {
		var b untorn.Batch
		for i := range 50 {
			b.Delete(append([]byte("gone/"), enginetest.Value(uint64(round*50+i), 1000)...))
		}
		must(t, e.Apply(&b))
	}
	must(t, enginetest.Checkpoint(e))
}

func TestCatchUpGivesDeletesAndThenTheLatestValues(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, fast)
	for _, key := range []string{"k/same", "k/gone", "k/back", "k/range1", "k/range2"} {
		put(t, e, key, "old")
	}
	before := positionOf(t, e)
	put(t, e, "k/new", "1")
	put(t, e, "k/new", "2")
	must(t, e.Delete([]byte("k/gone")))
	must(t, e.Delete([]byte("other")))
	must(t, e.Delete([]byte("k/back")))
	put(t, e, "k/back", "3")
	must(t, e.DeleteRange([]byte("k/range"), []byte("k/s")))
	put(t, e, "k/range2", "4")
	const want = "-k/gone, -k/back, -[k/range,k/s), k/back=3, k/new=2, k/range2=4"
	watch(t, e, "k/", before).want(want)
	for _, readOnly := range []bool{true, false, false} {
		must(t, e.Close())
		e = enginetest.Open(t, path, untorn.Options{ReadOnly: readOnly})
		if mark := watch(t, e, "k/", before).want(want); mark != positionOf(t, e) {
			t.Errorf("the mark is %v, and a snapshot's position %v", mark, positionOf(t, e))
		}
	}
}

func TestPositionOlderThanTheLogExpires(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	put(t, e, "a", "1")
	old := positionOf(t, e)
	churnDeletes(t, e)
	watch(t, e, "", old).wantError(untorn.ErrExpired, "too old", "start again")
	if size := e.Stats().DeleteLogBytes; size < 64<<10 || size > 128<<10 {
		t.Errorf("the log takes %d bytes", size)
	}
	watch(t, e, "", untorn.Position{}).want("a=1")
}

func TestLogOutlastsTheDeleteOfOneKeyInAHundred(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll, MaxSize: 1 << 30})
	const keys = 16_000
	key := func(i int) []byte { return enginetest.Value(uint64(i), 1000) }
	writes := e.NewWriteGroup()
	for i := range keys {
		writes.PutAsync(key(i), nil)
	}
	must(t, writes.Wait())
	before := positionOf(t, e)
	for i := range keys / 100 {
		must(t, e.Delete(key(i)))
	}
	must(t, e.Close())
	w := watch(t, enginetest.Open(t, path, fast), "", before)
	for i := range keys / 100 {
		if c := w.change(); c.Kind != untorn.ChangeDelete || !bytes.Equal(c.Key, key(i)) {
			t.Fatalf("change %d is a %v", i, c.Kind)
		}
	}
	w.want("")
}

// Writers need the blocks that the watcher's view holds, so the view ends again and again.
func TestCatchUpOutlivesItsViews(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{Assume: enginetest.AssumeAll, MemoryBytes: 64 << 20})
	const keys, size = 160, 64 << 10
	enginetest.PutNumbered(t, e, keys, size, 0)
	var m enginetest.Mirror
	for round := range 2 {
		w, before := watch(t, e, "", m.At), m.At
		for burst := range 3 {
			for range 1 + rng.IntN(keys/4) {
				must(t, m.Apply(w.change()))
			}
			if m.At != before {
				t.Fatal("a mark came in the middle of a catch-up")
			}
			enginetest.PutNumbered(t, e, keys, size, 1+3*round+burst)
			first := rng.IntN(keys)
			must(t, e.DeleteRange(enginetest.Numbered(first), enginetest.Numbered(first+5)))
			must(t, e.Delete(enginetest.Numbered(burst)))
			put(t, e, fmt.Sprint("a", round, burst), "before the cursor")
			if s := e.Stats(); s.Snapshots > 0 {
				t.Fatalf("the watcher's view is still open, and holds %d bytes", s.HeldBytes)
			}
		}
		for m.At == before {
			must(t, m.Apply(w.change()))
		}
		wantMirrored(t, &m, e)
		enginetest.PutNumbered(t, e, keys, size, 10+round)
	}
}

func TestFullVolumeDropsTheLogAndGoesOnDeleting(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, fast)
	enginetest.Fill(t, e, make([]byte, 4096))
	must(t, enginetest.Checkpoint(e)) // It gives back what was kept for the index to grow.
	keys := enginetest.Fill(t, e, make([]byte, 4096))
	for range 3 {
		churnDeletes(t, e)
	}
	if size := e.Stats().DeleteLogBytes; size > 16<<10 {
		t.Errorf("on a full volume, the log takes %d bytes", size)
	}
	enginetest.PutNumbered(t, e, 200, 4096, 1)
	enginetest.Close(t, e)

	e = enginetest.Open(t, path, fast)
	var m enginetest.Mirror
	must(t, m.CatchUp(e))
	for i := range keys / 10 {
		e.DeleteAsync(enginetest.Numbered(i))
	}
	enginetest.Close(t, e)
	e = enginetest.Open(t, path, fast)
	must(t, m.CatchUp(e))
	wantMirrored(t, &m, e)
}
