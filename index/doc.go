// Package index maps keys to locations. Of a location it reads only the stamp, blob references are opaque
// to it, and it does no I/O of its own. docs/index.md gives the reasons for its design.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// It only names what the engine uses of the two halves, which share no fields. Package tree is the radix
// tree, which rewrites each changed leaf when it is saved. Package tiers puts buffers and sorted runs above
// a tree. Package core has what both need. Each of them states its own invariants and locks. Of the rest
// of this module they import only packages of internal/base.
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
// tiers/runset.go has the directory, and tiers/filter.go a filter. A chunk of a run is a leaf.
//
//	tiers  | 'T' | len | top page | len | top page | len | directory | directory |
package index
