package crashtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	enginestate "github.com/untorn-kv/untorn/internal/engine/state"
)

// Scans alone start a checkpoint here, which pushes every run into the tree.
func TestCrashWhileScansFlattenTheIndex(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		disk, opts, all := r.format(t, seed), r.options(), model{}
		opts.IndexBytes = 1 << 20
		rng := rand.New(rand.NewPCG(seed, 0))
		disk.Guard()
		for keys := 3000; !hasRuns(disk); keys = 100 {
			some := model{}
			for range keys {
				key := fmt.Sprintf("%08x%s", rng.Uint32(), strings.Repeat("-", 150))
				some[key], all[key] = key[:8], key[:8]
			}
			must(t, with(disk, opts, some.store))
		}
		cuts, err := cutter{skip: 0.8}.during(disk, seed, func() error {
			return with(disk, opts, func(e *untorn.Engine) error {
				checkpoints := e.Stats().Checkpoints
				for merged := int64(0); e.Stats().Checkpoints == checkpoints; time.Sleep(time.Millisecond) {
					n, err := e.Count(untorn.ScanOptions{})
					if merged += n; err != nil || n != int64(len(all)) || merged > 1000*enginestate.MinMergedKeys {
						return fmt.Errorf("%d keys are counted, %d in all, with no checkpoint: %w", n, merged, err)
					}
				}
				return nil
			})
		})
		if hasRuns(disk) {
			t.Error("the index still has runs")
		}
		for _, c := range cuts {
			err = errors.Join(err, with(c.disk, opts, oneOf(all)))
		}
		must(t, errors.Join(err, with(disk, opts, oneOf(all))))
	})
}
