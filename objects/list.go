package objects

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/untorn-kv/untorn"
)

// ListOptions selects what [Store.List] yields. The zero value selects every object.
type ListOptions struct {
	// Prefix selects only the names that begin with it.
	Prefix string
	// After starts the listing just after this name. To get the next page, pass the Name of the last entry.
	After string
	// Delimiter groups names as folders group files. All names that have the same text between
	// Prefix and the next Delimiter become one entry, whose IsPrefix is true.
	Delimiter string
	// Limit is the greatest number of entries to yield. Zero means no limit.
	Limit int
}

// List yields objects in the byte order of their names. It reads their descriptions, several at
// a time, and not their contents.
//
// A listing is not a point-in-time view, and the loop's body may write to the store. An object
// that does not change during the listing is yielded exactly once, and any other at most once.
//
// If an object cannot be read, List yields its name with an error. The loop may continue past
// such an error, and past an error for a damaged part of the index.
func (s *Store) List(opts ListOptions) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		if opts.Limit < 0 {
			yield(Info{}, fmt.Errorf("list objects: Limit is %d, and must not be negative", opts.Limit))
			return
		}
		left := cmp.Or(opts.Limit, math.MaxInt)
		var page []lookup
		// flush yields the page, and says whether the listing goes on.
		flush := func() bool {
			s.describe(page)
			for _, l := range page {
				if errors.Is(l.err, ErrNotFound) {
					continue // It has been deleted since its name was listed.
				}
				left--
				if !yield(l.info, l.err) || left == 0 || errors.Is(l.err, untorn.ErrClosed) {
					return false
				}
			}
			page = page[:0]
			return true
		}
		for info, err := range s.names(opts) {
			page = append(page, lookup{info: info, err: err, done: err != nil || info.IsPrefix})
			if len(page) == min(left, listPageSize) && !flush() {
				return
			}
		}
		flush()
	}
}

// listPageSize is how many descriptions a listing reads together.
const listPageSize = 128

// A lookup is one entry of a listing. Until it is done, it has only a name.
type lookup struct {
	info Info
	err  error
	done bool
}

// describe completes each lookup from its summary, or else from its head.
func (s *Store) describe(page []lookup) {
	s.readEach(page, kindSummary, func(l *lookup, value []byte, err error) {
		if err != nil {
			return
		}
		if info, err := decodeSummary(l.info.Name, value); err == nil {
			l.info, l.done = info, true
		}
	})
	s.readEach(page, kindHead, func(l *lookup, value []byte, err error) {
		h := head{info: l.info}
		if err == nil {
			h, err = decodeHead(l.info.Name, value)
		}
		h.info.Name = l.info.Name
		*l = lookup{info: h.info, err: opError("stat object", l.info.Name, orNotFound(err)), done: true}
	})
}

// readEach reads the key of one kind for each lookup that is not done.
func (s *Store) readEach(page []lookup, kind byte, use func(l *lookup, value []byte, err error)) {
	var keys [][]byte
	var open []*lookup
	for i := range page {
		if !page[i].done {
			keys, open = append(keys, s.keys.key(kind, page[i].info.Name)), append(open, &page[i])
		}
	}
	if len(keys) == 0 {
		return
	}
	for item, err := range s.engine.GetMany(keys) {
		use(open[0], item.Value, err)
		open = open[1:]
	}
}

// names is List without a limit, that sets only Name and IsPrefix, and reads no head.
func (s *Store) names(opts ListOptions) iter.Seq2[Info, error] {
	keys := untorn.ListOptions{Prefix: s.keys.key(kindHead, opts.Prefix), Delimiter: []byte(opts.Delimiter)}
	if opts.After != "" {
		keys.After = s.keys.key(kindHead, opts.After)
	}
	return func(yield func(Info, error) bool) {
		for entry, err := range s.engine.List(keys) {
			var info Info
			if err == nil {
				info = Info{Name: s.keys.suffix(entry.Key), IsPrefix: entry.IsPrefix}
			}
			if !yield(info, opError("list objects under", opts.Prefix, err)) {
				return
			}
		}
	}
}
