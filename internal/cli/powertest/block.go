// Package powertest finds out whether a device keeps its word when the power is
// cut. [Prepare] and [Run.Write] put numbered blocks on it and report which were
// acknowledged; after the cut, [Run.Verify] counts those that are lost or torn.
//
// Block 0 of the target is a header, and the slots follow:
//
//	0   16  "untorn powertest"
//	16   8  the run's random id
//	24   8  rows: there are rows*lanes slots
//	32   8  XXH3 of the above
//
// Writes are numbered from 1, and sent in rounds of one to each lane. A lane is a
// range of slots, filled in a circle. So no two writes in flight are neighbours,
// which Linux would merge into a command larger than the device's promise.
//
// Each 512 bytes of a slot start with the write's number, and go on with noise
// that follows from the run, the slot and that number. Number 0 is what Prepare
// leaves, so that even a first write has known bytes to be torn against.
//
// The package imports blockdev, blank, contract and xxh3. A Run is for one goroutine.
package powertest

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/blockdev"
)

const (
	magic       = "untorn powertest"
	blockBytes  = blockdev.BlockSize
	sectorBytes = 512
	lanes       = 32
	chunkSlots  = 256 // read or prepared at once

	// MinBytes is the size of the smallest target.
	MinBytes = 1 << 20
)

// ErrNoRun means that the target does not hold a power test.
var ErrNoRun = errors.New("it holds no power test: either it is another target, or the device lost even what was flushed")

// A Run is one test on one target.
type Run struct {
	dev      blockdev.Device
	id, rows uint64
}

func (r *Run) slots() uint64 { return r.rows * lanes }

func slotOffset(slot uint64) int64 { return int64(1+slot) * blockBytes }

// slotOf returns where write number n goes.
func (r *Run) slotOf(n uint64) uint64 {
	round, lane := (n-1)/lanes, (n-1)%lanes
	return lane*r.rows + round%r.rows
}

// latest returns the last of the first count writes that went to slot, or 0.
func (r *Run) latest(slot, count uint64) uint64 {
	first := slot%r.rows*lanes + slot/r.rows + 1
	if count < first {
		return 0
	}
	return first + (count-first)/r.slots()*r.slots()
}

// fill makes block what write number n puts in slot.
func (r *Run) fill(block []byte, slot, n uint64) {
	noise := rand.NewPCG(r.id+slot, n)
	for at := 0; at < blockBytes; at += 8 {
		word := n
		if at%sectorBytes != 0 {
			word = noise.Uint64()
		}
		binary.LittleEndian.PutUint64(block[at:], word)
	}
}

func (r *Run) encodeHeader(block []byte) {
	clear(block)
	copy(block, magic)
	binary.LittleEndian.PutUint64(block[16:], r.id)
	binary.LittleEndian.PutUint64(block[24:], r.rows)
	binary.LittleEndian.PutUint64(block[32:], xxh3.Hash(block[:32]))
}

// Find returns the run that dev holds, or [ErrNoRun].
func Find(dev blockdev.Device) (*Run, error) {
	if dev.Size() < MinBytes {
		return nil, ErrNoRun
	}
	block := blockdev.Alloc(blockBytes)
	defer blockdev.Free(block)
	if err := dev.Read([]blockdev.Request{{Buf: block}}); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	r := &Run{dev: dev, id: le.Uint64(block[16:]), rows: le.Uint64(block[24:])}
	switch {
	case string(block[:16]) != magic || le.Uint64(block[32:]) != xxh3.Hash(block[:32]) || r.rows == 0:
		return nil, ErrNoRun
	case r.rows > rowsIn(dev.Size()):
		return nil, errors.New("the target is shorter than when the power test was written")
	}
	return r, nil
}

func rowsIn(sizeBytes int64) uint64 { return uint64(sizeBytes/blockBytes-1) / lanes }
