package untorn

import "iter"

var _ Reader = (*Namespace)(nil)

// Get is [Engine.Get] in the namespace.
func (n *Namespace) Get(key []byte) ([]byte, error) { return n.from.Get(n.Key(key)) }

// GetInto is [Engine.GetInto] in the namespace, but for one small allocation for the prefixed key.
func (n *Namespace) GetInto(key, buf []byte) ([]byte, error) { return n.from.GetInto(n.Key(key), buf) }

// GetMany is [Engine.GetMany] in the namespace.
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

// Stat is [Engine.Stat] in the namespace.
func (n *Namespace) Stat(key []byte) (Entry, error) {
	entry, err := n.from.Stat(n.Key(key))
	entry.Key = n.bare(entry.Key)
	return entry, err
}

// Count is [Engine.Count] for the namespace's own keys. It does not count those of its children.
func (n *Namespace) Count(opts ScanOptions) (int64, error) { return n.from.Count(n.within(opts)) }

// List is [Engine.List] for the namespace's own keys. [Namespaces] lists its children.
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

// Scan is [Engine.Scan] for the namespace's own keys.
func (n *Namespace) Scan(opts ScanOptions) iter.Seq2[Item, error] {
	items := n.from.Scan(n.within(opts))
	return func(yield func(Item, error) bool) {
		items(func(item Item, err error) bool {
			item.Key = n.bare(item.Key)
			return yield(item, err)
		})
	}
}

// Cursor is [Engine.Cursor] for the namespace's own keys.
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
