package simdisk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// A handle is an open disk.
type handle struct {
	d        *Disk
	readOnly bool
	closed   atomic.Bool
}

// Open locks the disk as [blockdev.Open] would, without waiting.
func (d *Disk) Open(opts blockdev.Options) (target.Target, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.writers > 0 || d.readers > 0 && (!opts.ReadOnly || !d.file) {
		return nil, fmt.Errorf("%w: close the program that has it open", fault.ErrLocked)
	}
	h := &handle{d: d, readOnly: opts.ReadOnly}
	*h.openers()++
	return h, nil
}

func (h *handle) openers() *int {
	if h.readOnly {
		return &h.d.readers
	}
	return &h.d.writers
}

func (h *handle) Close() error {
	if h.closed.Swap(true) {
		return fs.ErrClosed
	}
	h.d.mu.Lock()
	defer h.d.mu.Unlock()
	*h.openers()--
	return nil
}

func (h *handle) Size() int64 { return h.d.Size() }

func (h *handle) Info() blockdev.Info {
	return blockdev.Info{Raw: !h.d.file, FUA: h.d.fua, NoRing: errors.New("the disk is simulated")}
}

func (h *handle) DropCache() error { return nil }

// Resize is durable only after a flush, on every character: a length is file-system metadata.
func (h *handle) Resize(size int64) error {
	if !h.d.file {
		return errNotAFile
	}
	if err := h.admit(Write, nil); err != nil {
		return err
	}
	h.d.mu.Lock()
	defer h.d.mu.Unlock()
	if h.d.unplugged {
		return ErrInjected
	}
	h.d.resize(size)
	return nil
}

func (d *Disk) offence(format string, args ...any) error {
	err := fmt.Errorf("simdisk: "+format, args...)
	d.tb.Error(err)
	return err
}

// admit checks a call before any of it is sent.
func (h *handle) admit(kind Kind, reqs []blockdev.Request) error {
	switch {
	case h.closed.Load():
		return h.d.offence("a %v after Close", kind)
	case h.readOnly && kind == Write:
		return h.d.offence("a write through a read-only handle")
	}
	size := h.Size()
	for _, r := range reqs {
		address := uintptr(unsafe.Pointer(unsafe.SliceData(r.Buf)))
		switch {
		case len(r.Buf) == 0 || r.Offset < 0 || r.Offset%blockSize != 0 || len(r.Buf)%blockSize != 0 || address%blockSize != 0:
			return h.d.offence("a misaligned %v: %d bytes at byte %d, from address %#x", kind, len(r.Buf), r.Offset, address)
		case int64(len(r.Buf)) <= size-r.Offset:
		case kind == Write:
			return h.d.offence("a write of %d bytes at byte %d passes the end, at %d", len(r.Buf), r.Offset, size)
		default:
			return fmt.Errorf("read at byte %d: %w", r.Offset, io.ErrUnexpectedEOF)
		}
	}
	return nil
}

// A request is an Op on its way through the disk.
type request struct {
	Op
	fault Fault
	buf   []byte
	write *write
	// covers is the last completion that a flush makes durable, and size the length that it does.
	covers uint64
	size   int64
}

func (h *handle) Read(reqs []blockdev.Request) error { return h.call(Op{Kind: Read}, reqs) }

func (h *handle) Write(reqs []blockdev.Request) error { return h.call(Op{Kind: Write}, reqs) }

func (h *handle) WriteDurable(reqs []blockdev.Request) error {
	return h.call(Op{Kind: Write, Forced: true}, reqs)
}

func (h *handle) Flush() error {
	if err := h.admit(Flush, nil); err != nil {
		return err
	}
	return h.d.run([]request{{Op: Op{Kind: Flush}}})
}

func (h *handle) call(op Op, reqs []blockdev.Request) error {
	if err := h.admit(op.Kind, reqs); err != nil {
		return err
	}
	rs := make([]request, len(reqs))
	for i, r := range reqs {
		op.Offset, op.Length = r.Offset, int64(len(r.Buf))
		rs[i] = request{Op: op, buf: r.Buf}
		if op.Kind == Write {
			rs[i].Data = r.Buf
		}
	}
	return h.d.run(rs)
}

// run sends all of a call's requests, then completes them in a seeded order. It
// yields a seeded number of times in between, so that other calls overtake it.
func (d *Disk) run(rs []request) (err error) {
	for i := range rs {
		d.send(&rs[i])
	}
	d.mu.Lock()
	d.rand.Shuffle(len(rs), func(i, j int) { rs[i], rs[j] = rs[j], rs[i] })
	yields, watch := [...]int{0, 0, 0, 0, 0, 1, 2, 8}[d.rand.IntN(8)], d.watch
	d.mu.Unlock()
	if watch == nil {
		watch = func(Op) {}
	}
	for i := range rs {
		watch(rs[i].Op)
	}
	for range yields {
		runtime.Gosched()
	}
	for i := range rs {
		r := &rs[i]
		d.finish(r)
		r.Done = true
		watch(r.Op)
		if r.fault.Fail {
			err = fmt.Errorf("%w: %v %v", ErrInjected, r.Op, r.fault)
		}
	}
	return err
}

func (d *Disk) send(r *request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unplugged {
		return
	}
	count := d.counts.of(r.Kind)
	*count++
	r.N = *count
	if d.logging && r.Kind != Read {
		d.log = append(d.log, Op{Kind: r.Kind, N: r.N, Offset: r.Offset, Length: r.Length, Forced: r.Forced, Discard: r.Discard})
	}
	if intercept := d.intercept; intercept != nil {
		d.mu.Unlock()
		r.fault = intercept(r.Op)
		if r.fault != (Fault{}) {
			d.tb.Logf("simdisk: %v %v", r.Op, r.fault)
		}
		d.mu.Lock()
	}
	if r.Kind == Read && d.coversUnreadable(r.Op) {
		r.fault = Fault{Fail: true}
	}
	r.covers, r.size = d.completions, d.size
	if r.Kind == Write {
		d.sendWrite(r)
	}
}

func (d *Disk) sendWrite(r *request) {
	w := &write{first: r.Offset / blockSize, blocks: make([]block, r.Length/blockSize)}
	for i := range w.blocks {
		w.blocks[i] = d.blockOf(r, i)
	}
	for _, other := range d.flying {
		if w.first < other.end() && other.first < w.end() {
			_ = d.offence("%v overlaps a write in flight to blocks %d to %d", r.Op, other.first, other.end()-1)
		}
	}
	if d.guard != nil {
		if err := d.guard.check(w); err != nil {
			d.guard, _ = nil, d.offence("%v %v", r.Op, err) // What follows the first offence says little.
		}
	}
	if r.fault.Drop {
		return
	}
	if r.fault.Misdirect != 0 {
		// It stays out of flying, where an overlap would be held against the engine.
		w.first = min(max(0, w.first+r.fault.Misdirect/blockSize), (d.size-r.Length)/blockSize)
		d.complete(w)
		return
	}
	r.write, d.flying = w, append(d.flying, w)
}

func (d *Disk) finish(r *request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.unplugged:
		r.fault = Fault{Fail: true} // A write stays in flight, for Crash to decide its fate.
	case r.Kind == Read && r.fault.Fail:
		for i := range r.buf {
			r.buf[i] = 0xEE
		}
	case r.Kind == Read && r.fault.Zeros:
		clear(r.buf)
	case r.Kind == Read:
		d.visible.read(r.Offset, r.buf)
	case r.write != nil:
		d.flying = slices.DeleteFunc(d.flying, func(w *write) bool { return w == r.write })
		if r.fault.Fail {
			r.write = d.spoil(r.write, &d.visible, d.rand)
		}
		d.complete(r.write)
		if r.Forced && !r.fault.Fail {
			d.force(r.write)
		}
	case r.Kind == Flush && !r.fault.Fail:
		d.flush(r.covers, r.size)
	case r.Kind == Flush && r.fault.DropCache:
		d.cut(d.cached, d.rand)
		d.cached, d.visible = nil, d.durable.clone()
	}
}
