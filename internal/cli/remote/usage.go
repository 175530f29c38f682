package remote

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/untorn-kv/untorn"
)

// UsageOptions selects what [Volume.Usage] adds up.
type UsageOptions struct {
	// Prefix keeps only the keys that start with it.
	Prefix []byte
	// Each of a key's first Depth delimiters after Prefix ends a prefix that it counts under.
	Delimiter []byte
	Depth     int
}

// A Usage adds up the keys that start with Prefix.
type Usage struct {
	Prefix                     []byte
	Keys, KeyBytes, ValueBytes int64
	// IsTotal marks the last, whose Prefix is that of the options.
	IsTotal bool
}

// Usage implements [Volume]. It reads only the index, and its memory follows only the depth.
func (l Local) Usage(ctx context.Context, opts UsageOptions) iter.Seq2[Usage, error] {
	return func(yield func(Usage, error) bool) {
		// The keys under a prefix come together, so only those of the last key are open.
		open := []Usage{{Prefix: opts.Prefix, IsTotal: true}}
		for entry, err := range until(ctx, l.listOneMoment(opts.Prefix)) {
			if err != nil {
				if !yield(Usage{}, err) || !errors.Is(err, untorn.ErrCorrupt) {
					return
				}
				continue
			}
			for ; !bytes.HasPrefix(entry.Key, open[len(open)-1].Prefix); open = open[:len(open)-1] {
				if !yield(open[len(open)-1], nil) {
					return
				}
			}
			open = opts.count(open, entry)
		}
		for len(open) > 0 && yield(open[len(open)-1], nil) {
			open = open[:len(open)-1]
		}
	}
}

// count opens the prefixes of an entry that lie below those in open, and adds it to all.
func (o UsageOptions) count(open []Usage, entry untorn.Entry) []Usage {
	for len(open) <= o.Depth && len(o.Delimiter) > 0 {
		from := len(open[len(open)-1].Prefix)
		at := bytes.Index(entry.Key[from:], o.Delimiter)
		if at < 0 {
			break
		}
		open = append(open, Usage{Prefix: bytes.Clone(entry.Key[:from+at+len(o.Delimiter)])})
	}
	for i := range open {
		open[i].Keys++
		open[i].KeyBytes += int64(len(entry.Key))
		open[i].ValueBytes += entry.Size
	}
	return open
}

// listOneMoment lists a snapshot. On a full volume the writers may take that away, which is
// just when someone asks what fills it. The rest is then listed as it comes.
func (l Local) listOneMoment(prefix []byte) iter.Seq2[untorn.Entry, error] {
	return func(yield func(untorn.Entry, error) bool) {
		snapshot, err := l.Engine.Snapshot()
		if err != nil {
			yield(untorn.Entry{}, err)
			return
		}
		defer func() { _ = snapshot.Close() }()
		rest := untorn.ListOptions{Prefix: prefix}
		for entry, err := range snapshot.List(rest) {
			if errors.Is(err, untorn.ErrExpired) {
				l.Engine.List(rest)(yield)
				return
			}
			if !yield(entry, err) {
				return
			}
			if len(entry.Key) > 0 {
				rest.After = append(rest.After[:0], entry.Key...)
			}
		}
	}
}
