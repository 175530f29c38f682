package datazone

import (
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
)

// The bounds of one round of ReadEach.
const (
	roundBlocks   = 512
	roundRequests = 128
)

// A Reader follows pointers, and returns no bytes that fail their hash. It is safe
// for concurrent use.
type Reader struct {
	Dev  blockdev.Device
	Zone Zone
	*Mishaps
	// Budget, if set, makes a read wait while many bytes are being read already.
	Budget *ReadBudget
}

// Mishaps counts the reads that failed their hash, and those that did so twice.
type Mishaps struct{ Rereads, Damaged atomic.Uint64 }

var requestPool = sync.Pool{New: func() any { return new([]blockdev.Request) }}

// A Loaded is a value that has passed its hash, in an I/O buffer.
type Loaded struct {
	// Blocks are all of those that the value touches, end to end. It is nil for a value that takes none.
	Value, Blocks []byte

	budget *budget
	cost   int64
}

// buffer takes one of this many blocks, out of the budget if there is one.
func (r *Reader) buffer(blocks int64) (l Loaded) {
	if r.Budget != nil {
		l.budget, l.cost = r.Budget.take(blocks * blockSize)
	}
	l.Blocks = blockdev.Alloc(int(blocks * blockSize))
	return l
}

// Release gives the buffer back.
func (l *Loaded) Release() {
	if l.Blocks != nil {
		blockdev.Free(l.Blocks)
	}
	if l.budget != nil {
		l.budget.give(l.cost)
	}
}

// Read returns p's bytes, in dst's storage if they fit.
func (r *Reader) Read(p *Pointer, dst []byte) ([]byte, error) {
	if p.lost {
		return nil, fault.Corrupt("the value was lost in a recovery that could not read its part of the index; put or delete the key")
	}
	if p.Blocks() == 0 {
		return append(dst[:0], p.runs...), nil
	}
	l, err := r.Load(p)
	if err != nil {
		return nil, err
	}
	defer l.Release()
	return append(dst[:0], l.Value...), nil
}

// Load reads a value that takes blocks. The caller releases the result. Load reads once more before
// it gives up with ErrCorrupt: devices and kernels have returned bad data only once.
func (r *Reader) Load(p *Pointer) (l Loaded, err error) {
	l = r.buffer(p.Blocks())
	if l.Value, err = r.readInto(l.Blocks, p); err != nil {
		l.Release()
		return Loaded{}, err
	}
	return l, nil
}

func (r *Reader) readInto(buf []byte, p *Pointer) (value []byte, err error) {
	reqs := requestPool.Get().(*[]blockdev.Request)
	defer requestPool.Put(reqs)
	*reqs = r.appendRequests((*reqs)[:0], p, buf)
	for try := range 2 {
		if err := r.Dev.Read(*reqs); err != nil {
			return nil, err
		}
		if value := buf[p.skip:][:p.Size]; Hash(value) == p.Hash {
			return value, nil
		}
		if try == 0 {
			r.Rereads.Add(1)
		}
	}
	r.Damaged.Add(1)
	return nil, fault.Corrupt("the %d bytes at byte %d of the volume do not match their hash", p.Size, r.Zone.offset(0)+p.Address())
}

// ReadEncoded is Read for a pointer that is still encoded.
func (r *Reader) ReadEncoded(pointer, dst []byte) ([]byte, error) {
	p, err := r.Zone.Parse(pointer)
	if err != nil {
		return nil, err
	}
	return r.Read(&p, dst)
}

func (r *Reader) appendRequests(reqs []blockdev.Request, p *Pointer, buf []byte) []blockdev.Request {
	for run := range p.Runs() {
		n := run.Blocks * blockSize
		reqs, buf = append(reqs, blockdev.Request{Offset: r.Zone.offset(run.Start), Buf: buf[:n]}), buf[n:]
	}
	return reqs
}

// ReadEach calls visit with the result of Read for each pointer in order, and
// stops at the first error that visit returns. It has many reads in flight at
// once. A value is valid only during its visit.
func (r *Reader) ReadEach(pointers []Pointer, visit func(i int, value []byte, err error) error) error {
	return r.LoadEach(pointers, func(i int, l Loaded, err error) error { return visit(i, l.Value, err) })
}

// LoadEach is ReadEach for a visitor that wants the values' blocks too. It releases them itself.
func (r *Reader) LoadEach(pointers []Pointer, visit func(i int, l Loaded, err error) error) (err error) {
	for done := 0; done < len(pointers) && err == nil; {
		if p := &pointers[done]; p.Blocks() > roundBlocks {
			done, err = done+1, r.visitOne(done, p, visit)
		} else {
			done, err = r.visitRound(pointers, done, visit)
		}
	}
	return err
}

// visitRound visits as many values as fit in one round, from pointers[done] on. It returns the place of the next.
func (r *Reader) visitRound(pointers []Pointer, done int, visit func(i int, l Loaded, err error) error) (next int, err error) {
	size := int64(0)
	for i := done; i < len(pointers) && size < roundBlocks; i++ {
		size += pointers[i].Blocks()
	}
	round := r.buffer(min(max(size, 1), roundBlocks))
	defer round.Release()
	// A second wait for the budget could be a wait for the part of it that this call has.
	alone := Reader{Dev: r.Dev, Zone: r.Zone, Mishaps: r.Mishaps}
	for _, blocks := range r.readRound(pointers[done:], round.Blocks) {
		if p := &pointers[done]; blocks != nil && Hash(blocks[p.skip:][:p.Size]) == p.Hash {
			err = visit(done, Loaded{Value: blocks[p.skip:][:p.Size], Blocks: blocks}, nil)
		} else {
			if blocks != nil {
				r.Rereads.Add(1)
			}
			err = alone.visitOne(done, p, visit)
		}
		if done++; err != nil {
			break
		}
	}
	return done, err
}

func (r *Reader) visitOne(i int, p *Pointer, visit func(i int, l Loaded, err error) error) error {
	if p.Blocks() == 0 {
		value, err := r.Read(p, nil)
		return visit(i, Loaded{Value: value}, err)
	}
	l, err := r.Load(p)
	defer l.Release()
	return visit(i, l, err)
}

// readRound reads the blocks of the first few pointers, unchecked. The first must fit in buf. Nil stands for a
// value to read alone: it takes no block, or one of the round's reads failed. A value
// that starts within the last request, or right after it, shares that request.
func (r *Reader) readRound(pointers []Pointer, buf []byte) (values [][]byte) {
	var reqs []blockdev.Request
	used := int64(0)
	for i := range pointers {
		p := &pointers[i]
		if p.Blocks() == 0 {
			values = append(values, nil)
			continue
		}
		n := p.Blocks() * blockSize
		have, joins := r.overlap(reqs, p)
		more := max(0, n-have)
		if used+more > int64(len(buf)) || !joins && len(reqs) >= roundRequests {
			break
		}
		if joins {
			last := &reqs[len(reqs)-1]
			last.Buf = last.Buf[:int64(len(last.Buf))+more]
		} else {
			reqs = r.appendRequests(reqs, p, buf[used:])
		}
		values = append(values, buf[used-have:][:n])
		used += more
	}
	return r.sendRound(reqs, values)
}

// overlap says whether p can share the last request, and how many bytes before
// that request's end p's first block starts.
func (r *Reader) overlap(reqs []blockdev.Request, p *Pointer) (bytes int64, joins bool) {
	if len(reqs) == 0 || p.scattered {
		return 0, false
	}
	last, start := reqs[len(reqs)-1], r.Zone.offset(p.Address()/blockSize)
	end := last.Offset + int64(len(last.Buf))
	if start < last.Offset || start > end {
		return 0, false
	}
	return end - start, true
}

func (r *Reader) sendRound(reqs []blockdev.Request, values [][]byte) [][]byte {
	if len(reqs) > 0 && r.Dev.Read(reqs) != nil {
		clear(values)
	}
	return values
}
