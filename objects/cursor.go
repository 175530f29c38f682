package objects

import (
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/untorn-kv/untorn"
)

// A cursor reads an object's chunks, several at once if its caller goes through them in order.
// It serves one call at a time.
type cursor struct {
	object *Object
	// ahead is consecutive chunks that have been asked for. The first is the one that was read last.
	ahead []*fetch
	// The caller has read from runStart to runEnd without a jump.
	runStart, runEnd int64
	// While the cursor is parked between calls, ahead and these two fields belong to chunkMemory.
	parked      *list.Element
	parkedSince time.Time
}

// A fetch is the read of one chunk, which holds the object's bytes from start to end.
type fetch struct {
	start, end int64
	buffer     *[chunkSize]byte
	// data and err are set when done is closed.
	done chan struct{}
	data []byte
	err  error
}

// read returns the bytes from offset to end, or to the end of their chunk. They are valid until the next call.
func (c *cursor) read(offset, end int64) ([]byte, error) {
	if offset != c.runEnd {
		c.runStart = offset
	}
	passed := slices.IndexFunc(c.ahead, func(f *fetch) bool { return f.start <= offset && offset < f.end })
	if passed < 0 {
		passed = len(c.ahead)
	}
	c.drop(passed)

	// Guess that the caller will read as much again as it has read in order. So a
	// short read fetches only what it touches, and no caller wastes more than it uses.
	limit := end + min(offset-c.runStart, c.object.info.Size-end)
	next := offset
	if len(c.ahead) > 0 {
		next = c.ahead[len(c.ahead)-1].end
	}
	for next < limit && len(c.ahead) < window {
		granted := chunkMemory.acquire(len(c.ahead))
		if !granted {
			break
		}
		f := c.object.fetch(next)
		c.ahead = append(c.ahead, f)
		next = f.end
	}

	f := c.ahead[0]
	<-f.done
	if f.err != nil {
		return nil, f.err
	}
	c.runEnd = min(end, f.end)
	return f.data[offset-f.start : c.runEnd-f.start], nil
}

// drop forgets the first n chunks. It waits for them, so that reads never pile up behind a caller that jumps about.
func (c *cursor) drop(n int) {
	chunkMemory.release(c.ahead[:n])
	c.ahead = slices.Delete(c.ahead, 0, n)
}

// fetch starts to read the chunk that holds the byte at offset.
func (o *Object) fetch(offset int64) *fetch {
	i, exact := slices.BinarySearch(o.starts, offset)
	if !exact {
		i--
	}
	seg := o.segments[i]
	index := (offset - o.starts[i]) / seg.chunkSize
	size := min(seg.chunkSize, seg.size-index*seg.chunkSize)
	start := o.starts[i] + index*seg.chunkSize
	f := &fetch{start: start, end: start + size, buffer: buffers.Get().(*[chunkSize]byte), done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.data, f.err = o.store.engine.GetInto(o.store.keys.chunk(o.blob, seg.id, index), f.buffer[:0])
		if errors.Is(f.err, untorn.ErrNotFound) || f.err == nil && int64(len(f.data)) != size {
			f.err = missingChunk(start)
		}
	}()
	return f
}

func startsOf(segments []segment) []int64 {
	starts := make([]int64, len(segments))
	for i := 1; i < len(segments); i++ {
		starts[i] = starts[i-1] + segments[i-1].size
	}
	return starts
}
