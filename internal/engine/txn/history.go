package txn

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// Each chunk is twice as large as the one before, within these bounds.
	minChunkBytes = 1 << 10
	maxChunkBytes = 64 << 10
	// An entry starts with its kind, and the lengths of its key and of the end of its range.
	entryHeadBytes = 1 + 2 + 2
)

// history has the keys and ranges of recent writes, in order, without their values. Changing it needs Manager.mu.
// Entries are only appended, so an attempt reads them without a lock.
type history struct {
	first, last *chunk
	bytes       int64
}

type chunk struct {
	data []byte
	used atomic.Int64
	// next is nil for the last chunk, and dropped once the chunk has left the history.
	next atomic.Pointer[chunk]
	// pins counts the attempts that need the entries from this chunk on.
	pins atomic.Int64
}

var dropped = new(chunk)

// A position lies between two entries of the history. It keeps later entries from being dropped, as far as memory allows.
type position struct {
	chunk  *chunk
	offset int64
}

func (h *history) start() {
	c := &chunk{data: make([]byte, minChunkBytes)}
	*h = history{c, c, minChunkBytes}
}

// stop drops the last chunk. It follows a call of trim that found the history unused.
func (h *history) stop() {
	h.last.next.Store(dropped)
	*h = history{}
}

func (h *history) add(writes []commit.Write) {
	for i := range writes {
		w, c := &writes[i], h.last
		size := entryHeadBytes + len(w.Key) + len(w.Arg)
		if size > len(c.data)-int(c.used.Load()) {
			c = &chunk{data: make([]byte, max(size, min(2*len(c.data), maxChunkBytes)))}
			h.last.next.Store(c)
			h.last, h.bytes = c, h.bytes+int64(len(c.data))
		}
		entry := c.data[:c.used.Load()]
		entry = append(entry, byte(w.Kind))
		entry = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(entry, uint16(len(w.Key))), uint16(len(w.Arg)))
		c.used.Store(int64(len(append(append(entry, w.Key...), w.Arg...))))
	}
}

// trim drops the chunks that no attempt needs, and the oldest of the others that do not fit in limit bytes.
func (h *history) trim(limit int64) (inUse bool) {
	for h.first != h.last && (h.first.pins.Load() == 0 || h.bytes > limit) {
		h.bytes -= int64(len(h.first.data))
		h.first = h.first.next.Swap(dropped)
	}
	return h.first != h.last || h.last.pins.Load() > 0
}

// pin returns the end of the history.
func (h *history) pin() position {
	h.last.pins.Add(1)
	return position{h.last, h.last.used.Load()}
}

func (p *position) unpin() {
	if p.chunk != nil {
		p.chunk.pins.Add(-1)
	}
	*p = position{}
}

// next moves p past one write, and sets the kind and the keys of w. It returns false at the end
// of the history, and also if the next write has been dropped, which [position.lost] then says.
func (p *position) next(w *commit.Write) bool {
	for p.offset == p.chunk.used.Load() {
		next := p.chunk.next.Load()
		if next == nil || next == dropped {
			return false
		}
		if p.offset == p.chunk.used.Load() { // The chunk may have grown before it got its successor.
			next.pins.Add(1)
			p.unpin()
			p.chunk = next
		}
	}
	entry := p.chunk.data[p.offset:]
	keyEnd := entryHeadBytes + int(binary.LittleEndian.Uint16(entry[1:]))
	end := keyEnd + int(binary.LittleEndian.Uint16(entry[3:]))
	w.Kind, w.Key, w.Arg = journal.Kind(entry[0]), entry[entryHeadBytes:keyEnd], entry[keyEnd:end]
	p.offset += int64(end)
	return true
}

func (p *position) lost() bool { return p.chunk.next.Load() == dropped }

// mayTouch says whether a write after p may have changed some keys. It gives up, and says yes,
// after so many writes that a new snapshot is quicker.
func (p position) mayTouch(keys keyrange.Range) bool {
	const worthSearching = 256
	p.chunk.pins.Add(1)
	defer p.unpin()
	var w commit.Write
	for seen := 0; p.next(&w); seen++ {
		if seen == worthSearching || w.Touches(keys) {
			return true
		}
	}
	return p.lost()
}
