package untorn

import (
	"fmt"
	"iter"
	"time"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// ScanOptions selects the keys for [Engine.Scan], [Engine.Count] and [Engine.Cursor]. The zero
// value selects every key.
type ScanOptions struct {
	// Prefix selects the keys that start with it. Start and End select the range [Start, End) in
	// byte order, and keep that meaning in a reverse scan. If several are set, a key must satisfy
	// all of them. Nil means no bound. An End that is empty but not nil is refused with
	// [ErrEmptyKey], as it is by [Engine.DeleteRange].
	Prefix, Start, End []byte
	// Limit is the maximum number of keys to return. Zero means no limit.
	Limit int
	// Reverse scans in descending byte order.
	Reverse bool
	// KeysOnly skips reading the values, and leaves each Item's Value nil.
	KeysOnly bool
}

// keys checks the options, and returns a copy of their range.
func (o *ScanOptions) keys() (keyrange.Range, error) {
	if err := checkLimit(o.Limit); err != nil {
		return keyrange.Nothing, err
	}
	if err := checkEnd(o.End); err != nil {
		return keyrange.Nothing, err
	}
	return keyrange.Prefixed(o.Prefix).Within(keyrange.Range{Start: o.Start, End: o.End}).Clone(), nil
}

func checkLimit(limit int) error {
	if limit < 0 {
		return fmt.Errorf("the limit is %d: use 0 for no limit", limit)
	}
	return nil
}

// An Item is a key and its value. The caller owns both slices and may keep them. Small items from
// the same loop share an allocation, so if you keep a few items out of many for a long time, clone
// them to let the rest be garbage collected.
type Item struct {
	Key, Value []byte
	// Expires is when the key expires, or the zero time if it never does. See [Engine.PutUntil].
	Expires time.Time
}

// Scan iterates over keys and their values in byte order. It reads from a snapshot that is taken
// when the loop starts, so the loop's body may write, and the scan does not see those writes.
// Values that are not cached are read in parallel, a few MiB ahead, until the loop ends. A [Cursor]
// is faster, because it does not allocate.
//
// The loop may continue after these errors, which affect only part of the range:
//
//   - A damaged value yields its key and an error that wraps [ErrCorrupt].
//   - A value that cannot be read yields its key and the device's error.
//   - A damaged part of the index yields a nil key and an error that wraps [ErrCorrupt].
//
// Any other error ends the scan. The error is [ErrExpired] if the loop made no progress for two
// seconds while writers needed the disk space of old values that the scan had not yet read.
func (e *Engine) Scan(opts ScanOptions) iter.Seq2[Item, error] { return e.scan(present{e.store}, opts) }

func (e *Engine) scan(src source, opts ScanOptions) iter.Seq2[Item, error] {
	keys, refusal := opts.keys()
	reverse, use := opts.Reverse, view.CursorOptions{Values: !opts.KeysOnly, Limit: opts.Limit, Keep: true}
	return func(yield func(Item, error) bool) {
		e.scans.Add(1)
		err := refusal
		if err == nil {
			err = e.yieldItems(src, keys, reverse, use, yield)
		}
		if err != nil {
			yield(Item{}, pathError("scan", e.path, err))
		}
	}
}

func (e *Engine) yieldItems(src source, keys keyrange.Range, reverse bool, opts view.CursorOptions, yield func(Item, error) bool) error {
	it, err := src.iterate(keys, forScan, opts)
	if err != nil {
		return err
	}
	defer it.Close()
	kept, left := keeperFor(opts.Limit), opts.Limit
	for ok := it.Seek(keys, reverse); ok; ok = it.Step() {
		item := Item{Key: it.Key()}
		if item.Key == nil {
			if !yield(item, e.damageError("scan", it)) {
				return nil
			}
			continue
		}
		item.Key, item.Expires = kept.clone(item.Key), expiryTime(it.Expires())
		if opts.Values {
			item.Value, err = it.Value()
		}
		if err != nil && it.Err() != nil {
			break
		}
		if left--; !yield(item, e.keyError("scan", item.Key, err)) || left == 0 {
			return nil
		}
	}
	return it.Err()
}

// damageError describes the damaged index that an iterator is at.
func (e *Engine) damageError(op string, it view.Iterator) error {
	return pathError(op, e.path, state.IndexError(it.Damage()))
}

// A keeper copies keys for a caller that may keep them, with one allocation for many.
type keeper struct {
	free []byte
	// keys is how many the next allocation is for.
	keys int
}

func keeperFor(limit int) keeper {
	const usual, most = 8, 64
	if limit == 0 {
		return keeper{keys: usual}
	}
	return keeper{keys: min(limit, most)}
}

func (k *keeper) clone(key []byte) []byte {
	if len(key) > len(k.free) {
		k.refill(len(key))
	}
	clone := k.free[:len(key):len(key)]
	k.free = k.free[copy(clone, key):]
	return clone
}

func (k *keeper) refill(keyBytes int) {
	const maxKeys, maxBytes = 512, 8 << 10
	k.free, k.keys = make([]byte, min(k.keys*keyBytes, maxBytes)), min(4*k.keys, maxKeys)
}
