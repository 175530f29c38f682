// Package simdisk is a disk in memory that can lose power, fail and rot. It stands
// at a path, so the public API runs on it unchanged:
//
//	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
//	err := untorn.Format(ctx, disk.Path(), untorn.FormatOptions{})
//	e, err := untorn.Open(disk.Path(), untorn.Options{})
//	...
//	e, err = untorn.Open(disk.Crash(seed).Path(), untorn.Options{})
//
// A crash is a clone, so the workload on the original goes on. The disk polices
// its user: a misaligned request, overlapping writes in flight, a write through a
// read-only handle and I/O after Close all fail the test, and so, after
// [Disk.Guard], does a write that covers acknowledged data.
//
// Package untorntest offers it to users, so it may import nothing of internal/testkit.
// It does not import package untorn. One lock guards a disk, and is never held
// while a test's function runs.
package simdisk

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// A Character is what a disk does when power fails.
type Character int

// The characters.
const (
	// Conforming keeps the contract: a completed write is durable, and each block
	// of a write in flight is either old or new.
	Conforming Character = iota
	// Volatile has a cache, and says so. Until a flush, a write may be lost, torn at
	// any 512 bytes or left as garbage, and writes land in any order.
	Volatile
	// Tearing keeps completed writes, but treats those in flight as Volatile does.
	// It claims to keep the contract, so it lies about atomicity.
	Tearing
)

func (c Character) String() string { return [...]string{"conforming", "volatile", "tearing"}[c] }

// Config describes a new disk, which holds zeros.
type Config struct {
	Character Character
	// Size is in bytes. Zero means 16 MiB.
	Size int64
	// File makes it a regular file, which can be resized, and not a raw device.
	File bool
	// FUA has it offer writes that go past its cache, and leave what is in the cache there.
	FUA bool
	// Seed decides the order in which requests complete.
	Seed uint64
}

// A Disk is a simulated device or file. Its methods are safe for concurrent use.
type Disk struct {
	tb        testing.TB
	character Character
	file, fua bool

	mu   sync.Mutex
	rand *rand.Rand
	// visible is what reads return, and durable what no power cut can take.
	visible, durable  image
	size, durableSize int64
	// flying writes have not completed. Cached ones have, in this order, and await a flush.
	flying, cached []*write
	completions    uint64
	// unreadable lists the blocks whose reads fail.
	unreadable []int64

	room          int64
	roomShowsLate bool

	unplugged        bool
	writers, readers int
	counts           Counts
	facts            func() contract.Facts
	intercept        func(Op) Fault
	watch            func(Op)
	guard            *guard
	logging          bool
	log              []Op

	pathOnce sync.Once
	path     string
}

// Counts is how many requests a disk has been sent.
type Counts struct{ Reads, Writes, Flushes int }

// New returns a disk that reports its user's offences to tb.
func New(tb testing.TB, cfg Config) *Disk {
	if cfg.Size == 0 {
		cfg.Size = 16 << 20
	}
	return &Disk{
		tb: tb, character: cfg.Character, file: cfg.File, fua: cfg.FUA, size: cfg.Size, durableSize: cfg.Size,
		rand: rand.New(rand.NewPCG(cfg.Seed, 0)), facts: cfg.Character.Facts,
	}
}

var (
	paths atomic.Int64
	// folder does not exist, so a path that is no longer attached names nothing.
	folder, _ = filepath.Abs(filepath.Join(os.TempDir(), "no-such-folder", "simdisk"))
)

// Path returns an absolute path where the disk stands until the test ends.
func (d *Disk) Path() string {
	d.pathOnce.Do(func() {
		var detach func()
		d.path, detach = d.Attach()
		d.tb.Cleanup(detach)
	})
	return d.path
}

// Attach is Path for a test that makes too many disks to keep them all.
func (d *Disk) Attach() (path string, detach func()) {
	path = fmt.Sprintf("%s-%d", folder, paths.Add(1))
	return path, target.Simulate(path, target.Simulation{Open: d.Open, Facts: func() (contract.Facts, error) {
		d.mu.Lock()
		facts := d.facts
		d.mu.Unlock()
		return facts(), nil
	}})
}

// SetFacts changes what the disk says of itself, and not how it behaves.
func (d *Disk) SetFacts(facts func() contract.Facts) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.facts = facts
}

// Size returns the length in bytes.
func (d *Disk) Size() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.size
}

// SetSize changes the length durably, from outside, as an operator would.
func (d *Disk) SetSize(size int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.resize(size)
	d.durableSize = size
}

func (d *Disk) resize(size int64) {
	d.size = size
	d.visible.truncate(size)
	d.durable.truncate(size)
	d.cached = slices.DeleteFunc(d.cached, func(w *write) bool { return w.first*blockSize >= size })
}

// Counts returns the requests so far. A clone starts at zero.
func (d *Disk) Counts() Counts {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts
}

// Peek returns n bytes at any offset, as a read would find them.
func (d *Disk) Peek(offset int64, n int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	buf := make([]byte, n)
	d.visible.read(offset, buf)
	return buf
}

// Poke overwrites bytes at any offset, durably and behind the engine's back.
func (d *Disk) Poke(offset int64, data []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.visible.write(offset, data)
	d.durable.write(offset, data)
}

// FlipBit rots one bit, from 0 to 7, of the byte at offset.
func (d *Disk) FlipBit(offset int64, bit int) {
	d.tb.Logf("simdisk: flipped bit %d of byte %d (block %d)", bit, offset, offset/blockSize)
	d.Poke(offset, []byte{d.Peek(offset, 1)[0] ^ 1<<bit})
}
