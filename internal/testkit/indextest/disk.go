package indextest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// ErrTransient is a fault that is not damage.
var ErrTransient = errors.New("transient read error")

// Disk is a Loader and a Saver that fails the test when the tree breaks its
// side of the contract.
type Disk struct {
	// Superseded is for the options of a checkpoint.
	Superseded func(key, loc []byte) error
	Tb         testing.TB
	walker     func(tree.Loader, []byte, tree.Visitor) error
	LongRefs   bool // as long as the engine's can be

	mu      sync.Mutex
	Blobs   map[string][]byte // durable
	pending map[string][]byte // saved, not yet durable
	Dropped map[string]bool   // kept in blobs until forget
	Faults  map[string]error
	Written int // blobs, ever
	Blocks  int // and what they took
	ref     []byte
}

// EmptyDisk returns a disk whose checks read a root with walk.
func EmptyDisk(tb testing.TB, walk func(tree.Loader, []byte, tree.Visitor) error) *Disk {
	return &Disk{
		Tb: tb, walker: walk, Blobs: map[string][]byte{}, pending: map[string][]byte{},
		Dropped: map[string]bool{}, Faults: map[string]error{},
	}
}

// BlocksOf returns how many blocks a blob takes.
func BlocksOf(blob []byte) int { return (len(blob) + core.BlockBytes - 1) / core.BlockBytes }

// Load implements [tree.Loader].
func (d *Disk) Load(ref, buf []byte) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.Faults[string(ref)]; err != nil {
		return nil, fmt.Errorf("blob %x: %w", ref[:8], err)
	}
	blob, ok := d.Blobs[string(ref)]
	if !ok {
		d.Tb.Errorf("load of blob %x, which is not durable or is gone", ref)
		return nil, ErrTransient
	}
	return append(buf[:0], blob...), nil
}

// Save implements [tree.Saver].
func (d *Disk) Save(blob []byte) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Written++
	d.Blocks += BlocksOf(blob)
	padding := 6
	if d.LongRefs {
		padding = 8 + 8*BlocksOf(blob)
	}
	d.ref = append(binary.BigEndian.AppendUint64(d.ref[:0], uint64(d.Written)), make([]byte, padding)...)
	d.pending[string(d.ref)] = slices.Clone(blob)
	return d.ref, nil
}

// Drop implements [tree.Saver].
func (d *Disk) Drop(ref []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Blobs[string(ref)] == nil || d.Dropped[string(ref)] {
		d.Tb.Errorf("drop of blob %x, which is unknown or already dropped", ref)
	}
	d.Dropped[string(ref)] = true
}

// Sync makes the saved blobs durable.
func (d *Disk) Sync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.Copy(d.Blobs, d.pending)
	clear(d.pending)
}

// Forget makes the dropped blobs unreadable.
func (d *Disk) Forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ref := range d.Dropped {
		delete(d.Blobs, ref)
	}
	clear(d.Dropped)
}

// Open returns the tree that was saved as root, and closes it when the test ends.
func (d *Disk) Open(root []byte, budgetBytes int64) *tree.Tree {
	d.Tb.Helper()
	tr, err := tree.Open(d, root, budgetBytes)
	must(d.Tb, err)
	d.Tb.Cleanup(tr.Close)
	return tr
}

// Checkpoint saves a tree, and returns its root.
func (d *Disk) Checkpoint(tr *tree.Tree) []byte {
	d.Tb.Helper()
	s := tr.Snapshot()
	defer s.Release()
	root, err := s.Save(d)
	must(d.Tb, err)
	d.Sync()
	s.Saved()
	return root
}

func (d *Disk) walk(root []byte, v tree.Visitor) error { return d.walker(d, root, v) }

// Audit checks that root reaches exactly the blobs that were not dropped, and
// returns the blocks that they take.
func (d *Disk) Audit(root []byte) (blocks int64) {
	d.Tb.Helper()
	reached := map[string]bool{}
	must(d.Tb, d.walk(root, tree.Visitor{Blob: func(ref []byte) error {
		if reached[string(ref)] || d.Dropped[string(ref)] {
			return fmt.Errorf("blob %x is reached twice, or was dropped", ref)
		}
		reached[string(ref)] = true
		blocks += int64(BlocksOf(d.Blobs[string(ref)]))
		return nil
	}}))
	if kept := len(d.Blobs) - len(d.Dropped); kept != len(reached) {
		d.Tb.Fatalf("%d blobs are kept, and the root reaches %d", kept, len(reached))
	}
	return blocks
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// Put fails the test unless the put succeeds.
func Put(tb testing.TB, tr *tree.Tree, key, loc []byte) {
	var old [64]byte
	_, _, err := tr.Put(key, loc, old[:])
	must(tb, err)
}

// NewRand returns the generator for a seed.
func NewRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// Mix hashes a number.
func Mix(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// KeyShape appends the i-th key of a family to b[:0].
type KeyShape func(b []byte, i uint64) []byte

// RandomKey makes keys of 16 random bytes.
func RandomKey(b []byte, i uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b[:0], Mix(i)), Mix(^i))
}

// CounterKey makes keys of 8 bytes that ascend.
func CounterKey(b []byte, i uint64) []byte { return binary.BigEndian.AppendUint64(b[:0], i) }

// pathKey is 80 bytes long, and ends in 32 random hex digits.
func pathKey(b []byte, i uint64) []byte {
	h := Mix(i)
	return fmt.Appendf(b[:0], "tenants/%04d/buckets/photos-%02d/2026/%02d/%02d/%016x%016x.image",
		h%200, h>>16%8, h>>24%12+1, h>>32%28+1, Mix(^i), Mix(h))
}

func longPrefixKey(b []byte, i uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b[:0], core.Beyond[:4000]...), Mix(i))
}

// chainKey makes each key a prefix of the next.
func chainKey(b []byte, i uint64) []byte { return append(b[:0], make([]byte, i%core.MaxKeyBytes+1)...) }

// tinyAlphabetKey makes many prefixes, delimiters and edge bytes.
func tinyAlphabetKey(b []byte, i uint64) []byte {
	h := Mix(i)
	b = b[:0]
	for n := h%11 + 1; n > 0; n-- {
		h >>= 4
		b = append(b, "\x00/a\xff"[h%4])
	}
	return b
}

// TwinKey makes long keys that differ from a few others only at the end, for
// fences that cost as much as they can.
func TwinKey(b []byte, i uint64) []byte {
	b = binary.BigEndian.AppendUint64(b[:0], Mix(i/3))
	return append(append(b, make([]byte, core.MaxKeyBytes-9)...), byte(i%3))
}

// DeepKey makes the longest keys, which leave a common stem at every depth. So hundreds of pages lie above the deepest leaves.
func DeepKey(b []byte, i uint64) []byte {
	b = append(b[:0], make([]byte, Mix(i)%(core.MaxKeyBytes-8))...)
	for h := Mix(^i); len(b) < core.MaxKeyBytes; h = Mix(h) {
		b = binary.BigEndian.AppendUint64(b, h)
	}
	return b[:core.MaxKeyBytes]
}

// KeyShapes are the families of keys that the tests go through.
var KeyShapes = []struct {
	Name string
	Key  KeyShape
}{
	{"random", RandomKey}, {"counter", CounterKey}, {"path", pathKey}, {"longPrefix", longPrefixKey},
	{"chain", chainKey}, {"tinyAlphabet", tinyAlphabetKey}, {"twin", TwinKey},
}

// Fill puts the first n keys of a shape, with locations of the given length.
func Fill(tb testing.TB, tr *tree.Tree, shape KeyShape, n, locBytes int) {
	key, loc := []byte(nil), make([]byte, locBytes)
	for i := range uint64(n) {
		binary.LittleEndian.PutUint64(loc, i)
		key = shape(key, i)
		Put(tb, tr, key, loc)
	}
}

// FuzzDisk vouches for whatever bytes it holds. A reference is a blob's number.
type FuzzDisk [][]byte

// Load implements [tree.Loader].
func (d *FuzzDisk) Load(ref, buf []byte) ([]byte, error) {
	if i, n := binary.Uvarint(ref); n > 0 && i < uint64(len(*d)) {
		return append(buf[:0], (*d)[i]...), nil
	}
	return nil, core.ErrDamaged
}

// Save implements [tree.Saver].
func (d *FuzzDisk) Save(blob []byte) ([]byte, error) {
	*d = append(*d, slices.Clone(blob))
	return binary.AppendUvarint(nil, uint64(len(*d)-1)), nil
}

// Drop implements [tree.Saver].
func (*FuzzDisk) Drop([]byte) {}

// WatchedKeys is how many keys the readers of a concurrent test follow.
const WatchedKeys = 8

// WatchedKey returns one of those keys.
func WatchedKey(i int) []byte { return fmt.Appendf(nil, "%d/watched", i) }
