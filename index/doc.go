// Package index maps keys to locations with a fractal adaptive radix tree.
// Of a location it reads only the stamp, blob references are opaque to it, and it does
// no I/O of its own. Of this module it imports only packages of internal/base.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// Radix nodes of 4, 16, 48 or 256 edges, with path compression, lead to leaves.
// A leaf hangs where its fence, the lowest key that it may hold, leads, and
// covers every edge up to the next fence. So each key has exactly one leaf.
// The keys of a leaf live outside the Go heap, in a sorted base and a small
// delta of recent changes. On disk a leaf is one blob, and so is each page,
// a subtree of nodes. docs/index.md gives the reasons.
//
// A [Tree] rewrites each leaf that has changed when it is saved. A [Tiered] puts
// buffers and sorted runs above a Tree, so that scattered changes cost the same
// however large it is. Start at tiered.go for that, and at plan.go for what its
// checkpoints decide.
//
// # Format
//
// A blob is a tag and a run of entries in key order. Numbers are uvarints.
// The caller's hash covers the whole blob.
//
//	blob   | tag: 'L' leaf, 'P' page | entry | entry | ...
//	entry  | shared | len(suffix) | len(value) | suffix | value |
//
// A key is the first shared bytes of the key before it, then suffix; shared is
// as large as it can be. In a leaf, the first entry follows the leaf's fence
// and values are locations. In a page, the first entry follows the empty key,
// keys are fences, and values describe children:
//
//	leaf        | 0 | size | ref |    size: bytes of entries; no ref if 0
//	lossy leaf  | 1 | size | ref |    keys that it lacks may have been lost
//	page        | 2 | depth | leaves | bytes | excess | ref |
//
// Each of these may follow a summary, which is encoded as a stamp and so starts with
// the byte 3: the newest version and the earliest expiry below the child. Formats 1
// and 2 have no summaries, as their entries have no stamps.
//
// depth is the length of the path to the page's top node, and the next three
// are the totals of its subtree. The root is the top page or, if that is over
// 32 KiB, a blob that names two copies of it:
//
//	copies | 'C' | len(first ref) | first ref | second ref |
//
// With tiers, the root names two copies of the top page and two of the directory.
// shelf.go has the directory, and filter.go a filter. A chunk of a run is a leaf.
//
//	tiers  | 'T' | len | top page | len | top page | len | directory | directory |
//
// # Locks
//
// Nodes take no lock: their edges never change, and a change of shape copies
// the path and swaps the top. In locking order:
//
//	Tiered.owners     who uses each buffer, run and filter
//	history.sweeping  the entries taken off the retired list, and Close
//	history.mu        the live snapshots and the retired list
//	leaf.mu           a leaf's memory and flags; never held across I/O. Its readers
//	                  write no shared memory unless the leaf has been changed lately.
//	arena.mu          the allocator
//
// cache.mu, flights.mu and stub.mu each guard their own struct, and no other
// lock is taken under them.
package index
