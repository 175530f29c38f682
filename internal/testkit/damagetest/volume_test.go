package damagetest

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const (
	blockSize     = blockdev.BlockSize
	journalBlocks = superblock.MinJournalBlocks
	// tailKey is overwritten by the last commit, which nothing confirms.
	tailKey = "the tail"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// An image is the blocks of a volume that were ever written.
type image map[int64][]byte

func (m image) disk(tb testing.TB) *simdisk.Disk {
	disk := simdisk.New(tb, simdisk.Config{})
	for n, block := range m {
		disk.Poke(n*blockSize, block)
	}
	return disk
}

// A volume is a disk at one moment, and what was stored on it.
type volume struct {
	image image
	// before is what each block held before its last write.
	before image
	// want has every key that was ever written, with nil for a deleted one.
	want map[string][]byte
	// past has every value that a key ever had.
	past map[string][][]byte
}

func (v *volume) clone() *volume {
	return &volume{maps.Clone(v.image), maps.Clone(v.before), maps.Clone(v.want), maps.Clone(v.past)}
}

// A builder makes volumes.
type builder struct {
	tb   testing.TB
	disk *simdisk.Disk
	e    *untorn.Engine
	mu   sync.Mutex // for the images
	volume
	batch untorn.Batch
	puts  uint64
}

func newBuilder(tb testing.TB) *builder {
	b := &builder{tb: tb, disk: simdisk.New(tb, simdisk.Config{})}
	b.volume = volume{image{}, image{}, map[string][]byte{}, map[string][][]byte{}}
	must(tb, untorn.Format(tb.Context(), b.disk.Path(), untorn.FormatOptions{JournalSize: journalBlocks * blockSize}))
	for _, n := range []int64{0, superblock.CopyBlocks[0], superblock.CopyBlocks[1]} {
		b.image[n] = b.disk.Peek(n*blockSize, blockSize)
	}
	b.disk.Intercept(b.record)
	b.e = open(tb, b.disk, untorn.Options{})
	return b
}

func (b *builder) record(op simdisk.Op) simdisk.Fault {
	b.mu.Lock()
	defer b.mu.Unlock()
	for at := 0; at < len(op.Data); at += blockSize {
		n := (op.Offset + int64(at)) / blockSize
		b.before[n], b.image[n] = b.image[n], bytes.Clone(op.Data[at:][:blockSize])
	}
	return simdisk.Fault{}
}

// open leaves it to the test to verify, since most volumes here are damaged.
func open(tb testing.TB, disk *simdisk.Disk, opts untorn.Options) *untorn.Engine {
	tb.Helper()
	e, err := tryOpen(tb, disk, opts)
	must(tb, err)
	return e
}

func tryOpen(tb testing.TB, disk *simdisk.Disk, opts untorn.Options) (*untorn.Engine, error) {
	opts.Logger = enginetest.Quiet
	e, err := untorn.Open(disk.Path(), opts)
	if err == nil {
		tb.Cleanup(func() { _ = e.Close() })
	}
	return e, err
}

func (b *builder) put(key string, size int) {
	b.puts++
	value := enginetest.Value(b.puts, size)
	b.batch.Put([]byte(key), value)
	b.want[key], b.past[key] = value, append(slices.Clip(b.past[key]), value)
}

func (b *builder) delete(key string) {
	b.batch.Delete([]byte(key))
	b.want[key] = nil
}

// deleteRange takes an empty end for no bound.
func (b *builder) deleteRange(start, end string) {
	bound := append([]byte(nil), end...)
	b.batch.DeleteRange([]byte(start), bound)
	for key := range b.want {
		if inRange(key, []byte(start), bound) {
			b.want[key] = nil
		}
	}
}

func (b *builder) commit() {
	b.tb.Helper()
	must(b.tb, b.e.Apply(&b.batch))
	b.batch.Reset()
}

// confirm adds two commits whose loss would change nothing.
func (b *builder) confirm() {
	for range 2 {
		b.delete("never stored")
		b.commit()
	}
}

func (b *builder) reopen() {
	must(b.tb, b.e.Close())
	b.e = open(b.tb, b.disk, untorn.Options{})
}

// crash returns the volume as it is now.
func (b *builder) crash() *volume {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.clone()
}

func (b *builder) close() *volume {
	must(b.tb, b.e.Close())
	return b.crash()
}

func small(n int) string { return fmt.Sprintf("small/%04d", n) }
func whole(n int) string { return fmt.Sprintf("whole/%04d", n) }

// long keys fill many leaves, and so an inner page, with few keys.
func long(group, n int) string {
	return fmt.Sprintf("long/%c%s", '0'+group*16+n, strings.Repeat("s", 3900))
}

// load checkpoints values of every shape, under an index of three levels.
func (b *builder) load() {
	for n := range 400 {
		b.put(small(n), []int{40, 0, 150, 20}[n%4])
	}
	for n, size := range []int{4096, 8000, 4096, 70000, 4096, 4096} {
		b.put(whole(n), size)
	}
	b.put(tailKey, 4096)
	b.commit()
	for group := range 4 {
		for n := range 16 {
			b.put(long(group, n), 30)
		}
		b.commit()
	}
	b.reopen()
}

// change leaves a few commits in the journal, one of them of several blocks.
func (b *builder) change() {
	b.put(small(4), 300)
	b.put(whole(0), 4096)
	b.commit()
	b.delete(small(8))
	b.deleteRange(small(100), small(110))
	b.commit()
	for n := range 3 {
		b.put(long(0, n), 50)
	}
	b.commit()
	b.put("new", 5000)
	b.commit()
	b.confirm()
}

// standard returns one history, once crashed and once closed.
func standard(tb testing.TB) (crashed, closed *volume) {
	b := newBuilder(tb)
	b.load()
	b.change()
	b.put(tailKey, 4096)
	b.commit()
	crashed = b.crash()
	// An idle spell may have confirmed the tail already. The power went before that.
	commits := journalOf(tb, crashed.image.disk(tb))
	for ; !bytes.Contains(commits[len(commits)-1].Records, []byte(tailKey)); commits = commits[:len(commits)-1] {
		delete(crashed.image, journalBlock(commits[len(commits)-1].Seq))
	}
	return crashed, b.close()
}

// bothWays runs a test on the crashed and on the closed standard volume.
func bothWays(t *testing.T, test func(t *testing.T, v *volume)) {
	crashed, closed := standard(t)
	t.Run("crashed", func(t *testing.T) { test(t, crashed) })
	t.Run("closed", func(t *testing.T) { test(t, closed) })
}
