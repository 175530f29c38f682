package mover

import (
	"errors"
	"fmt"
	"sort"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// A batch of moves stays within these, but for its first value, since other writes share its commit.
	maxBatchValueBytes  = 256 << 10
	maxBatchRecordBytes = 256 << 10

	// A batch with fewer bytes than this, and fewer values than the reserve has room for, is small.
	smallBatchBytes = 64 << 10
)

// need is the room that moving s takes in the index. If it were less than what the intake asks for, a batch
// could be measured as fitting and then be refused, again and again.
func (s *survivor) need() space.Need {
	pointer := int64(len(stamp.Skip([]byte(s.entry[s.keyLen:]))))
	growth := max(0, datazone.MaxPointerBytes(int64(s.size))-pointer)
	return space.Need{Entries: 1, EntryBytes: growth, ChangeBytes: index.ChangeBytes(int64(len(s.entry))) + growth}
}

// longestBatch returns how many of the moves can go together. small says that a lack
// of room has made it a small batch, which would lose much to the padding of its last block.
func longestBatch(moves []survivor, maxRecordBytes int64, fits func(space.Need) bool) (n int, small bool) {
	var needs []space.Need
	var need space.Need
	var values, records int64
	for i := range moves {
		s := &moves[i]
		values += datazone.Footprint(int64(s.size), datazone.ClassOfMoved(int64(s.size)))
		records += int64(journal.RecordOverhead+len(s.entry)) + datazone.MaxPointerBytes(int64(s.size))
		if i > 0 && (values > maxBatchValueBytes || records > maxRecordBytes) {
			break
		}
		need = need.Plus(s.need())
		need.Blocks = datazone.BlocksFor(values)
		needs = append(needs, need)
	}
	n = sort.Search(len(needs), func(i int) bool { return !fits(needs[i]) })
	return n, n < len(needs) && n < space.MoveEntries && needs[n].Blocks*blockdev.BlockSize < smallBatchBytes
}

// leastPadded returns the count of values, at least half of them, that leaves the least of its last block
// empty. It takes more values where their padding is negligible too.
func leastPadded[V any](values []V, size func(*V) int64) (n int) {
	const negligible = 2048
	sum, least := int64(0), int64(blockdev.BlockSize)
	for i := range values {
		sum += size(&values[i])
		if padding := -sum & (blockdev.BlockSize - 1); 2*(i+1) >= len(values) && padding <= max(least, sum/negligible) {
			n, least = i+1, min(least, padding)
		}
	}
	return n
}

func pointerSize(p *datazone.Pointer) int64 { return p.Size }

func writeSize(w *commit.Write) int64 { return int64(len(w.Value)) }

// makeRoomForBatch is [longestBatch] for the room that a rank may take. If the batch would be
// small, it first gets back the room that earlier moves have taken.
func (m *Mover) makeRoomForBatch(moves []survivor, rank space.Rank) (n int, small bool, err error) {
	blocks := m.Store.Space()
	measure := func() (n int, small bool) {
		fits := func(need space.Need) bool { return blocks.Fits(need, rank) }
		return longestBatch(moves, min(maxBatchRecordBytes, m.Intake.MaxBatchBytes()/4), fits)
	}
	n, small = measure()
	if small || n == 0 {
		m.Store.FreezeViews()
		err = m.settle()
		n, small = measure()
	}
	// Moves that the index has buffered count in the reserve as new keys would, until they are saved.
	if err == nil && small && m.unsaved.Load() && blocks.Pressure().Tiered {
		err = errors.Join(m.checkpoint(), m.settle())
		n, small = measure()
	}
	return n, small, err
}

// A batch is the result of [Mover.moveBatch].
type batch struct {
	// done is how many of the values have been moved or skipped.
	done       int
	movedBytes int64
	// unreadable has the error of each value that was skipped because it cannot be read, by its place.
	unreadable map[int]error
}

// moveBatch moves some values in one commit. It checks each against its hash, and skips one that
// is damaged or that its key has left since the sweep. If more values follow, it may leave the
// last few for the next batch, so that less of its last block is padding.
//
// If underWay is set, moveBatch does not wait for its own commit, but stores the commit's ID there. It waits for the commit that
// underWay named before, once it has read the values. So one batch is read while another is written.
func (m *Mover) moveBatch(moves []survivor, more bool, underWay *uint64) (b batch, err error) {
	m.batches.RLock()
	defer m.batches.RUnlock()
	entries, size := make([]view.Entry, len(moves)), 0
	for i := range entries {
		entries[i], size = moves[i].stored(), size+int(moves[i].size)
	}
	buffer := blockdev.Alloc(size)
	defer blockdev.Free(buffer)
	values, writes, sources := buffer[:0], make([]commit.Write, 0, len(moves)), make([]int, 0, len(moves))
	howMany := func(current []datazone.Pointer) int {
		if more {
			return leastPadded(current, pointerSize)
		}
		return len(current)
	}
	b.unreadable = map[int]error{}
	b.done, err = m.Store.ReadCurrent(entries, howMany, func(i int, hash uint64, value []byte, err error) {
		if err != nil {
			b.unreadable[i] = fmt.Errorf("key %s: %w", fault.QuoteKey(entries[i].Key), err)
			return
		}
		values = append(values, value...)
		writes, sources = append(writes, commit.Move(entries[i].Key, entries[i].Pointer, values[len(values)-len(value):], hash)), append(sources, i)
	})
	if err == nil && underWay != nil {
		err = m.Intake.Wait(*underWay)
	}
	if err != nil {
		return batch{}, err
	}
	m.unsaved.Store(true)
	n, id, err := m.submit(writes, underWay == nil)
	if err == nil && underWay == nil {
		err = m.Intake.Wait(id)
	} else if err == nil {
		*underWay = id
	}
	if err != nil {
		return batch{}, err
	}
	if n < len(writes) {
		b.done = sources[n]
	}
	b.movedBytes = valueBytes(writes[:n])
	return b, nil
}

// submit admits the first of some moves, and returns how many. Writers may have taken some of
// the room since the batch was measured, so it tries fewer, down to what the reserve has room for.
func (m *Mover) submit(moves []commit.Write, waits bool) (n int, id uint64, err error) {
	id, err = m.Intake.Submit(moves, waits)
	switch full := errors.Is(err, fault.ErrFull); {
	case full && len(moves) > space.MoveEntries:
		return m.submit(moves[:leastPadded(moves[:max(len(moves)*3/4, space.MoveEntries)], writeSize)], waits)
	case full && len(moves) > 1 && valueBytes(moves) > smallBatchBytes:
		return m.submit(moves[:leastPadded(moves[:len(moves)*3/4], writeSize)], waits)
	}
	return len(moves), id, err
}

func valueBytes(moves []commit.Write) (sum int64) {
	for i := range moves {
		sum += writeSize(&moves[i])
	}
	return sum
}

// AwaitBatches returns once the moves whose values are being read have joined a commit.
func (m *Mover) AwaitBatches() {
	m.batches.Lock()
	defer m.batches.Unlock()
}
