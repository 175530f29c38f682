package simdisk

import (
	"errors"
	"fmt"
	"slices"
)

// ErrInjected is in the error of every request that a test has failed.
var ErrInjected = errors.New("simdisk: injected I/O error")

// A Kind is a kind of request.
type Kind int

// The kinds.
const (
	Read Kind = iota
	Write
	Flush
)

func (k Kind) String() string { return [...]string{"read", "write", "flush"}[k] }

// An Op is one request. A call to Read or Write may carry several.
type Op struct {
	Kind Kind
	// N counts the disk's requests of this kind, from 1.
	N int
	// Offset and Length are in bytes, and zero for a flush.
	Offset, Length int64
	// Data is what a write carries. It is valid only during a hook, and nil in the log.
	Data []byte
	// Forced says that a write is durable once it completes.
	Forced bool
	// Discard says that a write is a discard, and carries no data.
	Discard bool
	// Done says that the request has completed. Only [Disk.Watch] sees that.
	Done bool
}

func (op Op) String() string {
	if op.Kind == Flush {
		return fmt.Sprintf("flush %d", op.N)
	}
	kind := op.Kind.String()
	if op.Discard {
		kind = "discard"
	}
	return fmt.Sprintf("%s %d (blocks %d to %d)", kind, op.N, op.Offset/blockSize, (op.Offset+op.Length)/blockSize-1)
}

// A Fault is what goes wrong with one request. The zero value is nothing.
type Fault struct {
	// Fail returns [ErrInjected]. A failed write is spoiled as by a power cut, and a
	// failed read leaves garbage in the buffer.
	Fail bool
	// DropCache, with Fail, makes a flush lose the cache as a power cut would.
	DropCache bool
	// Zeros makes a read succeed with zeros.
	Zeros bool
	// Drop makes a write succeed and store nothing.
	Drop bool
	// Misdirect makes a write land this many bytes further on, in whole blocks. It may be negative.
	Misdirect int64
}

func (f Fault) String() string {
	switch {
	case f.Fail && f.DropCache:
		return "fails and drops the cache"
	case f.Fail:
		return "fails"
	case f.Zeros:
		return "returns zeros"
	case f.Drop:
		return "is dropped"
	case f.Misdirect != 0:
		return fmt.Sprintf("lands %+d blocks away", f.Misdirect/blockSize)
	}
	return "succeeds"
}

// Intercept has hook decide the fate of each request before it is sent. The hook
// runs on the caller's goroutine, so it may sleep or block to slow the disk, and
// several may run at once. It replaces any earlier hook, and nil removes it.
func (d *Disk) Intercept(hook func(Op) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.intercept = hook
}

// Inject is Intercept for one fault, in the n-th request of a kind from now on,
// counted from 1. fired says whether that request has come.
func (d *Disk) Inject(kind Kind, n int, fault Fault) (fired func() bool) {
	n += d.sent(kind)
	d.Intercept(func(op Op) Fault {
		if op.Kind == kind && op.N == n {
			return fault
		}
		return Fault{}
	})
	return func() bool { return d.sent(kind) >= n }
}

func (d *Disk) sent(kind Kind) int {
	counts := d.Counts()
	return *counts.of(kind)
}

func (c *Counts) of(kind Kind) *int { return [...]*int{&c.Reads, &c.Writes, &c.Flushes}[kind] }

// BreakSector makes every read of the block at offset fail, on this disk and its later
// clones, until the block is written again or mend is called.
func (d *Disk) BreakSector(offset int64) (mend func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := offset / blockSize
	d.unreadable = append(d.unreadable, n)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.mend(n, n+1)
	}
}

func (d *Disk) mend(first, end int64) {
	d.unreadable = slices.DeleteFunc(d.unreadable, func(n int64) bool { return first <= n && n < end })
}

func (d *Disk) coversUnreadable(op Op) bool {
	return slices.ContainsFunc(d.unreadable, func(n int64) bool { return op.Offset <= n*blockSize && n*blockSize < op.Offset+op.Length })
}

// Watch calls hook when each request is in flight, and again when it is Done but
// its caller does not know yet. Those are the moments to call [Disk.Crash] at. The
// hook runs as that of Intercept does.
func (d *Disk) Watch(hook func(Op)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watch = hook
}

// LogWrites starts a new log, and returns a function that lists the writes and
// flushes sent since.
func (d *Disk) LogWrites() (log func() []Op) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logging, d.log = true, nil
	return func() []Op {
		d.mu.Lock()
		defer d.mu.Unlock()
		return slices.Clone(d.log)
	}
}
