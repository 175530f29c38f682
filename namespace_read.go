package untorn

import "iter"

var _ Reader = (*Namespace)(nil)

// Get is like [Engine.Get], but reads a key of the namespace.
func (n *Namespace) Get(key []byte) ([]byte, error) { return n.from.Get(n.Key(key)) }

// GetInto is like [Engine.GetInto], but reads a key of the namespace. It makes one small
// allocation, to add the prefix to the key.
func (n *Namespace) GetInto(key, buf []byte) ([]byte, error) { return n.from.GetInto(n.Key(key), buf) }

// GetMany is like [Engine.GetMany], but reads keys of the namespace.
func (n *Namespace) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		stored := make([][]byte, len(keys))
		for i, key := range keys {
			stored[i] = n.Key(key)
		}
		done := 0
		for item, err := range n.from.GetMany(stored) {
			item.Key = keys[done]
			done++
			if !yield(item, err) {
				return
			}
		}
	}
}

// Stat is like [Engine.Stat], but looks up a key of the namespace.
func (n *Namespace) Stat(key []byte) (Entry, error) {
	entry, err := n.from.Stat(n.Key(key))
	entry.Key = n.bare(entry.Key)
	return entry, err
}

// Count is like [Engine.Count], but counts the namespace's own keys. It does not count the keys of
// child namespaces.
func (n *Namespace) Count(opts ScanOptions) (int64, error) { return n.from.Count(n.within(opts)) }

// List is like [Engine.List], but lists the namespace's own keys. Use [Namespaces] to list its
// children.
func (n *Namespace) List(opts ListOptions) iter.Seq2[Entry, error] {
	opts.Prefix, opts.After = n.prefixed(opts.Prefix), n.Key(opts.After)
	entries := n.from.List(opts)
	return func(yield func(Entry, error) bool) {
		entries(func(entry Entry, err error) bool {
			entry.Key = n.bare(entry.Key)
			return yield(entry, err)
		})
	}
}

// Scan is like [Engine.Scan], but iterates over the namespace's own keys.
func (n *Namespace) Scan(opts ScanOptions) iter.Seq2[Item, error] {
	items := n.from.Scan(n.within(opts))
	return func(yield func(Item, error) bool) {
		items(func(item Item, err error) bool {
			item.Key = n.bare(item.Key)
			return yield(item, err)
		})
	}
}

// Cursor is like [Engine.Cursor], but iterates over the namespace's own keys. Unlike a bbolt
// cursor, it does not visit child namespaces.
func (n *Namespace) Cursor(opts ScanOptions) *Cursor {
	c := n.from.Cursor(n.within(opts))
	c.prefix += n.prefix
	return c
}

// within translates options from the namespace's keys to the volume's.
func (n *Namespace) within(opts ScanOptions) ScanOptions {
	opts.Prefix, opts.Start, opts.End = n.prefixed(opts.Prefix), n.Key(opts.Start), n.end(opts.End)
	return opts
}

// bare takes the prefix off a stored key. An error may come with no key.
func (n *Namespace) bare(key []byte) []byte {
	if key == nil {
		return nil
	}
	return key[len(n.prefix):]
}
