package livenesstest

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A replacer keeps some keys of a full volume, and never makes them or their values more.
type replacer struct {
	e     *untorn.Engine
	rng   *rand.Rand
	value []byte
	keys  [][]byte
	// next numbers its next new key.
	next int
}

func (r *replacer) overwrite() error { return r.e.Put(r.keys[r.rng.IntN(len(r.keys))], r.value) }

// swap deletes n keys, and puts as many new ones of the same length, in one batch.
func (r *replacer) swap(n int) error {
	var b untorn.Batch
	first := r.rng.IntN(len(r.keys))
	for i := range min(n, len(r.keys)) {
		key := &r.keys[(first+i)%len(r.keys)]
		b.Delete(*key)
		*key = enginetest.Numbered(r.next)
		r.next++
		b.Put(*key, r.value)
	}
	return r.e.Apply(&b)
}

func (r *replacer) run(calls int) (err error) {
	// The largest batch is at the limit that ErrFull states, with each value in whole blocks.
	largest := 256 << 10 / ((len(r.value) + 4095) / 4096 * 4096)
	for n := 0; n < calls && err == nil; n++ {
		switch r.rng.IntN(8) {
		case 0:
			err = r.swap(largest)
		case 1, 2:
			err = r.swap(1)
		default:
			err = r.overwrite()
		}
	}
	return err
}

func TestFullVolumeTakesAnyRunOfWritesThatReplaceAsMuch(t *testing.T) {
	seed, calls := testenv.Seed(t), testenv.Scale(200)
	if testing.Short() {
		calls /= 5
	}
	for _, size := range []int{8, 40, 100, 1000, 2100, 4096, 5000, 9000, 17000, 20000, 256 << 10} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			e, value := enginetest.Open(t, enginetest.SmallJournalVolume(t), untorn.Options{}), enginetest.Value(seed, size)
			if size < 1000 { // Hundreds of thousands of keys would take too long.
				must(t, e.Put([]byte("ballast"), make([]byte, 13<<20)))
			}
			keys := enginetest.Fill(t, e, value)
			var err error
			for n := -1; err == nil; n-- {
				err = e.Put(enginetest.Numbered(n), make([]byte, 4096))
			}
			enginetest.WantError(t, err, untorn.ErrFull)
			before := e.Stats()
			replacers := make([]replacer, 4)
			for n := range keys {
				r := &replacers[n%len(replacers)]
				r.e, r.value, r.keys = e, value, append(r.keys, enginetest.Numbered(n))
			}
			for i := range replacers {
				replacers[i].rng, replacers[i].next = rand.New(rand.NewPCG(seed, uint64(i))), (i+1)*10_000_000
			}
			must(t, replacers[0].run(calls))
			var writers sync.WaitGroup
			for i := range replacers {
				writers.Go(func() {
					if err := replacers[i].run(calls / len(replacers)); err != nil {
						t.Errorf("beside other writers: %v", err)
					}
				})
			}
			writers.Wait()
			if s := e.Stats(); s.Keys != before.Keys || s.ValueBytes != before.ValueBytes {
				t.Errorf("%d keys and %d bytes have become %d and %d", before.Keys, before.ValueBytes, s.Keys, s.ValueBytes)
			}
			enginetest.WantError(t, e.Put([]byte("more"), make([]byte, 1<<20)), untorn.ErrFull)
		})
	}
}

func TestFullVolumeJudgesABatchByWhatItLeaves(t *testing.T) {
	for _, size := range []int{20, 100, 4096} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			e, value := enginetest.Open(t, enginetest.SmallJournalVolume(t), untorn.Options{}), enginetest.Value(1, size)
			must(t, e.Put([]byte("ballast"), make([]byte, 13<<20)))
			keys, old, fresh := enginetest.Fill(t, e, value), enginetest.Numbered(0), []byte("not stored yet")
			for name, writes := range map[string]func(*untorn.Batch){
				"a key that is overwritten twice":  func(b *untorn.Batch) { b.Put(old, value); b.Put(old, value) },
				"a large value that is replaced":   func(b *untorn.Batch) { b.Put(old, make([]byte, 64<<10)); b.Put(old, value) },
				"a new key that is deleted":        func(b *untorn.Batch) { b.Put(fresh, value); b.Delete(fresh) },
				"a new key within a deleted range": func(b *untorn.Batch) { b.Put(fresh, value); b.DeleteRange([]byte("not"), []byte("nou")) },
			} {
				var b untorn.Batch
				writes(&b)
				if err := e.Apply(&b); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
			var b untorn.Batch
			b.Delete(fresh)
			b.Put(fresh, make([]byte, 128<<10))
			enginetest.WantError(t, e.Apply(&b), untorn.ErrFull)
			if got := enginetest.SettledStats(e).Keys; got != int64(keys)+1 {
				t.Errorf("the volume has %d keys, want %d", got, keys+1)
			}
		})
	}
}

// Otherwise the expiries would use up the reserve, and the volume would refuse all overwrites.
func TestFullVolumeChangesAnExpiryButAddsNone(t *testing.T) {
	e, value := enginetest.Open(t, enginetest.SmallJournalVolume(t), untorn.Options{}), enginetest.Value(1, 4096)
	session, later := []byte("session"), time.Now().Add(time.Hour)
	must(t, e.PutUntil(session, value, later))
	enginetest.Fill(t, e, value)
	enginetest.WantError(t, e.PutUntil(enginetest.Numbered(0), value, later), untorn.ErrFull)
	must(t, e.PutUntil(session, value, later.Add(time.Hour)))
	must(t, e.Put(session, value))
}
