package shrinktest

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const mib = 1 << 20

var (
	must      = enginetest.Must
	wantError = enginetest.WantError
)

// A volume is an engine on a simulated disk, and a model of what it holds.
type volume struct {
	*untorn.Engine
	t    *testing.T
	disk *simdisk.Disk
	opts untorn.Options
	rng  *rand.Rand
	// sizes has the size of each key's value, whose bytes follow from the key's number.
	sizes map[int]int
}

// newVolume formats a simulated file of the smallest size.
func newVolume(t *testing.T, opts untorn.Options) *volume {
	return volumeOn(t, simdisk.New(t, simdisk.Config{File: true}), opts.Size, opts)
}

func volumeOn(t *testing.T, disk *simdisk.Disk, size int64, opts untorn.Options) *volume {
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{Size: size}))
	return &volume{
		Engine: enginetest.Open(t, disk.Path(), opts), t: t, disk: disk, opts: opts,
		rng: rand.New(rand.NewPCG(testenv.Seed(t), 0)), sizes: map[int]int{},
	}
}

// keyOf returns 16 bytes whose order has nothing to do with n.
func keyOf(n int) []byte {
	return binary.BigEndian.AppendUint64(enginetest.Value(uint64(n), 8), uint64(n))
}

// batches applies what add puts in a batch for each number from one up to another.
func (v *volume) batches(from, to int, add func(b *untorn.Batch, n int) (valueBytes int)) {
	v.t.Helper()
	var b untorn.Batch
	for n, bytes := from, 0; n < to; n++ {
		bytes += add(&b, n)
		if bytes >= mib || b.Len() >= 1000 || n == to-1 {
			must(v.t, v.Apply(&b))
			b.Reset()
			bytes = 0
		}
	}
}

func (v *volume) put(b *untorn.Batch, n, size int) int {
	b.Put(keyOf(n), enginetest.Value(uint64(n), size))
	v.sizes[n] = size
	return size
}

// fill puts the keys from one number up to another.
func (v *volume) fill(from, to, size int) {
	v.t.Helper()
	v.batches(from, to, func(b *untorn.Batch, n int) int { return v.put(b, n, size) })
}

// thin deletes all keys below a number but one in keep.
func (v *volume) thin(to, keep int) {
	v.t.Helper()
	v.batches(0, to, func(b *untorn.Batch, n int) int {
		if n%keep != keep-1 {
			b.Delete(keyOf(n))
			delete(v.sizes, n)
		}
		return 0
	})
}

func (v *volume) live() int64 {
	s := v.Stats()
	return s.KeyBytes + s.ValueBytes
}

func (v *volume) shrink(size int64) error {
	return v.Shrink(v.t.Context(), untorn.ShrinkOptions{Size: size})
}

// awaitBound returns once the file is within twice its live data and 32 MiB.
func (v *volume) awaitBound() {
	v.t.Helper()
	enginetest.Eventually(v.t, "the file's shrinking", func() bool { return v.disk.Size() <= 2*v.live()+32*mib })
}

// check reads every value, after a crash too, and verifies both volumes.
func (v *volume) check() {
	v.t.Helper()
	crashed := enginetest.Open(v.t, v.disk.Crash(v.rng.Uint64()).Path(), untorn.Options{})
	for _, e := range []*untorn.Engine{v.Engine, crashed} {
		if keys := e.Stats().Keys; keys != int64(len(v.sizes)) {
			v.t.Fatalf("the volume has %d keys, want %d", keys, len(v.sizes))
		}
		for n, size := range v.sizes {
			enginetest.WantValue(v.t, e, keyOf(n), enginetest.Value(uint64(n), size))
		}
	}
	enginetest.Close(v.t, crashed)
}
