package tree

import (
	"bytes"
	"encoding/binary"

	"github.com/untorn-kv/untorn/index/core"
)

const (
	slotBytes      = 4
	deltaStepBytes = 512 - chunkHeadBytes

	flagShadows = 1 // the base has this key too
	flagDeleted = 2
)

// delta holds a leaf's changes since its base was built.
//
//	| record ... |   free   | slot ... |
//
// A record is a byte of flags and an entry that follows the key before it in
// the base. Slots are in key order. Each holds the offset in the base that its
// key sorts at, and the offset of its record.
type delta struct {
	Block
	used, slots uint32
}

func (d *delta) bytes() int { return int(d.used + d.slots*slotBytes) }

func (d *delta) table() []byte { return d.b[len(d.b)-int(d.slots)*slotBytes:] }

// slot returns the offsets of the i-th change in the base and in the delta.
func (d *delta) slot(i int) (baseOff, record int) {
	s := binary.LittleEndian.Uint32(d.table()[i*slotBytes:])
	return int(s >> smallBits), int(s & smallMask)
}

// slotsBefore counts the changes that sort before the base's offset off.
func (d *delta) slotsBefore(off int) (n int) {
	limit := uint64(off) << smallBits
	for t := d.table(); len(t) >= slotBytes; t = t[slotBytes:] {
		n += int((uint64(binary.LittleEndian.Uint32(t)) - limit) >> 63)
	}
	return n
}

// seek returns the first slot at or after key, which is at p in the base.
func (d *delta) seek(key []byte, p position) (i int, found bool) {
	lo, hi := d.slotsBefore(p.off), int(d.slots)
	if lo == hi {
		return lo, false
	}
	if off, _ := d.slot(lo); off != p.off {
		return lo, false
	}
	// The last is tried first, for keys that arrive in order.
	for mid := hi - 1; lo < hi; mid = (lo + hi) / 2 {
		order := 1
		if off, record := d.slot(mid); off == p.off {
			// Of two keys after a third, the one that shares more with it is smaller.
			e := core.EntryAt(d.b, record+1)
			if order = p.shared - e.Shared; order == 0 {
				order = bytes.Compare(d.b[e.Key:e.Value], key[p.shared:])
			}
		}
		switch {
		case order == 0:
			return mid, true
		case order < 0:
			lo = mid + 1
		default:
			hi = mid
		}
	}
	return lo, false
}

// copyWithRoom returns a copy of d in which n more bytes fit.
func (d *delta) copyWithRoom(mem *Arena, n int) delta {
	const step = deltaStepBytes + chunkHeadBytes
	size := (d.bytes()+n+chunkHeadBytes+step-1)/step*step - chunkHeadBytes
	c := delta{mem.alloc(size), d.used, d.slots}
	copy(c.b, d.b[:d.used])
	copy(c.table(), d.table())
	return c
}

// write records a change to key, which is at s.
func (d *delta) write(mem *Arena, s spot, key, loc []byte, flags byte) {
	const overhead = 1 + 7 + slotBytes
	suffix := key[s.shared:]
	if n := overhead + len(suffix) + len(loc); d.bytes()+n > len(d.b) {
		old := d.Block
		*d = d.copyWithRoom(mem, n)
		mem.Free(old)
	}
	if s.found {
		flags |= flagShadows
	}
	record := d.used
	d.used = uint32(len(core.AppendEntry(append(d.b[:record], flags), s.shared, suffix, loc)))
	if !s.changed {
		d.slots++
		t := d.table()
		copy(t, t[slotBytes:][:s.slot*slotBytes])
	}
	binary.LittleEndian.PutUint32(d.table()[s.slot*slotBytes:], uint32(s.off)<<smallBits|record)
}
