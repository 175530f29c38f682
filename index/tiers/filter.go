package tiers

import (
	"errors"
	"math/bits"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// A lookup asks the filters of several runs and only one of the leaves, so those of
// the runs have more bits. A key that is missing passes about one of them in 1,000,
// and the leaves' one time in 100.
const (
	runBitsPerKey  = 16
	leafBitsPerKey = 10

	lineBytes      = tree.CacheLineBytes
	maxFilterBytes = tree.MaxAllocBytes
	maxProbes      = 16
)

// A filter tells that a key is not among some keys. It is a Bloom filter in which
// all of a key's bits lie in one cache line.
//
//	blob | 'F' | probes | line | line | ...
//
// The upper 32 bits of the key's XXH3-64, times the number of lines, over 2^32, is
// its line. The top nine of the lower 32 are its first bit there, and each further
// probe first multiplies those 32 by 0x9e3779b9. Bit 0 is the lowest of byte 0.
type filter struct {
	ref  string
	size int // of its lines

	loaded  atomic.Pointer[filterBits]
	mem     tree.Block // of loaded, and set before it
	damaged atomic.Bool
	users   int // the runSets that have it; guarded by Tiered.owners
}

// filterBits is a filter in memory.
type filterBits struct {
	lines  []byte
	probes byte
}

func hashKey(key []byte) uint64 { return xxh3.Hash(key) }

func (f *filterBits) line(hash uint64) *[lineBytes]byte {
	n, _ := bits.Mul32(uint32(hash>>32), uint32(len(f.lines)/lineBytes))
	return (*[lineBytes]byte)(f.lines[n*lineBytes:])
}

const probeStep = 0x9e3779b9

func (f *filterBits) add(hash uint64) {
	line, x := f.line(hash), uint32(hash)
	for range f.probes {
		line[x>>26] |= 1 << (x >> 23 % 8)
		x *= probeStep
	}
}

// mayHold takes a filter that is not at hand to hold every key.
func (f *filterBits) mayHold(hash uint64) bool {
	if f == nil {
		return true
	}
	line, x, all := f.line(hash), uint32(hash), byte(1)
	for i := range f.probes {
		// An earlier look would often be mispredicted.
		if i == 4 && all == 0 {
			break
		}
		all &= line[x>>26] >> (x >> 23 % 8)
		x *= probeStep
	}
	return all != 0
}

func filterBytes(keys int64, bitsPerKey int) int {
	return int(min((keys*int64(bitsPerKey)/8/lineBytes+1)*lineBytes, maxFilterBytes))
}

// encodeFilter returns the blob of a filter of some keys, in buf's storage if it fits.
func encodeFilter(buf []byte, hashes []uint64, bitsPerKey int) []byte {
	probes := byte(bitsPerKey/2 + 1)
	buf = append(append(buf[:0], core.TagFilter, probes), make([]byte, filterBytes(int64(len(hashes)), bitsPerKey))...)
	f := filterBits{lines: buf[2:], probes: probes}
	for _, hash := range hashes {
		f.add(hash)
	}
	return buf
}

// check compares a blob with what the directory says of it.
func (f *filter) check(blob []byte) error {
	if len(blob) != f.size+2 || blob[0] != core.TagFilter || blob[1] == 0 || blob[1] > maxProbes {
		return core.Malformed("not the filter that the directory describes")
	}
	return nil
}

// keep puts a checked blob in memory.
func (f *filter) keep(mem *tree.Arena, blob []byte) {
	var lines []byte
	f.mem, lines = mem.AllocAligned(f.size)
	copy(lines, blob[2:])
	f.loaded.Store(&filterBits{lines: lines, probes: blob[1]})
}

// loadFilter returns f's bits, or nil if its blob is damaged. A filter only saves
// reads, so its loss costs no key.
func (x *Tiered) loadFilter(f *filter) (*filterBits, error) {
	for f.loaded.Load() == nil && !f.damaged.Load() {
		if err := x.base.ReadOnce(f, func() error { return x.readFilter(f) }); err != nil {
			return nil, err
		}
	}
	return f.loaded.Load(), nil
}

// readFilter runs in one goroutine at a time for each filter.
func (x *Tiered) readFilter(f *filter) error {
	if f.loaded.Load() != nil {
		return nil
	}
	blob, err := x.base.LoadBlob(f.ref)
	if err == nil {
		err = f.check(blob)
	}
	switch {
	case errors.Is(err, core.ErrDamaged):
		f.damaged.Store(true)
	case err != nil:
		return err
	default:
		f.keep(&x.filters, blob)
	}
	return nil
}

// runFilter returns r's filter, or nil if it cannot be read.
func (x *Tiered) runFilter(r *run) *filterBits {
	if bits := r.filter.loaded.Load(); bits != nil {
		return bits
	}
	bits, _ := x.loadFilter(r.filter) // The lookup goes to the run itself.
	return bits
}

// leafFilter returns the filter of the leaves under p. It is nil if there is none,
// if it cannot be read, or if the budget has no room for it.
func (x *Tiered) leafFilter(p *partition) *filterBits {
	if p.filter == nil {
		return nil
	}
	if bits := p.filter.loaded.Load(); bits != nil || !x.hasRoomFor(p.filter) {
		return bits
	}
	bits, _ := x.loadFilter(p.filter) // The lookup goes to the leaf itself.
	return bits
}
