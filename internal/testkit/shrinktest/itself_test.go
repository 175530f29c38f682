package shrinktest

import (
	"fmt"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/resize"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const patience = 30 * time.Millisecond

var growing = untorn.Options{MaxSize: 4 << 30}

// dgraph-io/badger 1995.
func TestSteadyOverwritesKeepTheFileNearItsData(t *testing.T) {
	for name, c := range map[string]struct {
		size, keys, rounds int
		indexBytes         int64
	}{
		"two values a block": {2000, 50_000, 300, 0},
		"whole blocks":       {20_000, 4000, 200, 0},
		// Writes are then blind, and the mover's passes are streams.
		"an index over its budget": {1000, 40_000, 200, 512 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			if c.indexBytes > 0 {
				enginetest.ShortenMoverList(t, 64<<10)
			}
			v := newVolume(t, untorn.Options{MaxSize: growing.MaxSize, IndexBytes: c.indexBytes})
			v.fill(0, c.keys, c.size)
			for range c.rounds {
				v.batches(0, c.keys/100, func(b *untorn.Batch, _ int) int { return v.put(b, v.rng.IntN(c.keys), c.size) })
			}
			t.Logf("%d MiB of data in %d MiB; %d MiB written", v.live()/mib, v.disk.Size()/mib, v.Stats().BytesWritten/mib)
			if size, live := v.disk.Size(), int64(c.keys*(16+c.size)); size > live*3/2+32*mib {
				t.Errorf("%d bytes of data have grown the file to %d", live, size)
			}
		})
	}
}

// etcd-io/bbolt 204.
func TestTheFileShrinksByItselfAfterALargeDeleteAndThenRests(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	for _, c := range []struct{ size, keys int }{{100, 300_000}, {700, 80_000}, {4096, 20_000}, {3 * mib, 30}} {
		t.Run(fmt.Sprint(c.size), func(t *testing.T) {
			v := newVolume(t, growing)
			v.fill(0, c.keys, c.size)
			limit, full := v.Stats().MaxBatchBytes, v.disk.Size()
			v.thin(c.keys, 10)
			v.awaitBound()
			enginetest.AwaitRest(t, v.Engine)
			before := v.Stats()
			time.Sleep(4 * patience)
			after := v.Stats()
			t.Logf("%d MiB became %d, for %d of data", full/mib, v.disk.Size()/mib, v.live()/mib)
			if after.BytesWritten != before.BytesWritten || after.BytesRead != before.BytesRead {
				t.Error("the engine goes on working after the shrink")
			}
			if after.MaxBatchBytes != limit || after.Space.Total != v.disk.Size() || after.Space.Total >= full {
				t.Errorf("the limit on a batch went from %d to %d, and a file of %d bytes, once %d, has a volume of %d",
					limit, after.MaxBatchBytes, v.disk.Size(), full, after.Space.Total)
			}
			v.check()
		})
	}
}

func TestALoadThatComesAndGoesDoesNotMakeTheFileSwing(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	v, shrinks := newVolume(t, growing), 0
	for range 8 {
		v.fill(0, 48, mib)
		full := v.disk.Size()
		must(t, v.DeleteRange(nil, nil))
		time.Sleep(4 * patience)
		if v.disk.Size() < full {
			shrinks++
		}
	}
	if shrinks > 2 {
		t.Errorf("the file shrank in %d of 8 lulls", shrinks)
	}
}

func TestAVolumeThatIsOpenedTooLargeShrinks(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	v := newVolume(t, untorn.Options{})
	must(t, v.Grow(t.Context(), untorn.GrowOptions{Size: 100 * mib}))
	v.fill(0, 1000, 4096)
	enginetest.Close(t, v.Engine)
	v.Engine = enginetest.Open(t, v.disk.Path(), growing)
	v.awaitBound()
	v.check()
}

func TestAVolumeKeepsTheSizeThatItWasGiven(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	for name, c := range map[string]struct {
		opts       untorn.Options
		grow, want int64
	}{
		"Size":                  {untorn.Options{Size: 48 * mib, MaxSize: 1 << 30}, 0, 48 * mib},
		"Grow":                  {growing, 56 * mib, 56 * mib},
		"no MaxSize":            {untorn.Options{Size: 96 * mib}, 0, 96 * mib},
		"Size, at its MaxSize":  {untorn.Options{Size: 80 * mib, MaxSize: 80 * mib}, 0, 80 * mib},
		"Grow past the MaxSize": {untorn.Options{MaxSize: 32 * mib}, 96 * mib, 96 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVolume(t, c.opts)
			if c.grow > 0 {
				must(t, v.Grow(t.Context(), untorn.GrowOptions{Size: c.grow}))
			}
			v.fill(0, 64, mib)
			v.thin(64, 64)
			enginetest.Eventually(t, "the file's shrinking", func() bool { return v.disk.Size() <= c.want })
			time.Sleep(4 * patience)
			if size := v.disk.Size(); size != c.want {
				t.Errorf("the file has %d bytes, want %d", size, c.want)
			}
		})
	}
}

func TestASnapshotPutsOffTheShrinkAndDoesNotExpire(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	enginetest.LosePatience(t)
	v := newVolume(t, growing)
	v.fill(0, 1000, 64<<10)
	snapshot, err := v.Snapshot()
	must(t, err)
	v.thin(1000, 10)
	time.Sleep(6 * patience)
	for n := range 1000 {
		enginetest.WantValue(t, snapshot, keyOf(n), enginetest.Value(uint64(n), 64<<10))
	}
	must(t, snapshot.Close())
	v.awaitBound()
	v.check()
}

func TestTheLimitOnABatchOutlastsAShrinkFromMaxSize(t *testing.T) {
	enginetest.ShrinkSooner(t, patience)
	v := newVolume(t, untorn.Options{MaxSize: 128 * mib})
	limit := v.Stats().MaxBatchBytes
	v.fill(0, 110, mib)
	v.thin(110, 110)
	enginetest.Eventually(t, "the file's shrinking", func() bool {
		if now := v.Stats().MaxBatchBytes; now != limit {
			t.Fatalf("the limit went from %d to %d", limit, now)
		}
		return v.disk.Size() <= 34*mib
	})
	var b untorn.Batch
	for n := 1000; b.Size() < limit-1000; n++ {
		v.put(&b, n, 1)
	}
	must(t, v.Apply(&b))
	v.check()
}

// Until the deleted keys have been dropped from the index, the volume seems to need its size.
func TestDeletesJustBeforeARestartStillShrinkTheFile(t *testing.T) {
	const keys = 160_000
	v := newVolume(t, growing)
	v.fill(0, keys, 120)
	v.thin(keys, 10)
	enginetest.Close(t, v.Engine)
	enginetest.ShrinkSooner(t, patience)
	v.Engine = enginetest.Open(t, v.disk.Path(), growing)
	v.awaitBound()
}

func TestWritesThatAreUnderWayDoNotRaiseTheBoundOnGrowth(t *testing.T) {
	v := newVolume(t, growing)
	v.fill(0, 24, mib)
	blocks, resizer := enginetest.Part[*store.Store](v.Engine).Space(), enginetest.Part[*resize.Resizer](v.Engine)
	for range 10 {
		// Many writers of large values are promised all the room that there is.
		need := space.Need{Blocks: max(0, blocks.Spare(space.Ordinary))}
		if blocks.TryReserve(need, space.Ordinary) {
			resizer.KeepHeadroom()
			blocks.Cancel(need)
		}
	}
	if size := v.disk.Size(); size > v.live()*3/2+32*mib {
		t.Errorf("%d bytes of data have grown the file to %d", v.live(), size)
	}
}
