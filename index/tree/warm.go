package tree

import (
	"cmp"

	"github.com/untorn-kv/untorn/index/core"
)

// In a large tree, a search is four waits for main memory: node, leaf, marks,
// entries. The functions here only read ahead, so that the waits overlap.

// The units of reading ahead.
const (
	CacheLineBytes = 64
	Lanes          = 32 // keys that Warm takes in step
)

// warm reads each cache line of b, so that the misses overlap with each other
// and with the work that follows. A search would take them one at a time.
//
//go:noinline
func warm(b []byte) (x byte) {
	for i := 0; i < len(b); i += CacheLineBytes {
		x += b[i]
	}
	if len(b) > 0 {
		x += b[len(b)-1]
	}
	return x
}

// warm reads each of the leaf's cache lines, as the function of that name does.
//
//go:noinline
func (l *Leaf) warm() bool { return l.lossy != (l.born == uint64(len(l.Lo))) }

//go:noinline
func (k *link) warm() byte { return k.edge }

// warmTables reads what a search looks at first, and where a change would go.
func (l *Leaf) warmTables() {
	warm(l.base.b[l.base.prefix:][:int(l.base.marks)*markBytes])
	warm(l.delta.table())
	warm(l.delta.b[l.delta.used:][:min(CacheLineBytes/2, len(l.delta.b)-int(l.delta.used))])
}

// Warm is an optional hint, from the writer, that it is about to put or delete
// these keys. It takes each step of the search for many keys at once, which
// costs much less than waiting for memory one key at a time. Give it up to a
// few hundred, or the first will have left the processor's cache again.
func (t *Tree) Warm(keys [][]byte) {
	for ; len(keys) > 0; keys = keys[min(Lanes, len(keys)):] {
		var leaves [Lanes]*Leaf
		t.guessLeaves(keys[:min(Lanes, len(keys))], leaves[:])
		warmHeads(&leaves)
		for i, l := range leaves {
			// Only a leaf that the writer owns is safe to read with no lock.
			if l != nil && l.born != t.generation {
				leaves[i] = nil
			}
		}
		warmEntries(&leaves, keys)
	}
}

// WarmToRead is Warm for any goroutine that is about to look up some keys, at most [Lanes]. A key whose
// leaf is not nil is looked for in that leaf or chunk. WarmToRead never waits for a lock, and uses leaves as it likes.
func (t *Tree) WarmToRead(keys [][]byte, leaves *[Lanes]*Leaf) {
	var guessed [Lanes]*Leaf
	t.guessLeaves(keys, guessed[:])
	for i, l := range guessed {
		leaves[i] = cmp.Or(leaves[i], l)
	}
	warmHeads(leaves)
	for i, l := range leaves {
		if l != nil && !l.mu.TryExclude() {
			leaves[i] = nil
		}
	}
	warmEntries(leaves, keys)
	for _, l := range leaves {
		if l != nil {
			l.mu.Unlock()
		}
	}
}

func warmHeads(leaves *[Lanes]*Leaf) {
	for _, l := range leaves {
		if l != nil {
			l.warm()
		}
	}
}

// warmEntries reads what a search for each key looks at in its leaf. No writer may change those leaves meanwhile.
func warmEntries(leaves *[Lanes]*Leaf, keys [][]byte) {
	var segments [Lanes][]byte
	for _, l := range leaves {
		if l != nil && l.resident {
			l.warmTables()
		}
	}
	for i, l := range leaves {
		if l != nil && l.resident && len(keys[i]) >= int(l.base.skip) {
			mark, _ := l.base.floorMark(keys[i])
			segments[i] = l.base.segment(l.base.markOffset(mark))
		}
	}
	for _, s := range segments {
		warm(s)
	}
}

// guessLeaves walks down for all the keys in step. It checks no path or fence
// and loads no page, so now and then it gives the wrong leaf, or none.
func (t *Tree) guessLeaves(keys [][]byte, leaves []*Leaf) {
	var at [Lanes]int
	var nodes [Lanes]*node
	for i := range keys {
		nodes[i] = t.top.Load()
	}
	for more := true; more; {
		for i, key := range keys {
			n := nodes[i]
			if at[i] = -1; n != nil {
				n = n.loaded()
			}
			if n != nil && len(key) > len(n.path) {
				at[i], nodes[i] = n.floorEdge(key[len(n.path)]), n
			}
		}
		more = false
		for i := range keys {
			if at[i] >= 0 {
				nodes[i].links[at[i]].warm()
			}
		}
		for i, key := range keys {
			var c child
			if at[i] >= 0 {
				c = nodes[i].guess(at[i], key)
			}
			if nodes[i] = c.node; c.leaf != nil {
				leaves[i] = c.leaf
			}
			more = more || c.node != nil
		}
	}
}

// guess returns the child for key, given its floorEdge i.
func (n *node) guess(i int, key []byte) child {
	k, rest := &n.links[i], key[len(n.path):]
	if i > 0 && k.isLeaf && k.edge == rest[0] && uint32(core.Head(rest[1:])) < k.next {
		k = &n.links[i-1]
	}
	return k.get()
}
