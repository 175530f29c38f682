// Package tiers is the upper half of the index. It keeps changes in buffers and sorted runs above a
// [tree.Tree], so that scattered changes cost the same however large the tree is. It uses the tree only through
// that package's methods. Start at tiered.go, and at plan.go for what a checkpoint decides.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// # Invariants
//
//   - A key's newest entry decides. From the newest, the tiers are the fresh buffer, the frozen buffer, the runs
//     of the key's partition, and the tree. An empty location is a tombstone.
//   - Runs and filters never change. A filter passes every key of its run or its leaves, so losing one costs no key.
//   - The tree has one writer at a time: the index's writer, or else a checkpoint until its Finish. Whatever that
//     checkpoint moves into the tree stays hidden under the tier that it came from.
//   - A reader pins the present arrangement of the tiers, and starts again if that has been replaced meanwhile.
//   - Each entry that a blind write has replaced is reported exactly once: see unsettled.go.
//
// # Locks
//
// Tiered.owners guards the counts of who uses each buffer, run and filter. It is taken before any lock of
// package tree, and is never held across I/O.
package tiers
