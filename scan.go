package untorn

import (
	"fmt"
	"iter"

	"github.com/untorn-kv/untorn/internal/store"
)

// ScanOptions selects the keys of a scan, a count or a cursor. The zero value is every key.
type ScanOptions struct {
	// Prefix keeps only the keys that start with it, and Start and End those in
	// [Start, End) in byte order, whichever way the scan runs. Nil is no bound. An
	// empty End that is not nil is [ErrEmptyKey], as it is for a range delete.
	Prefix, Start, End []byte
	// Limit is the most keys to yield. Zero means no limit.
	Limit int
	// Reverse scans in descending byte order.
	Reverse bool
	// KeysOnly reads no value, and leaves each Item's Value nil.
	KeysOnly bool
}

// keys checks the options, and returns a copy of their range.
func (o *ScanOptions) keys() (store.Range, error) {
	if err := checkLimit(o.Limit); err != nil {
		return store.Nothing, err
	}
	if err := checkEnd(o.End); err != nil {
		return store.Nothing, err
	}
	return store.Prefixed(o.Prefix).Within(store.Range{Start: o.Start, End: o.End}).Clone(), nil
}

func checkLimit(limit int) error {
	if limit < 0 {
		return fmt.Errorf("the limit is %d: use 0 for no limit", limit)
	}
	return nil
}

// An Item is a key and its value. Its slices are the caller's to keep. Small items that come together share
// an allocation, so clone the few that you keep for long out of many.
type Item struct{ Key, Value []byte }

// Scan yields keys with their values in byte order, all as they were when the loop
// began. Where values are not cached it reads a few MiB ahead, in parallel, and stops doing so when the loop ends.
// The loop's body may write. A [Cursor] is quicker still, since it allocates nothing.
//
// A damaged value comes as an item with its key and an error that wraps [ErrCorrupt],
// and one that cannot be read with the device's error. Damaged index comes as such an
// error with no key. The scan goes on past these if the loop does. Any other error is
// the last thing yielded: it is [ErrExpired] if the loop stood still for two seconds
// while writers needed the space of values that it had yet to read.
func (e *Engine) Scan(opts ScanOptions) iter.Seq2[Item, error] { return e.scan(present{e.store}, opts) }

func (e *Engine) scan(src source, opts ScanOptions) iter.Seq2[Item, error] {
	keys, refusal := opts.keys()
	reverse, use := opts.Reverse, store.CursorOptions{Values: !opts.KeysOnly, Limit: opts.Limit, Keep: true}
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

func (e *Engine) yieldItems(src source, keys store.Range, reverse bool, opts store.CursorOptions, yield func(Item, error) bool) error {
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
		if item.Key = kept.clone(item.Key); opts.Values {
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
func (e *Engine) damageError(op string, it store.Iterator) error {
	return pathError(op, e.path, store.IndexError(it.Damage()))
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
