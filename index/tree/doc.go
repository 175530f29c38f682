// Package tree is the lower half of the index: a fractal adaptive radix tree that maps keys to locations.
// It owns the nodes, leaves and pages, their memory and its budget, snapshots, and saving. It also loads and
// evicts the chunks of the runs in package tiers, of which it knows nothing else.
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
// # Invariants
//
//   - The spans of the leaves cover all keys and do not overlap. A leaf's span never changes.
//   - There is one writer at a time. It changes only the leaves and nodes of its own generation, and copies
//     older ones, so a snapshot never changes.
//   - A leaf is evicted only once its blob is durable. Save drops each replaced blob exactly once.
//   - No delete raises [Tree.MaxBlocks].
//   - A blob that the writer gives up on leaves a lossy leaf. A key that such a leaf lacks is reported as
//     damaged, never as missing, until a range delete covers the leaf.
//
// # Locks
//
// Nodes take no lock: their edges never change, and a change of shape copies
// the path and swaps the top. In locking order:
//
//	history.sweeping  the entries taken off the retired list, and Close
//	history.mu        the live snapshots and the retired list
//	Leaf.mu           a leaf's memory and flags; never held across I/O. Its readers
//	                  write no shared memory unless the leaf has been changed lately.
//	Arena.mu          the allocator
//
// cache.mu, flights.mu and stub.mu each guard their own struct, and no other
// lock is taken under them.
package tree
