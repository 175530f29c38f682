package space

import (
	"math"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
)

// SetAsideForLog adds blocks for the log of deletes to the plot of the checkpoint that is beginning. It
// tells fit how many blocks the log may take in all, and how many of them may be new. fit returns how
// many new ones the log needs within those bounds. It must not call the manager.
//
// Nothing is reserved for the log. It may take what ordinary puts could have, once all that is dead has
// been reclaimed, and the room for reshaping. It may borrow the new blocks from the reserve for writes
// that replace others, but never from the mover's or the checkpoint's.
func (m *Manager) SetAsideForLog(plot *datazone.Plot, fit func(maxKept, maxWritten int64) (written int64)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.room()
	r.growsTiered = false
	maxWritten := max(0, min(-r.shortfall(Need{}, Replacing)/2, m.blocks.Free()-m.promised.Blocks))
	if written := fit(m.maxLogBlocks(), maxWritten); written > 0 {
		m.setAside, m.optional = m.setAside+written, m.optional+written
		plot.Add(m.blocks.SetAside(written))
	}
}

// maxLogBlocks is how much the log of deletes may take in all. It needs mu.
func (m *Manager) maxLogBlocks() int64 {
	if m.canGrow {
		return math.MaxInt64
	}
	r := m.room()
	r.index, r.setAside, r.optional, r.keepsForReshaping = r.index.Flattened(), 0, 0, false
	return max(0, r.log+m.reclaimable()-r.shortfall(Need{}, Ordinary))
}

// reclaimable is the blocks that are dead, or have been freed and are not yet free. It needs mu.
func (m *Manager) reclaimable() int64 {
	return m.books.Usage.DeadBytes/blockdev.BlockSize + m.blocks.Waiting() + m.blocks.Held()
}

// logIsInTheWay says that the first write in line needs the blocks which the next checkpoint will take from the log
// of deletes. A checkpoint with little room may drop far more of the log, so moving values comes first. It needs mu.
func (m *Manager) logIsInTheWay(r *room) bool {
	if len(m.line) == 0 || m.line[0].rank != Replacing {
		return false
	}
	excess, short := r.log-m.maxLogBlocks(), r.shortfall(r.waiting, Replacing)-m.reclaimable()
	return excess > 0 && short <= excess && short > -strandedBlocks
}
