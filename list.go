package untorn

import (
	"bytes"
	"iter"
	"time"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// An Entry describes a key without its value. [Engine.List] and [Engine.Stat] return entries.
type Entry struct {
	Key []byte
	// Size is the length of the key's value in bytes.
	Size int64
	// Expires is when the key expires, or the zero time if it never does. See [Engine.PutUntil].
	Expires time.Time
	// IsPrefix is true if the entry stands for a group of keys, like a directory. Key is then their
	// common prefix, which ends with ListOptions.Delimiter.
	IsPrefix bool
}

// List iterates over keys and the sizes of their values, in byte order, without reading the values.
// It holds no lock while the loop's body runs, so the body may write.
//
// List is not a point-in-time view: use [Snapshot.List] for that. A key that does not change during
// the loop appears exactly once. A key that is written or deleted during the loop appears at most
// once.
//
// A damaged part of the index yields an error that wraps [ErrCorrupt], and the loop may continue
// past the damage. Any other error ends the listing.
func (e *Engine) List(opts ListOptions) iter.Seq2[Entry, error] {
	return e.list(present{e.store}, opts)
}

func (e *Engine) list(src source, opts ListOptions) iter.Seq2[Entry, error] {
	listing := &keyrange.Listing{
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

func (e *Engine) yieldEntries(src source, listing *keyrange.Listing, left int, yield func(Entry, error) bool) error {
	keys, opts := listing.Range(), view.CursorOptions{}
	if len(listing.Delimiter) == 0 {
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
		if group := listing.Group(key); group != nil {
			entry, err = Entry{Key: kept.clone(group), IsPrefix: true}, nil
			_, keys = keys.Split(keyrange.Prefixed(entry.Key), listing.Reverse)
		} else {
			entry.Key, entry.Expires = kept.clone(key), expiryTime(it.Expires())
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
