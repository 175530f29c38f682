package untorn

import (
	"bytes"
	"iter"

	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// A Reader reads keys and values. [Engine], [Snapshot], [Tx] and [Namespace] all implement it, so a
// function that only reads can take a Reader and work with any of them. The methods are documented
// on Engine.
type Reader interface {
	Get(key []byte) ([]byte, error)
	GetInto(key, buf []byte) ([]byte, error)
	GetMany(keys [][]byte) iter.Seq2[Item, error]
	Stat(key []byte) (Entry, error)
	Count(opts ScanOptions) (int64, error)
	List(opts ListOptions) iter.Seq2[Entry, error]
	Scan(opts ScanOptions) iter.Seq2[Item, error]
	Cursor(opts ScanOptions) *Cursor
}

var _, _, _ Reader = (*Engine)(nil), (*Snapshot)(nil), (*Tx)(nil)

func (e *Engine) get(src source, key, buf []byte) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, pathError("get", e.path, err)
	}
	start := meter.Now()
	value, err := src.Get(key, buf)
	e.getLatency.Since(start)
	return value, e.keyError("get", key, err)
}

func (e *Engine) stat(src source, key []byte) (Entry, error) {
	if err := checkKey(key); err != nil {
		return Entry{}, pathError("stat", e.path, err)
	}
	info, err := src.Stat(key)
	if err != nil {
		return Entry{}, e.keyError("stat", key, err)
	}
	return Entry{Key: bytes.Clone(key), Size: info.Size, Expires: expiryTime(info.Expires)}, nil
}

// GetMany looks up several keys in one snapshot, which is taken when the loop starts. It yields one
// item for each key, in the order given. Values that are not cached are read in parallel, which is
// much faster than calling Get for each key.
//
// Each item comes with the error that [Engine.Get] would return for its key, such as [ErrNotFound],
// and the loop may continue after an error. An item's Key is the slice that you passed in, not a
// copy. Do not modify the keys until the loop has ended.
func (e *Engine) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return e.getMany(present{e.store}, keys)
}

func (e *Engine) getMany(src source, keys [][]byte) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		valid := make([][]byte, len(keys))
		for i, key := range keys {
			if checkKey(key) == nil {
				valid[i] = key
			}
		}
		done := 0
		defer func() { e.manyGets.Add(uint64(done)) }()
		next := func(found view.Found, err error) bool {
			key := keys[done]
			if err = e.keyError("get", key, err); valid[done] == nil {
				err = pathError("get", e.path, checkKey(key))
			}
			done++
			return yield(Item{Key: key, Value: found.Value, Expires: expiryTime(found.Expires)}, err)
		}
		err := src.getMany(valid, next)
		for more := err != nil; more && done < len(keys); {
			more = next(view.Found{}, err)
		}
	}
}

// Count returns the number of keys that [Engine.Scan] would yield with the same options. It is much
// faster than a scan, because it reads no values and, unless opts.Limit is set, counts whole leaves
// of the index at once. If part of the index in the range is damaged, the error wraps [ErrCorrupt].
func (e *Engine) Count(opts ScanOptions) (int64, error) { return e.count(present{e.store}, opts) }

func (e *Engine) count(src source, opts ScanOptions) (n int64, err error) {
	keys, err := opts.keys()
	if err != nil {
		return 0, pathError("count", e.path, err)
	}
	it, err := src.iterate(keys, forCount, view.CursorOptions{Limit: opts.Limit})
	if err != nil {
		return 0, pathError("count", e.path, err)
	}
	defer it.Close()
	if opts.Limit > 0 {
		n, err = view.CountBySteps(it, keys, opts.Reverse, opts.Limit)
	} else {
		n, err = it.Count(keys)
	}
	return n, pathError("count", e.path, err)
}
