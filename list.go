package untorn

import (
	"bytes"
	"iter"

	"github.com/untorn-kv/untorn/internal/store"
)

// An Entry is one result of [Engine.List].
type Entry struct {
	Key []byte
	// Size is the length of the key's value.
	Size int64
	// IsPrefix says that the entry stands for all keys under Key, which ends in the delimiter.
	IsPrefix bool
}

// List yields keys in byte order. It is no snapshot, and holds no lock while the
// loop's body runs, which may therefore write. It yields every key that stays
// untouched exactly once; one that changes meanwhile, at most once.
//
// Where the index is damaged it yields an error that wraps [ErrCorrupt], and goes
// on past the damage if the loop does. Any other error is the last thing yielded.
func (e *Engine) List(opts ListOptions) iter.Seq2[Entry, error] {
	return e.list(present{e.store}, opts)
}

func (e *Engine) list(src source, opts ListOptions) iter.Seq2[Entry, error] {
	listing := &store.Listing{
		Prefix: bytes.Clone(opts.Prefix), After: bytes.Clone(opts.After), Delimiter: bytes.Clone(opts.Delimiter), Reverse: opts.Reverse,
	}
	limit := opts.Limit
	return func(yield func(Entry, error) bool) {
		e.lists.Add(1)
		err := checkLimit(limit)
		if err == nil {
			err = e.yieldEntries(src, listing, limit, yield)
		}
		if err != nil {
			yield(Entry{}, pathError("list", e.path, err))
		}
	}
}

func (e *Engine) yieldEntries(src source, listing *store.Listing, left int, yield func(Entry, error) bool) error {
	keys, opts, grouped := listing.Range(), store.CursorOptions{}, len(listing.Delimiter) > 0
	if !grouped {
		opts.Limit = left
	}
	it, err := src.iterate(keys, forList, opts)
	if err != nil {
		return err
	}
	defer it.Close()
	kept := keeperFor(left)
	for ok := it.Seek(keys, listing.Reverse); ok; {
		key := it.Key()
		if key == nil {
			if !yield(Entry{}, e.damageError("list", it)) {
				return nil
			}
			ok = it.Step()
			continue
		}
		var entry Entry
		if grouped && listing.Group(key) != nil {
			entry, err = Entry{Key: kept.clone(listing.Group(key)), IsPrefix: true}, nil
			_, keys = keys.Split(store.Prefixed(entry.Key), listing.Reverse)
		} else {
			entry.Key = kept.clone(key)
			entry.Size, err = it.Size()
		}
		if left--; !yield(entry, pathError("list", e.path, err)) || left == 0 {
			return nil
		}
		if entry.IsPrefix {
			ok = it.Seek(keys, listing.Reverse)
		} else {
			ok = it.Step()
		}
	}
	return it.Err()
}
