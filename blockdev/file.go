package blockdev

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// Options configures [Open] and [Create].
type Options struct {
	// ReadOnly shares a file with other read-only openers.
	ReadOnly bool
	// LockWait is how long to wait for another opener to leave. Zero means a second,
	// and less than zero means not at all.
	LockWait time.Duration
	// NoRing uses pread and pwrite even where io_uring is allowed.
	NoRing bool
	// SkipRing acts as if io_uring were refused, and so uses Linux AIO where it can.
	SkipRing bool
}

// Info says how a [File] is reached.
type Info struct {
	// Raw is true of a block device, and false of a regular file.
	Raw bool
	// NoDirect is why I/O is buffered, or nil if it is direct.
	NoDirect error
	// NoRing is why io_uring is not used, or nil if it is.
	NoRing error
	// AIO says that Linux AIO is used in its place. Otherwise that is pread and pwrite.
	AIO bool
	// FUA says that the drive has a cache and [File.WriteDurable] goes past it, so
	// that a few requests cost less that way than with a flush behind them.
	FUA bool
}

// A File is a [Device] on a block device or a regular file, locked until Close.
type File struct {
	f    *os.File
	path string
	raw  bool
	size atomic.Int64
	// countedSize is the length of the file when [File.Room] last had its blocks counted.
	countedSize int64

	// queue is on io_uring, or on Linux AIO if noRing is set. It may be nil.
	queue  *queue
	noRing error

	noDirect atomic.Pointer[error]
	// written says that a write has succeeded, so direct I/O is known to work.
	written atomic.Bool

	readOnly, fua bool
	// nameless says that the file was in no folder even when it was opened.
	nameless bool
}

// Open opens and locks an existing block device or regular file. If another
// opener has it, the error wraps untorn's ErrLocked.
func Open(path string, opts Options) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	switch kind := info.Mode().Type(); {
	case kind.IsRegular(), kind == fs.ModeDevice:
		return open(path, kind == fs.ModeDevice, 0, opts)
	case kind.IsDir():
		err = fmt.Errorf("%w: name a file in it, or a block device", syscall.EISDIR)
	case kind&fs.ModeCharDevice != 0:
		err = errors.New("is a character device: name a block device, such as the namespace /dev/nvme0n1, or a file")
	default:
		err = errors.New("is neither a regular file nor a block device")
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

func open(path string, raw bool, flag int, opts Options) (*File, error) {
	if !opts.ReadOnly {
		flag |= os.O_RDWR
	}
	f, err := awaitLock(path, flag, raw, opts.LockWait)
	if err != nil {
		return nil, err
	}
	size, err := measure(f, raw)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if raw && !opts.ReadOnly && writeProtected(f) {
		return nil, errors.Join(errReadOnly, f.Close())
	}
	now, _ := outlineOf(f, raw)
	file := &File{f: f, path: path, raw: raw, readOnly: opts.ReadOnly, fua: hasFUA(f, raw), nameless: now.nameless}
	file.size.Store(size)
	if err := setDirect(f, true); err != nil {
		file.noDirect.Store(&err)
	}
	file.queue, file.noRing = chooseQueue(f, opts, file.noDirect.Load() == nil)
	return file, nil
}

// chooseQueue tries io_uring, then Linux AIO. With neither, it returns no queue.
func chooseQueue(f *os.File, opts Options, direct bool) (q *queue, noRing error) {
	noRing = errors.New("turned off by an option")
	if !opts.NoRing && !opts.SkipRing {
		q, noRing = newQueue(f, false)
	}
	if noRing == nil || opts.NoRing || !direct {
		return q, noRing
	}
	q, err := newQueue(f, true)
	if err != nil {
		return nil, fmt.Errorf("%w; AIO: %w", noRing, err)
	}
	return q, noRing
}

// queued says whether requests go through the queue. Buffered ones would go through
// AIO one after another, whoever made them.
func (f *File) queued() bool { return f.queue != nil && (f.noRing == nil || f.noDirect.Load() == nil) }

// Info says how the file is reached. Direct I/O is certain only once a write
// has succeeded: some file systems accept it at first and refuse it in use.
func (f *File) Info() Info {
	info := Info{Raw: f.raw, NoRing: f.noRing, AIO: f.noRing != nil && f.queued()}
	if why := f.noDirect.Load(); why != nil {
		info.NoDirect = *why
	}
	// With pwrite the requests would go in turn, and Linux would flush a raw device after each.
	info.FUA = f.fua && info.NoDirect == nil && f.queued()
	return info
}

// Size returns the length in bytes.
func (f *File) Size() int64 { return f.size.Load() }

// Read implements [Device].
func (f *File) Read(reqs []Request) error { return f.transfer(reading, reqs) }

// Write implements [Device].
func (f *File) Write(reqs []Request) error { return f.write(writing, reqs) }

// WriteDurable is Write, and returns once reqs are durable. Unlike Flush, it may
// leave earlier writes in a cache. [Info] says whether it is worth using.
func (f *File) WriteDurable(reqs []Request) error {
	err := f.write(writingDSync, reqs)
	if err == nil && runtime.GOOS != "linux" {
		return f.Flush()
	}
	return err
}

func (f *File) write(dir direction, reqs []Request) error {
	err := f.transfer(dir, reqs)
	if err != nil && f.raw && writeProtected(f.f) {
		return fmt.Errorf("%w: %w", err, errReadOnly)
	}
	if err == nil && len(reqs) > 0 && !f.written.Load() {
		f.written.Store(true)
	}
	return err
}

type direction uint8

const (
	reading direction = iota
	writing
	writingDSync
)

func (d direction) failed(offset int64, err error) error {
	verb := "write"
	if d == reading {
		verb = "read"
	}
	return fmt.Errorf("%s at byte %d: %w", verb, offset, err)
}

func (f *File) transfer(dir direction, reqs []Request) error {
	size := f.Size()
	for _, r := range reqs {
		if r.Offset < 0 || r.Offset%BlockSize != 0 || len(r.Buf)%BlockSize != 0 || len(r.Buf) == 0 {
			return dir.failed(r.Offset, fmt.Errorf("%d bytes are not whole, aligned blocks", len(r.Buf)))
		}
		if int64(len(r.Buf)) > size-r.Offset {
			return dir.failed(r.Offset, io.ErrUnexpectedEOF)
		}
	}
	unproven := !f.written.Load() && f.noDirect.Load() == nil
	err := f.send(dir, reqs)
	if err != nil && unproven && errors.Is(err, syscall.EINVAL) && setDirect(f.f, false) == nil {
		why := fmt.Errorf("O_DIRECT was refused in use: %w", err)
		f.noDirect.Store(&why)
		return f.send(dir, reqs)
	}
	return err
}

func (f *File) send(dir direction, reqs []Request) error {
	if f.queued() {
		return f.queue.do(dir, reqs)
	}
	for _, r := range reqs {
		if err := transferAt(f.f, dir, r.Buf, r.Offset); err != nil {
			return dir.failed(r.Offset, err)
		}
	}
	return nil
}

// Flush implements [Device].
func (f *File) Flush() error {
	if err := flush(f.f, f.readOnly); err != nil {
		return fmt.Errorf("flush: %w", err)
	}
	return nil
}

// Tail returns the bytes past the last whole block, which Read cannot reach.
func (f *File) Tail() ([]byte, error) {
	buf := Alloc(BlockSize)
	defer Free(buf)
	want := f.Size() % BlockSize
	if n, err := f.f.ReadAt(buf, f.Size()-want); int64(n) < want {
		return nil, err
	}
	return append([]byte(nil), buf[:want]...), nil
}

// DropCache makes later buffered reads come from the device. After a failed
// flush the page cache can hold, as clean, bytes that never reached it.
func (f *File) DropCache() error { return dropCache(f.f) }

// Close implements [Device].
func (f *File) Close() error {
	if f.queue != nil {
		f.queue.close()
	}
	return f.f.Close()
}
