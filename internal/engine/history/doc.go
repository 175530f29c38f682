// Package history owns what a volume remembers of its past: the branches that positions name,
// and the log of deletes. The index knows when each key was put, but a deleted key leaves no
// trace there. The index and this log together give the changes since a [Position].
//
// A copy of a volume cannot know that it is a copy. So each writable Open starts a branch with a
// new random id, and a position names the branch that wrote its journal block. The superblock holds
// the current branch and its parent, and the log holds where each older one ended.
//
// Invariants:
//
//   - The log holds every delete that has been applied and whose version is above its floor.
//   - The floor never falls. A position below it is refused, and never answered in part.
//   - The log is expendable. Lack of space or memory, and damage, raise the floor and fail nothing else.
//   - A block of the log is in the ledger exactly if the last checkpoint reaches it.
//
// The package imports datazone and superblock. It has no lock: a [Log] belongs to whoever
// applies commits, and others read a [Snapshot] of it.
package history
