package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

var errTransient = errors.New("transient read error")

// disk is a Loader and a Saver that fails the test when the tree breaks its
// side of the contract.
type disk struct {
	// superseded is for [SaveOptions].
	superseded func(key, loc []byte) error
	tb         testing.TB
	longRefs   bool // as long as the engine's can be

	mu      sync.Mutex
	blobs   map[string][]byte // durable
	pending map[string][]byte // saved, not yet durable
	dropped map[string]bool   // kept in blobs until forget
	faults  map[string]error
	written int // blobs, ever
	blocks  int // and what they took
	ref     []byte
}

func newDisk(tb testing.TB) *disk {
	return &disk{
		tb: tb, blobs: map[string][]byte{}, pending: map[string][]byte{},
		dropped: map[string]bool{}, faults: map[string]error{},
	}
}

func blocksOf(blob []byte) int { return (len(blob) + blockBytes - 1) / blockBytes }

func (d *disk) Load(ref, buf []byte) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.faults[string(ref)]; err != nil {
		return nil, fmt.Errorf("blob %x: %w", ref[:8], err)
	}
	blob, ok := d.blobs[string(ref)]
	if !ok {
		d.tb.Errorf("load of blob %x, which is not durable or is gone", ref)
		return nil, errTransient
	}
	return append(buf[:0], blob...), nil
}

func (d *disk) Save(blob []byte) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.written++
	d.blocks += blocksOf(blob)
	padding := 6
	if d.longRefs {
		padding = 8 + 8*blocksOf(blob)
	}
	d.ref = append(binary.BigEndian.AppendUint64(d.ref[:0], uint64(d.written)), make([]byte, padding)...)
	d.pending[string(d.ref)] = slices.Clone(blob)
	return d.ref, nil
}

func (d *disk) Drop(ref []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.blobs[string(ref)] == nil || d.dropped[string(ref)] {
		d.tb.Errorf("drop of blob %x, which is unknown or already dropped", ref)
	}
	d.dropped[string(ref)] = true
}

func (d *disk) sync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.Copy(d.blobs, d.pending)
	clear(d.pending)
}

// forget makes the dropped blobs unreadable.
func (d *disk) forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ref := range d.dropped {
		delete(d.blobs, ref)
	}
	clear(d.dropped)
}

func (d *disk) open(root []byte, budgetBytes int64) *Tree {
	d.tb.Helper()
	tree, err := Open(d, root, budgetBytes)
	must(d.tb, err)
	d.tb.Cleanup(tree.Close)
	return tree
}

func (d *disk) checkpoint(tree *Tree) []byte {
	d.tb.Helper()
	s := tree.Snapshot()
	defer s.Release()
	root, err := s.Save(d)
	must(d.tb, err)
	d.sync()
	s.Saved()
	return root
}

// audit checks that root reaches exactly the blobs that were not dropped, and
// returns the blocks that they take.
func (d *disk) audit(root []byte) (blocks int64) {
	d.tb.Helper()
	reached := map[string]bool{}
	must(d.tb, Walk(d, root, Visitor{Blob: func(ref []byte) error {
		if reached[string(ref)] || d.dropped[string(ref)] {
			return fmt.Errorf("blob %x is reached twice, or was dropped", ref)
		}
		reached[string(ref)] = true
		blocks += int64(blocksOf(d.blobs[string(ref)]))
		return nil
	}}))
	if kept := len(d.blobs) - len(d.dropped); kept != len(reached) {
		d.tb.Fatalf("%d blobs are kept, and the root reaches %d", kept, len(reached))
	}
	return blocks
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func put(tb testing.TB, tree *Tree, key, loc []byte) {
	var old [64]byte
	_, _, err := tree.Put(key, loc, old[:])
	must(tb, err)
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func mix(x uint64) uint64 {
	x = (x + 1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// keyShape appends the i-th key of a family to b[:0].
type keyShape func(b []byte, i uint64) []byte

func randomKey(b []byte, i uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b[:0], mix(i)), mix(^i))
}

func counterKey(b []byte, i uint64) []byte { return binary.BigEndian.AppendUint64(b[:0], i) }

// pathKey is 80 bytes long, and ends in 32 random hex digits.
func pathKey(b []byte, i uint64) []byte {
	h := mix(i)
	return fmt.Appendf(b[:0], "tenants/%04d/buckets/photos-%02d/2026/%02d/%02d/%016x%016x.image",
		h%200, h>>16%8, h>>24%12+1, h>>32%28+1, mix(^i), mix(h))
}

func longPrefixKey(b []byte, i uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b[:0], beyond[:4000]...), mix(i))
}

// chainKey makes each key a prefix of the next.
func chainKey(b []byte, i uint64) []byte { return append(b[:0], make([]byte, i%maxKeyBytes+1)...) }

// tinyAlphabetKey makes many prefixes, delimiters and edge bytes.
func tinyAlphabetKey(b []byte, i uint64) []byte {
	h := mix(i)
	b = b[:0]
	for n := h%11 + 1; n > 0; n-- {
		h >>= 4
		b = append(b, "\x00/a\xff"[h%4])
	}
	return b
}

// twinKey makes long keys that differ from a few others only at the end, for
// fences that cost as much as they can.
func twinKey(b []byte, i uint64) []byte {
	b = binary.BigEndian.AppendUint64(b[:0], mix(i/3))
	return append(append(b, make([]byte, maxKeyBytes-9)...), byte(i%3))
}

var keyShapes = []struct {
	name string
	key  keyShape
}{
	{"random", randomKey}, {"counter", counterKey}, {"path", pathKey}, {"longPrefix", longPrefixKey},
	{"chain", chainKey}, {"tinyAlphabet", tinyAlphabetKey}, {"twin", twinKey},
}

// fill puts the first n keys of a shape, with locations of the given length.
func fill(tb testing.TB, tree *Tree, shape keyShape, n, locBytes int) {
	key, loc := []byte(nil), make([]byte, locBytes)
	for i := range uint64(n) {
		binary.LittleEndian.PutUint64(loc, i)
		key = shape(key, i)
		put(tb, tree, key, loc)
	}
}
