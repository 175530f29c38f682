package livenesstest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// From UNTORN_SCALE=4 on, the pages above one leaf take more than the usual room for a push.
func TestVolumeFullOfTheDeepestKeysStillOverwritesAndEmpties(t *testing.T) {
	rng, value := rand.New(rand.NewPCG(testenv.Seed(t), 0)), enginetest.Value(1, 100)
	e := enginetest.Open(t, enginetest.SimulatedVolume(t, int64(testenv.Scale(16))<<20).Path(), untorn.Options{})
	keys := fillWith(t, e, func() []byte { return indextest.DeepKey(nil, rng.Uint64()) }, value)
	for range 20 {
		must(t, e.Put(keys[rng.IntN(len(keys))], value))
	}
	for limit := e.Stats().MaxBatchBytes; len(keys) > 0; {
		var b untorn.Batch
		for ; len(keys) > 0 && b.Size()+2*untorn.MaxKeySize < limit; keys = keys[1:] {
			b.Delete(keys[0])
		}
		must(t, e.Apply(&b))
	}
	if got := enginetest.SettledStats(e).Keys; got != 0 {
		t.Errorf("%d keys are left", got)
	}
	must(t, e.Put([]byte("large"), make([]byte, 13<<20)))
}

// longKeys returns a source of the longest keys. Its seed is fixed, since the engine only estimates what their leaves waste.
func longKeys() func() []byte {
	rng := rand.New(rand.NewPCG(1, 0))
	return func() []byte { return enginetest.Value(rng.Uint64(), untorn.MaxKeySize) }
}

func TestVolumeFullOfLongKeysTakesOverwritesAndAScrub(t *testing.T) {
	e, value := enginetest.Open(t, enginetest.SimulatedVolume(t, 0).Path(), untorn.Options{}), enginetest.Value(1, 200)
	keys := fillWith(t, e, longKeys(), value)
	for some := range slices.Chunk(keys[:len(keys)/3], 16) {
		var b untorn.Batch
		for _, key := range some {
			b.Put(key, value)
		}
		must(t, e.Apply(&b))
	}
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
}

// A mostlyIndex is a volume under the stepwise reserve, whose index is flat.
type mostlyIndex struct {
	*untorn.Engine
	t      *testing.T
	disk   *simdisk.Disk
	store  *store.Store
	newKey func() []byte
}

func newMostlyIndex(t *testing.T) *mostlyIndex {
	v := &mostlyIndex{t: t, disk: enginetest.SimulatedVolume(t, 0), newKey: longKeys()}
	v.Engine = enginetest.Open(t, v.disk.Path(), untorn.Options{})
	v.store = enginetest.Part[*store.Store](v.Engine)
	for range 25 {
		must(t, v.Apply(v.batch(60)))
	}
	v.flatten()
	return v
}

func (v *mostlyIndex) batch(keys int) *untorn.Batch {
	var b untorn.Batch
	for range keys {
		b.Put(v.newKey(), nil)
	}
	return &b
}

func (v *mostlyIndex) putBlocks(key string, blocks int64) error {
	return v.Put([]byte(key), make([]byte, blocks*blockdev.BlockSize))
}

// flatten uses a write that lacks room, which waits while checkpoints push all the buffered keys.
func (v *mostlyIndex) flatten() {
	v.t.Helper()
	enginetest.WantError(v.t, v.putBlocks("too large", 2048), untorn.ErrFull)
}

func (v *mostlyIndex) spare() int64 {
	v.store.CatchUp()
	return v.store.Space().Spare(space.Ordinary)
}

func TestReserveCoversThePaddingOfLongKeys(t *testing.T) {
	const toleranceBlocks = 30 // a third of the reserve for overwrites
	v := newMostlyIndex(t)
	must(t, v.Apply(v.batch(120)))
	before := v.spare()
	v.flatten()
	if after := v.spare(); after < before-toleranceBlocks {
		t.Errorf("%d blocks were spare with the keys in the buffer, and only %d with the keys in the tree", before, after)
	}
}

func TestEndOfACheckpointAdmitsNoWriteIntoTheReserve(t *testing.T) {
	v := newMostlyIndex(t)
	must(t, v.putBlocks("ballast", v.spare()-320))
	must(t, enginetest.Checkpoint(v.Engine))

	stalled, released := make(chan struct{}), make(chan struct{})
	stall, release := sync.OnceFunc(func() { close(stalled); <-released }), sync.OnceFunc(func() { close(released) })
	defer release()
	v.disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if op.Kind == simdisk.Write && op.Offset < superblock.JournalStart*blockdev.BlockSize {
			stall()
		}
		return simdisk.Fault{}
	})
	must(t, v.Apply(v.batch(70)))
	v.store.CatchUp()
	saved, put := make(chan error, 1), make(chan error, 1)
	go func() { saved <- enginetest.Checkpoint(v.Engine) }()
	<-stalled
	go func() {
		put <- errors.Join(v.Apply(v.batch(70)), v.putBlocks("too large", max(0, v.spare())+50))
	}()
	enginetest.Eventually(t, "a write's waiting for room", func() bool { return v.store.Space().Pressure().First != nil })
	release()
	must(t, <-saved)
	if err := <-put; !errors.Is(err, untorn.ErrFull) {
		must(t, err)
	}
	v.flatten()
	if spare := v.spare(); spare < -10 {
		t.Errorf("the reserve lacks %d blocks", -spare)
	}
}
