package volume

import (
	"bytes"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
)

// MaxEraseBlocks is the most that one call of [Erasure.Erase] covers.
const MaxEraseBlocks = 4 << 20 / blockSize

// An Erasure overwrites old contents with zeros, beside the engine's own writes. At first every block
// of the target is pending. A block stops being pending when anyone writes it, when it is cut off the
// end of the file, or when it is found to hold zeros.
//
// Zeros go only to blocks that are still pending. A write to a block that is being zeroed waits until the
// zeros are durable. So zeros never land on anything that was written since the erasure began, and the
// engine need not take free blocks away from its writers to have them erased.
//
// One goroutine calls the methods.
type Erasure struct {
	v *Volume
	// pending has a bit for each block, and left counts the bits that are set.
	pending []atomic.Uint64
	left    atomic.Int64
	// found is for reads, and zeros for writes.
	found, zeros []byte
	// exclusive is full while zeros are being written, or a request is in flight that may not overlap with that.
	exclusive chan struct{}

	// mu orders the choice of the blocks to zero against the writes of others.
	mu      sync.Mutex
	zeroing span
	zeroed  sync.Cond
}

// BeginErasure returns once the writes that were in flight have completed. There may be one erasure
// at a time, and the caller ends it.
func (v *Volume) BeginErasure() *Erasure {
	blocks := v.Size() / blockSize
	e := &Erasure{
		v: v, pending: make([]atomic.Uint64, (blocks+63)/64), exclusive: make(chan struct{}, 1),
		found: blockdev.Alloc(MaxEraseBlocks * blockSize), zeros: blockdev.Alloc(MaxEraseBlocks * blockSize),
	}
	e.zeroed.L = &e.mu
	clear(e.zeros)
	for i := range e.pending {
		e.pending[i].Store(^uint64(0))
	}
	e.left.Store(e.end())
	v.gate.follow(e)
	e.Forget(min(blocks, v.Size()/blockSize), e.end()) // The file may have been cut meanwhile.
	return e
}

// End returns once the writes that made blocks stop being pending have completed. It does not flush them.
func (e *Erasure) End() {
	e.v.gate.follow(nil)
	blockdev.Free(e.found)
	blockdev.Free(e.zeros)
}

func (e *Erasure) end() int64 { return int64(len(e.pending)) * 64 }

// Left counts the blocks that are pending.
func (e *Erasure) Left() int64 { return e.left.Load() }

// Pending says whether a block is.
func (e *Erasure) Pending(block int64) bool {
	return block < e.end() && e.pending[block/64].Load()>>(block%64)&1 != 0
}

// Next returns the first pending block at or after from.
func (e *Erasure) Next(from int64) (block int64, found bool) {
	for ; from < e.end(); from += 64 - from%64 {
		if word := e.pending[from/64].Load() >> (from % 64); word != 0 {
			return from + int64(bits.TrailingZeros64(word)), true
		}
	}
	return 0, false
}

// Forget makes the blocks from one up to another stop being pending.
func (e *Erasure) Forget(from, to int64) {
	for to = min(to, e.end()); from < to; {
		n := min(to-from, 64-from%64)
		mask := uint64(1<<n-1) << (from % 64)
		e.left.Add(-int64(bits.OnesCount64(e.pending[from/64].And(^mask) & mask)))
		from += n
	}
}

// admitWrites lets writes go to the target. e may be nil.
func (e *Erasure) admitWrites(reqs ...blockdev.Request) {
	if e == nil || len(reqs) == 0 || &reqs[0].Buf[0] == &e.zeros[0] {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range reqs {
		from, to := r.Offset/blockSize, (r.Offset+int64(len(r.Buf)))/blockSize
		e.Forget(from, to)
		for from < e.zeroing.to && e.zeroing.from < to {
			e.zeroed.Wait()
		}
	}
}

// exclude keeps zeros from being written until done is called. e may be nil.
func (e *Erasure) exclude() (done func()) {
	if e == nil {
		return func() {}
	}
	e.exclusive <- struct{}{}
	return func() { <-e.exclusive }
}

// Erase makes the blocks durably zero that are listed, in ascending order and within [MaxEraseBlocks] of
// each other, unless they have stopped being pending. The caller must have found that nobody needs
// what they held when the erasure began. Erase reads them first, and writes only those that are not
// zero, which spares the device's flash and keeps a thin device thin. A failed write stops all writing.
func (e *Erasure) Erase(blocks []int64) error {
	first := blocks[0]
	found := func(block int64) []byte { return e.found[(block-first)*blockSize:] }
	readErr := e.v.Read(e.requests(blocks, found))
	if readErr == nil {
		for _, block := range blocks {
			if bytes.Equal(found(block)[:blockSize], e.zeros[:blockSize]) {
				e.Forget(block, block+1)
			}
		}
	}

	defer e.exclude()()
	if readErr != nil {
		// What cannot be read is overwritten, unless it is gone: a device may have been reduced after a shrink.
		if err := e.v.target.Remeasure(); err != nil {
			return err
		}
		e.Forget(e.v.Size()/blockSize, e.end())
	}
	e.mu.Lock()
	reqs := e.requests(blocks, func(int64) []byte { return e.zeros })
	if len(reqs) == 0 {
		e.mu.Unlock()
		return nil
	}
	e.zeroing = span{first, blocks[len(blocks)-1] + 1}
	e.mu.Unlock()

	err := e.v.Commit(reqs)
	e.mu.Lock()
	e.zeroing = span{}
	e.zeroed.Broadcast()
	e.mu.Unlock()
	if err != nil {
		return e.v.stopOn(err)
	}
	for _, block := range blocks {
		e.Forget(block, block+1)
	}
	return nil
}

// requests returns one for each run of the blocks that are pending. Its buffer starts at buffer(first block).
func (e *Erasure) requests(blocks []int64, buffer func(block int64) []byte) (reqs []blockdev.Request) {
	for _, block := range blocks {
		switch last := len(reqs) - 1; {
		case !e.Pending(block):
		case last >= 0 && reqs[last].Offset+int64(len(reqs[last].Buf)) == block*blockSize:
			reqs[last].Buf = reqs[last].Buf[:len(reqs[last].Buf)+blockSize]
		default:
			reqs = append(reqs, blockdev.Request{Offset: block * blockSize, Buf: buffer(block)[:blockSize]})
		}
	}
	return reqs
}
