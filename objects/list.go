package objects

import (
	"errors"
	"fmt"
	"iter"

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
		yielded := 0
		for l := range s.lookAhead(opts) {
			<-l.done
			if errors.Is(l.err, ErrNotFound) {
				continue // It has been deleted since its name was listed.
			}
			yielded++
			if !yield(l.info, l.err) || yielded == opts.Limit || errors.Is(l.err, untorn.ErrClosed) {
				return
			}
		}
	}
}

// A lookup is one entry of a listing. Its other fields are set when done is closed.
type lookup struct {
	done chan struct{}
	info Info
	err  error
}

// lookAhead yields a lookup for each entry, having started the next few.
func (s *Store) lookAhead(opts ListOptions) iter.Seq[*lookup] {
	depth := window
	if opts.Limit > 0 {
		depth = min(depth, opts.Limit)
	}
	return func(yield func(*lookup) bool) {
		var queue []*lookup
		for entry, err := range s.names(opts) {
			queue = append(queue, s.lookUp(entry, err))
			if len(queue) < depth {
				continue
			}
			if !yield(queue[0]) {
				return
			}
			queue = queue[1:]
		}
		for _, l := range queue {
			if !yield(l) {
				return
			}
		}
	}
}

func (s *Store) lookUp(entry Info, err error) *lookup {
	l := &lookup{done: make(chan struct{}), info: entry, err: err}
	if err != nil || entry.IsPrefix {
		close(l.done)
		return l
	}
	go func() {
		defer close(l.done)
		l.info, l.err = s.Stat(entry.Name)
		l.info.Name = entry.Name
	}()
	return l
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
