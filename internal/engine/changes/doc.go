// Package changes turns a store into a stream of changes. It has two sources. [Between] works out
// the changes from a position to a view, from the log of deletes and the versions in the index.
// A [Feed] copies each commit to the watchers that keep up. [Feed.Watch] joins the two.
//
// Invariants:
//
//   - Only durable changes are given out.
//   - At each mark, the changes so far add up to the state at the mark's position.
//   - No watcher makes a writer wait. One that falls behind loses its queue, and catches up from a view.
//   - The queues of all watchers together stay within one bound, plus the latest commit.
//
// The package imports store and history. The feed's two locks are held for the copy of one commit at the
// most, and never across I/O or while a watcher's caller runs.
package changes
