package untorn

import (
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/journal"
)

// A cost bounds what some writes will take, however scattered their blocks turn out to be.
type cost struct {
	valueBytes  int64
	recordBytes int64
	// entries and entryBytes are what they may add to the index.
	entries, entryBytes int64
}

func costOf(writes []write) (c cost) {
	for i := range writes {
		w := &writes[i]
		c.recordBytes += int64(journal.RecordOverhead + len(w.key) + len(w.arg))
		if w.kind.HasValue() {
			size := int64(len(w.value))
			pointerBytes := datazone.MaxPointerBytes(size)
			c.valueBytes += datazone.Footprint(size, w.class)
			c.recordBytes += pointerBytes
			c.entries++
			c.entryBytes += int64(len(w.key)) + pointerBytes
		}
	}
	return c
}

func (c *cost) add(other *cost, sign int64) {
	c.valueBytes += sign * other.valueBytes
	c.recordBytes += sign * other.recordBytes
	c.entries += sign * other.entries
	c.entryBytes += sign * other.entryBytes
}

// submit copies writes into the open commit, to take effect together. A caller
// that waits anyway sends the commit itself if it is ready, and so a lone writer
// never changes goroutine.
func (e *Engine) submit(op string, writes []write, waits bool) Pending {
	need := costOf(writes)
	if limit := journal.Capacity(e.ring.Blocks); need.recordBytes > limit {
		return e.refuse(op, fmt.Errorf("batch is %w: its journal records may take %d bytes, and the limit is %d; "+
			"split it, or format the volume with a larger journal", ErrTooLarge, need.recordBytes, limit))
	}
	if err := e.prefetch(writes); err != nil {
		return e.refuse(op, err)
	}
	e.mu.Lock()
	err := e.admit(&need, len(writes) > 0 && writes[0].kind == journal.Move)
	if err != nil || len(writes) == 0 {
		e.mu.Unlock()
		return e.refuse(op, err)
	}
	pending := Pending{engine: e, commit: e.open.id}
	e.open.add(writes, &need)
	e.open.async = e.open.async || !waits
	e.unapplied.add(&need, +1)
	if waits && e.ready() {
		e.send()
	}
	e.nudge()
	e.mu.Unlock()
	return pending
}

// prefetch loads the index that writes will change. Left to the commit, each load
// would hold up all writers, and a failed one would stop the engine.
func (e *Engine) prefetch(writes []write) error {
	pin, err := e.reads.enter()
	if err != nil {
		return err
	}
	defer e.reads.leave(pin)
	for i := 0; i < len(writes) && err == nil; i++ {
		err = prefetchRecord(e.tree, writes[i].kind, writes[i].key, writes[i].arg)
	}
	return err
}

// admit returns, with mu held as it was, once the open commit and the volume both have room.
func (e *Engine) admit(need *cost, move bool) error {
	if err := e.awaitOpenCommit(need); err != nil || need.entries == 0 {
		return err
	}
	if move {
		if e.shortfall(need) > moveReserveBlocks {
			return ErrFull
		}
		return nil
	}
	if e.starving == 0 && e.shortfall(need) <= 0 {
		return nil
	}
	// One put at a time makes room, and later ones queue behind it: if they took
	// what it frees, it could neither finish nor tell that the volume is full.
	e.starving++
	e.mu.Unlock()
	e.spaceGate.Lock()
	e.mu.Lock()
	defer func() {
		e.starving--
		e.spaceGate.Unlock()
	}()
	for {
		if err := e.awaitOpenCommit(need); err != nil || e.shortfall(need) <= 0 {
			return err
		}
		if err := e.makeRoom(need); err != nil {
			return err
		}
	}
}

// awaitOpenCommit is what bounds memory on a slow device. Writers wait in line,
// so that a closed commit wakes one of them and a large one is not passed for ever.
func (e *Engine) awaitOpenCommit(need *cost) error {
	if err := e.writable(); err != nil || e.queued == 0 && e.hasRoom(need) {
		return err
	}
	e.queued++
	e.mu.Unlock()
	e.commitGate.Lock()
	e.mu.Lock()
	for e.writable() == nil && !e.hasRoom(need) {
		e.open.urgent = true
		e.nudge()
		e.changed.Wait()
	}
	e.queued--
	e.nudge()
	e.commitGate.Unlock()
	return e.writable()
}

// hasRoom lets an empty commit take anything, and keeps the others to a size at
// which the device is busy and the journal holds several.
func (e *Engine) hasRoom(need *cost) bool {
	c := &e.open.cost
	return c.recordBytes == 0 || c.valueBytes+need.valueBytes <= maxCommitValueBytes &&
		c.recordBytes+need.recordBytes <= journal.Capacity(min(e.ring.Blocks/8, maxCommitJournalBlocks))
}

// writable says why not. It needs mu.
func (e *Engine) writable() error {
	switch failure := e.failure.Load(); {
	case e.closing:
		return ErrClosed
	case e.opts.ReadOnly:
		return ErrReadOnly
	case failure != nil:
		return *failure
	}
	return nil
}
