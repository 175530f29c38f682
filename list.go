package untorn

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/untorn-kv/untorn/index"
)

// An Entry is one result of [Engine.List].
type Entry struct {
	Key []byte
	// Size is the length of the key's value.
	Size int64
	// IsPrefix says that the entry stands for all keys under Key, which ends in the delimiter.
	IsPrefix bool
}

var pagePool = sync.Pool{New: func() any { return new(index.Page) }}

// errStop ends a scan that has nothing wrong with it.
var errStop = errors.New("stop")

// List yields keys in byte order. It is no snapshot, and holds no lock while the
// loop's body runs, which may therefore write. It yields every key that stays
// untouched exactly once; one that changes meanwhile, at most once.
//
// Where the index is damaged it yields an error that wraps [ErrCorrupt], and goes
// on past the damage if the loop does. Any other error is the last thing yielded.
func (e *Engine) List(opts ListOptions) iter.Seq2[Entry, error] {
	q := index.Query{
		Prefix: bytes.Clone(opts.Prefix), Delimiter: bytes.Clone(opts.Delimiter),
		Reverse: opts.Reverse, Limit: opts.Limit,
	}
	if len(opts.After) > 0 {
		q.From, q.Exclusive = bytes.Clone(opts.After), true
	}
	return func(yield func(Entry, error) bool) {
		e.counters.lists.Add(1)
		err := e.scan(e.tree, q, func(items []index.Item, damage *index.DamageError) error {
			if !e.yieldItems(items, yield) || damage != nil && !yield(Entry{}, pathError("list", e.path, indexError(damage))) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(Entry{}, pathError("list", e.path, err))
		}
	}
}

func (e *Engine) yieldItems(items []index.Item, yield func(Entry, error) bool) bool {
	size := 0
	for i := range items {
		size += len(items[i].Key)
	}
	keys := make([]byte, 0, size)
	for i := range items {
		item := &items[i]
		start := len(keys)
		keys = append(keys, item.Key...)
		entry := Entry{Key: keys[start:len(keys):len(keys)], IsPrefix: item.IsPrefix}
		var err error
		if !item.IsPrefix {
			p, parseErr := e.reader.Zone.Parse(item.Loc)
			entry.Size, err = p.Size, pathError("list", e.path, parseErr)
		}
		if !yield(entry, err) {
			return false
		}
	}
	return true
}

// A scanner is the live index or a snapshot of it.
type scanner interface {
	Scan(q index.Query, p *index.Page) (more bool, err error)
}

// scan hands visit the results of q, a page at a time with any damage that follows
// it, up to q.Limit if that is set. Nothing is pinned while visit runs.
func (e *Engine) scan(src scanner, q index.Query, visit func([]index.Item, *index.DamageError) error) error {
	const firstPage, largestPage = 128, 1024
	if q.Limit < 0 {
		return fmt.Errorf("the limit is %d: use 0 for no limit", q.Limit)
	}
	page := pagePool.Get().(*index.Page)
	defer pagePool.Put(page)
	left, limited := q.Limit, q.Limit > 0
	for size := firstPage; ; size = min(2*size, largestPage) {
		if q.Limit = size; limited {
			q.Limit = min(size, left)
		}
		more, err := e.scanPage(src, q, page)
		var damage *index.DamageError
		if err != nil && !errors.As(err, &damage) {
			return indexError(err)
		}
		if err := visit(page.Items, damage); err != nil {
			return err
		}
		if left -= len(page.Items); limited && left == 0 {
			return nil
		}
		switch {
		case damage != nil && q.Reverse:
			q.From, q.Exclusive, more = damage.Start, true, len(damage.Start) > 0
		case damage != nil:
			q.From, q.Exclusive, more = damage.End, false, damage.End != nil
		case more:
			q.From, q.Exclusive = bytes.Clone(page.Items[len(page.Items)-1].Key), true
		}
		if !more {
			return nil
		}
	}
}

func (e *Engine) scanPage(src scanner, q index.Query, page *index.Page) (more bool, err error) {
	pin, err := e.reads.enter()
	if err != nil {
		return false, err
	}
	defer e.reads.leave(pin)
	if more, err = src.Scan(q, page); e.torn.Load() {
		return false, *e.failure.Load()
	}
	return more, err
}
