package damagetest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// etcd-io/bbolt 325: the checker panicked on the damaged file, and the rest could not be rescued.
func TestDamageToAnyRegionIsReportedAndTheRestIsSaved(t *testing.T) {
	_, v := standard(t)
	parts := v.parts(t)
	const RegionBlocks = 8
	var regions []int64
	for _, p := range parts {
		regions = append(regions, p.blocks[0]/RegionBlocks)
	}
	slices.Sort(regions)
	for _, region := range slices.Compact(regions) {
		disk := v.image.disk(t)
		disk.Poke(region*RegionBlocks*blockSize, bytes.Repeat([]byte{0xA5}, RegionBlocks*blockSize))
		mayLose := coveredBy(v.spoiled(t, disk, parts))
		v.checkSalvage(t, disk, mayLose)
		e := open(t, disk, untorn.Options{ReadOnly: true})
		if report := v.checkVerify(t, e, v.checkReads(t, e, mayLose)); len(report.Damage) == 0 {
			t.Errorf("Verify finds nothing wrong with region %d", region)
		}
	}
}

// etcd-io/bbolt 778: a page was lost after a good sync.
func TestLostWriteNeverShowsTheOlderValue(t *testing.T) {
	b := newBuilder(t)
	b.put("key", 4096)
	b.commit()
	b.put("key", 4096)
	b.commit()
	v := b.close()
	b = v.resume(t, func(disk *simdisk.Disk) { find(t, v.parts(t), wholeValue, "key").write(disk, v.past["key"][0]) })
	got, err := b.e.Get([]byte("key"))
	wantError(t, err, untorn.ErrCorrupt)
	if got != nil || b.e.Stats().Damaged != 1 {
		t.Errorf("got %d bytes, and %d reads are counted as damaged", len(got), b.e.Stats().Damaged)
	}
}

// cockroachdb/pebble 453: replay stopped silently at a bad checksum.
func TestBadConfirmedBlockIsNeverTheEnd(t *testing.T) {
	v, _ := standard(t)
	blocks := ofKind(v.parts(t), confirmed)
	if len(blocks) < 8 {
		t.Fatalf("only %d blocks are confirmed", len(blocks))
	}
	for _, p := range blocks {
		disk := v.image.disk(t)
		p.rot(disk)
		checkRefused(t, disk)
	}
}

// ceph/ceph 23273: a read failed its checksum once, for no lasting reason.
func TestOneReadOfZerosIsReadAgain(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		disk := v.image.disk(t)
		e := open(t, disk, untorn.Options{ReadOnly: true})
		readsOfOpen := disk.Counts().Reads
		for n, key := range []string{long(3, 9), whole(1)} {
			disk.Inject(simdisk.Read, 1, simdisk.Fault{Zeros: true})
			got, err := e.Get([]byte(key))
			if s := e.Stats(); err != nil || !bytes.Equal(got, v.want[key]) || s.Rereads != uint64(n+1) || s.Damaged != 0 {
				t.Errorf("Get(%.20q): %v, with %d rereads and %d damaged", key, err, s.Rereads, s.Damaged)
			}
		}
		for n := range readsOfOpen {
			disk := v.image.disk(t)
			disk.Inject(simdisk.Read, n+1, simdisk.Fault{Zeros: true})
			e := open(t, disk, untorn.Options{ReadOnly: true})
			disk.Intercept(nil)
			v.checkReads(t, e, nothing)
		}
	})
}

// TestDeviceDropsOrMisdirectsAWrite lets the engine run on after the fault, so that it builds on the damage.
func TestDeviceDropsOrMisdirectsAWrite(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	_, v := standard(t)
	run := func(t *testing.T, victim int, fault simdisk.Fault) (b *builder, writes int) {
		var count atomic.Int64
		b = v.resume(t, func(disk *simdisk.Disk) {
			disk.Intercept(func(op simdisk.Op) simdisk.Fault {
				if op.Kind == simdisk.Write && count.Add(1) == int64(victim) {
					return fault
				}
				return simdisk.Fault{}
			})
		})
		b.change()
		must(t, b.e.Close())
		if e, err := tryOpen(t, b.disk, untorn.Options{}); !failed(t, err) {
			b.e = e
			b.change()
			b.confirm()
		}
		return b, int(count.Load())
	}
	_, writes := run(t, 0, simdisk.Fault{})
	for victim := 1; victim <= writes; victim++ {
		for _, fault := range []simdisk.Fault{{Drop: true}, {Misdirect: []int64{-7, -2, -1, 1, 7}[rng.IntN(5)] * blockSize}} {
			if testing.Short() && rng.IntN(8) > 0 {
				continue
			}
			t.Run(fault.String(), func(t *testing.T) {
				b, _ := run(t, victim, fault)
				exercise(t, b.disk.Crash(rng.Uint64()), &b.volume)
			})
		}
	}
}
