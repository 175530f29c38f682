package untorn

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/commit"
)

// A Batch collects changes for [Engine.Apply], which makes them in order and all
// at once. The zero value is empty. A Batch copies what it is given, and is not
// safe for concurrent change. A bad key or value makes Apply fail, with nothing done.
//
// Its [Batch.Size] may be at most Stats().MaxBatchBytes. That is about a 32nd of the
// volume's size or of Options.MaxSize, from 1 to 63 MiB, and more past 256 GiB. A change
// counts its key's bytes, about 40 more, and 7 for each 4 KiB of value.
type Batch struct {
	writes []commit.Write
	arena  commit.Arena
	size   int64
	err    error
}

// Put stores value under key.
func (b *Batch) Put(key, value []byte) {
	if b.accept(checkPut(key, value)) {
		b.add(commit.Put(key, value))
	}
}

// Delete removes key.
func (b *Batch) Delete(key []byte) {
	if b.accept(checkKey(key)) {
		b.add(commit.Delete(key))
	}
}

// DeleteRange removes a range of keys, as [Engine.DeleteRange] does.
func (b *Batch) DeleteRange(start, end []byte) {
	if b.accept(checkRange(start, end)) {
		b.add(commit.DeleteRange(start, end))
	}
}

// Len counts the changes.
func (b *Batch) Len() int { return len(b.writes) }

// Size returns the bytes that the batch takes in the journal, which is the figure that
// Stats().MaxBatchBytes limits. It does not include the values, which are stored elsewhere.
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
