package untorn

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// A Batch collects changes that [Engine.Apply] then makes atomically, in the order in which they
// were added. It only writes: when a change depends on a read, use [Engine.Update]. The zero value
// is an empty batch.
//
// A Batch copies the keys and values that you pass in. It is not safe for concurrent modification.
// Its methods return no errors. If a key or value is invalid, Apply returns the error and writes
// nothing.
//
// The [Batch.Size] of a batch may be at most Stats().MaxBatchBytes. That limit is about 1/32 of the
// volume's size, or of Options.MaxSize if that is set. It ranges from 1 to 63 MiB, and is higher
// for volumes over 256 GiB. Each change counts the length of its key, about 40 bytes of overhead,
// and 7 bytes for each 4 KiB of its value.
type Batch struct {
	writes []commit.Write
	arena  commit.Arena
	size   int64
	err    error
}

// Put adds a change that stores value under key.
func (b *Batch) Put(key, value []byte) {
	if b.accept(checkPut(key, value)) {
		b.add(commit.Put(key, value))
	}
}

// Delete adds a change that removes key.
func (b *Batch) Delete(key []byte) {
	if b.accept(checkKey(key)) {
		b.add(commit.Delete(key))
	}
}

// DeleteRange adds a change that removes a range of keys. The bounds are as for
// [Engine.DeleteRange].
func (b *Batch) DeleteRange(start, end []byte) {
	if b.accept(checkRange(start, end)) {
		b.add(commit.DeleteRange(start, end))
	}
}

// Len returns the number of changes in the batch.
func (b *Batch) Len() int { return len(b.writes) }

// Size returns the number of bytes that the batch needs in the journal, which is untorn's
// write-ahead log. Compare it with Stats().MaxBatchBytes to decide when to start a new batch. It
// does not count the bytes of the values, which are stored outside the journal.
func (b *Batch) Size() int64 { return b.size }

// Reset empties the batch, and keeps its memory for reuse.
func (b *Batch) Reset() {
	clear(b.writes)
	*b = Batch{writes: b.writes[:0], arena: b.arena[:0]}
}

func (b *Batch) add(w commit.Write) {
	b.writes = append(b.writes, b.arena.Keep(w))
	b.size += w.RecordBytes()
}

func (b *Batch) accept(err error) bool {
	if err != nil && b.err == nil {
		b.err = fmt.Errorf("change %d of the batch: %w", len(b.writes)+1, err)
	}
	return err == nil
}

func checkKey(key []byte) error {
	switch {
	case len(key) == 0:
		return fmt.Errorf("%w: a key has from 1 to %d bytes", ErrEmptyKey, MaxKeySize)
	case len(key) > MaxKeySize:
		return fmt.Errorf("key is %w: it has %d bytes, and the limit is %d", ErrTooLarge, len(key), MaxKeySize)
	}
	return nil
}

func checkPut(key, value []byte) error {
	if len(value) > MaxValueSize {
		return fmt.Errorf("value is %w: it has %d bytes, and the limit is %d (16 MiB); split it over several keys",
			ErrTooLarge, len(value), MaxValueSize)
	}
	return checkKey(key)
}

func checkEnd(end []byte) error {
	if end != nil && len(end) == 0 {
		return fmt.Errorf("%w: the end of a range must be a key, or nil for no bound", ErrEmptyKey)
	}
	return nil
}

func checkRange(start, end []byte) error {
	if err := checkEnd(end); err != nil {
		return err
	}
	if n := max(len(start), len(end)); n > MaxKeySize {
		return fmt.Errorf("bound of the range is %w: it has %d bytes, and the limit is %d", ErrTooLarge, n, MaxKeySize)
	}
	return nil
}
