package crashtest

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// oversized returns values under keys whose records take this many KiB or a little more.
func oversized(name string, kib int) model {
	return sample(name+string(noise[:4000]), kib/4+1, 300)
}

func batchOf(m model) *untorn.Batch {
	var b untorn.Batch
	for key, value := range m {
		b.Put([]byte(key), []byte(value))
	}
	return &b
}

// Each batch is too long for the journal that it finds, and the second frees the first one's journal.
func TestCrashWhileTheJournalGrowsForABatch(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		t.Parallel()
		states := []model{sample("held", 40, 3000)}
		disk := r.filled(t, simdisk.Config{Character: r.character, File: true, Seed: seed, FUA: seed%2 == 1}, states[0])
		batches := []model{oversized("first", 300), oversized("second", 1400)}
		for i, batch := range batches {
			states = append(states, maps.Clone(states[i]))
			maps.Copy(states[i+1], batch)
		}
		opts := r.options()
		opts.MaxSize = 128 * mib

		var acknowledged atomic.Int64
		disk.Guard()
		c := cutter{skip: 0.7, kills: 0.1, keen: inHeader, now: func() tick { return tick(acknowledged.Load()) }}
		cuts, err := c.during(disk, seed, func() error {
			return with(disk, opts, func(e *untorn.Engine) error {
				for i, batch := range batches {
					before := e.Stats().Space.Journal
					if err := e.Apply(batchOf(batch)); err != nil || e.Stats().Space.Journal <= before {
						return errors.Join(err, fmt.Errorf("batch %d did not lengthen the journal", i))
					}
					acknowledged.Add(1)
				}
				return nil
			})
		})
		must(t, err)
		for i, c := range cuts {
			allowed := states[c.from:min(int(c.to)+2, len(states))]
			err := with(c.disk, opts, func(e *untorn.Engine) error {
				if err := oneOf(allowed...)(e); err != nil || i%8 != 0 {
					return err
				}
				// Whatever the growth left behind, the batch goes in at the next try.
				return errors.Join(e.Apply(batchOf(batches[1])), verify(e))
			})
			if err != nil {
				t.Fatalf("after %s: %v", c.where, err)
			}
		}
	})
}

func TestCrashWhileABatchMovesTheJournalUnderOtherWriters(t *testing.T) {
	var deletes untorn.Batch
	for key := range oversized("absent", 300) {
		deletes.Delete([]byte(key))
	}
	eachMove(t, true, func(t *testing.T, tr *trial) {
		opts := tr.options()
		opts.MaxSize = 64 * mib
		_, _, err := tr.beside(opts, cutter{skip: 0.99, keen: inHeader}, func(w *workload) error { return w.e.Apply(&deletes) })
		must(t, err)
	})
}
