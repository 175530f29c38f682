package frombolt

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/namespace"
)

// An entry is one key of the volume. Its slices are valid only during the visit.
type entry struct {
	// key is the key in its bucket, or nil for the record of the bucket itself.
	key              []byte
	storedKey, value []byte
}

// reportBytes is how much a pass reads between two reports of progress, and two looks at its context.
const reportBytes = 256 << 10

// A pass counts the progress of one read through the database.
type pass struct {
	*source
	meter      *progress.Meter
	unreported int
}

func (p *pass) advance(ctx context.Context, n int) error {
	p.unreported += n
	if p.unreported < reportBytes {
		return nil
	}
	p.meter.Add(int64(p.unreported))
	p.unreported = 0
	return ctx.Err()
}

type walker struct {
	pass
	visit func(entry) error
	// names leads to the present bucket. It is for messages.
	names     [][]byte
	storedKey []byte
}

// walk visits every entry, in the byte order of the stored keys. It fails at an entry that is past untorn's limits.
func (s *source) walk(ctx context.Context, meter *progress.Meter, visit func(entry) error) error {
	w := walker{pass: pass{source: s, meter: meter}, visit: visit}
	return s.guard(func() error { return w.children(ctx, s.tx.Cursor().Bucket(), namespace.Top, -1) })
}

// bucket visits a bucket's record, then its keys, then its children. bbolt has keys and children mixed.
func (w *walker) bucket(ctx context.Context, b *bolt.Bucket, path namespace.Path) error {
	if err := w.emit(ctx, entry{storedKey: []byte(path), value: namespace.Record(b.Sequence())}); err != nil {
		return err
	}
	prefix, children, c := path.KeyPrefix(), 0, b.Cursor()
	for key, value := c.First(); key != nil; key, value = c.Next() {
		w.touch(key)
		if value == nil {
			children++
			continue
		}
		w.touch(value)
		w.storedKey = append(append(w.storedKey[:0], prefix...), key...)
		if err := w.emit(ctx, entry{key, w.storedKey, value}); err != nil {
			return err
		}
	}
	return w.children(ctx, b, path, children)
}

// children visits the buckets in b. It stops after count of them, unless count is negative.
func (w *walker) children(ctx context.Context, b *bolt.Bucket, path namespace.Path, count int) error {
	if count == 0 {
		return nil
	}
	c := b.Cursor()
	for name, value := c.First(); name != nil && count != 0; name, value = c.Next() {
		w.touch(name)
		if value != nil {
			continue
		}
		count--
		child := b.Bucket(name)
		if child == nil {
			return w.damaged("bbolt lists the bucket %s, but cannot find it", fault.QuoteKey(name))
		}
		w.names = append(w.names, bytes.Clone(name))
		if err := w.bucket(ctx, child, path.Child(string(name))); err != nil {
			return err
		}
		w.names = w.names[:len(w.names)-1]
	}
	return nil
}

func (w *walker) emit(ctx context.Context, e entry) error {
	switch {
	case len(e.storedKey) > untorn.MaxKeySize && e.key == nil:
		return w.tooLarge("its name, with those of its parents, takes %d bytes, and the limit is %d; rename it",
			len(e.storedKey), untorn.MaxKeySize)
	case len(e.storedKey) > untorn.MaxKeySize:
		return w.tooLarge("key %s takes %d bytes with the bucket's name, and the limit is %d; shorten or delete such keys",
			fault.QuoteKey(e.key), len(e.storedKey), untorn.MaxKeySize)
	case len(e.value) > untorn.MaxValueSize:
		return w.tooLarge("the value of key %s has %d bytes, and the limit is %d (16 MiB); split or delete such values",
			fault.QuoteKey(e.key), len(e.value), untorn.MaxValueSize)
	}
	if err := w.visit(e); err != nil {
		return err
	}
	return w.advance(ctx, len(e.storedKey)+len(e.value))
}

func (w *walker) tooLarge(format string, args ...any) error {
	var names []string
	for _, name := range w.names {
		names = append(names, fault.QuoteKey(name))
	}
	return fmt.Errorf("%s: %w for untorn: in bucket %s, %s in a copy of the database, and import that",
		w.file, untorn.ErrTooLarge, strings.Join(names, "/"), fmt.Sprintf(format, args...))
}
