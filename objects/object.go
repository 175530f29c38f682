package objects

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn"
)

// An Object reads an object as it was when it was opened, even if the object is then replaced,
// renamed or deleted. Until it is closed it keeps that one object's space in use. It never expires.
//
// An Object is an [io.ReadSeekCloser], an [io.ReaderAt], an [io.WriterTo] and an [fs.File]. Read,
// Seek and WriteTo share a position, so only one goroutine at a time may call them. The other
// methods are safe for concurrent use. Damaged contents give [untorn.ErrCorrupt], never wrong bytes.
type Object struct {
	store *Store
	head
	// starts holds the offset of each segment.
	starts   []int64
	position int64
	// idle keeps a cursor from one read for the next, which may well carry on from it.
	idle   atomic.Pointer[cursor]
	closed atomic.Bool
}

// Open opens an object for reading, or returns [ErrNotFound]. It costs one read, which also fetches
// the contents if they are 64 KiB or less. The caller must close the Object.
func (s *Store) Open(name string) (*Object, error) {
	o, err := s.open(name)
	return o, opError("open object", name, err)
}

func (s *Store) open(name string) (*Object, error) {
	var lost string
	for {
		h, err := s.readHead(s.engine, name)
		if err != nil {
			return nil, err
		}
		o := &Object{store: s, head: h}
		if h.blob == "" {
			return o, nil
		}
		if h.blob == lost {
			return nil, missingChunk(0)
		}
		s.hold(o.mark())
		alive, err := o.alive()
		if alive {
			o.starts = startsOf(h.segments)
			return o, nil
		}
		o.letGo()
		if err != nil {
			return nil, err
		}
		lost = h.blob // The object went between the read and the hold, so see what the name has now.
	}
}

func (o *Object) mark() []byte { return o.store.keys.key(kindGarbage, o.blob) }

// alive says that the blob is neither marked as garbage nor, later than that, freed.
func (o *Object) alive() (bool, error) {
	marked, err := exists(o.store.engine, o.mark())
	if marked || err != nil {
		return false, err
	}
	return exists(o.store.engine, o.store.keys.chunk(o.blob, o.segments[0].id, 0))
}

func (o *Object) letGo() {
	o.store.release(o.mark())
	_ = o.store.free(o.mark()) // If this fails, the mark stays for a sweep.
}

// Info describes the object as it was when it was opened.
func (o *Object) Info() Info { return o.info }

// Parts returns the parts that the object was uploaded in, without their ModTime and ETag. It returns
// nil for an object that was stored with [Store.Put], and for an empty object.
func (o *Object) Parts() []Part {
	if o.parts != nil || !strings.Contains(o.info.ETag, "-") {
		return slices.Clone(o.parts)
	}
	var parts []Part // A head of version 1 lists only the segments, one for each part that is not empty.
	for i, seg := range o.segments {
		parts = append(parts, Part{Number: i + 1, Size: seg.size})
	}
	return parts
}

// UploadID returns the ID of the [Upload] that made the object. It is empty if [Object.Parts] is nil.
func (o *Object) UploadID() string {
	if !strings.Contains(o.info.ETag, "-") {
		return ""
	}
	return hex.EncodeToString([]byte(o.blob))
}

// Stat implements [fs.File]. The result's Sys method returns the [Info].
func (o *Object) Stat() (fs.FileInfo, error) { return fileInfo{o.info}, nil }

// Read implements [io.Reader]. Sequential reads make it read ahead, by up to 4 MiB.
func (o *Object) Read(p []byte) (int, error) {
	n, err := o.ReadAt(p, o.position)
	o.position += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// ReadAt implements [io.ReaderAt]. Objects are stored in chunks of 256 KiB, and a short read fetches
// only the chunks that it touches.
func (o *Object) ReadAt(p []byte, offset int64) (int, error) {
	end, err := o.endOf(offset, int64(len(p)))
	var n int
	if err == nil && o.blob == "" && offset < end {
		n = copy(p, o.inline[offset:])
	}
	for err == nil && offset+int64(n) < end {
		err = o.withPiece(offset+int64(n), end, func(_ *cursor, piece []byte) { n += copy(p[n:], piece) })
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// endOf checks a read, and returns where it ends.
func (o *Object) endOf(offset, length int64) (int64, error) {
	switch {
	case o.closed.Load():
		return 0, o.fail("read", fs.ErrClosed)
	case offset < 0 || length < 0:
		return 0, o.fail("read", fmt.Errorf("the offset %d or the length %d is negative: %w", offset, length, fs.ErrInvalid))
	}
	return offset + min(length, max(o.info.Size-offset, 0)), nil
}

// withPiece calls use with the bytes from offset to end, or to the end of their chunk. use must not block.
func (o *Object) withPiece(offset, end int64, use func(c *cursor, piece []byte)) error {
	c := o.idle.Swap(nil)
	if c == nil {
		c = &cursor{object: o}
	}
	chunkMemory.resume(c)
	piece, err := c.read(offset, end)
	if err == nil {
		use(c, piece)
	}
	if err != nil || c.runEnd == o.info.Size {
		c.drop(len(c.ahead))
	}
	chunkMemory.park(c)
	o.keep(c)
	if o.closed.Load() {
		o.keep(nil)
		if err != nil {
			err = fs.ErrClosed // Close may have freed the chunk.
		}
	}
	return o.fail("read", err)
}

// keep makes c the idle cursor, and frees the memory of the one that it replaces.
func (o *Object) keep(c *cursor) {
	if old := o.idle.Swap(c); old != nil {
		chunkMemory.resume(old)
		old.drop(len(old.ahead))
	}
}

// WriteTo implements [io.WriterTo]: it writes the contents from the current position to the end.
func (o *Object) WriteTo(w io.Writer) (int64, error) {
	n, err := o.WriteRange(w, o.position, o.info.Size)
	o.position += n
	return n, err
}

// WriteRange writes length bytes from offset on to w, or fewer if the object ends first. It returns
// the number of bytes written. It is faster than copying from an [io.SectionReader], and does not use
// or change the position.
func (o *Object) WriteRange(w io.Writer, offset, length int64) (int64, error) {
	end, err := o.endOf(offset, length)
	next := offset
	write := func(piece []byte) error {
		n, err := w.Write(piece)
		next += int64(n)
		if err == nil && n < len(piece) {
			return io.ErrShortWrite
		}
		return err
	}
	for err == nil && next < end {
		if o.blob == "" {
			err = write(o.inline[next:end])
		} else {
			err = o.writePiece(next, end, write)
		}
	}
	return next - offset, err
}

// copySize is the memory that a blocked write holds, unless it has been lent a chunk.
const copySize = 64 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copySize]byte) }}

// writePiece passes write the next bytes from offset on. write may block for any time, so it gets
// the chunk's own memory only while few writers have one, and otherwise a copy of a part of it.
func (o *Object) writePiece(offset, end int64, write func([]byte) error) error {
	var piece []byte
	select {
	case lentChunks <- struct{}{}:
		defer func() { <-lentChunks }()
		var lent []*fetch
		err := o.withPiece(offset, end, func(c *cursor, p []byte) {
			piece, lent = p, []*fetch{c.ahead[0]}
			c.ahead = slices.Delete(c.ahead, 0, 1)
		})
		defer chunkMemory.release(lent)
		if err != nil {
			return err
		}
	default:
		buffer := copyBuffers.Get().(*[copySize]byte)
		defer copyBuffers.Put(buffer)
		if err := o.withPiece(offset, min(end, offset+copySize), func(_ *cursor, p []byte) { piece = buffer[:copy(buffer[:], p)] }); err != nil {
			return err
		}
	}
	return write(piece)
}

// Seek implements [io.Seeker]. It does no I/O.
func (o *Object) Seek(offset int64, whence int) (int64, error) {
	if o.closed.Load() {
		return 0, o.fail("seek in", fs.ErrClosed)
	}
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += o.position
	case io.SeekEnd:
		offset += o.info.Size
	default:
		return 0, o.fail("seek in", fmt.Errorf("whence is %d: %w", whence, fs.ErrInvalid))
	}
	if offset < 0 {
		return 0, o.fail("seek in", fmt.Errorf("the position would be negative: %w", fs.ErrInvalid))
	}
	o.position = offset
	return offset, nil
}

// Close releases the object. If the object has been replaced or deleted and nobody else has it
// open, Close frees its space. After Close, reads, Seek and Close return [fs.ErrClosed].
func (o *Object) Close() error {
	wasClosed := o.closed.Swap(true)
	if wasClosed {
		return o.fail("close", fs.ErrClosed)
	}
	o.keep(nil)
	if o.blob != "" {
		o.letGo()
	}
	return nil
}

func (o *Object) fail(op string, err error) error { return opError(op+" object", o.info.Name, err) }

func missingChunk(offset int64) error {
	return fmt.Errorf("its chunk at byte %d is missing, or has the wrong length: %w", offset, untorn.ErrCorrupt)
}
