package tree

import "github.com/untorn-kv/untorn/index/core"

// A chunk of a run is a leaf that hangs in no tree and never changes. A tree loads and evicts it like one of its own leaves.

// A BlobInfo describes a saved leaf or chunk.
type BlobInfo struct {
	core.Span
	Size    int // of its entries
	Summary core.Summary
	Ref     string
}

// Info describes a leaf that is saved.
func (l *Leaf) Info() BlobInfo { return BlobInfo{l.Span, int(l.savedSize), l.summary, l.ref} }

// ChunkSummary returns the summary of a chunk, which needs no lock.
func (l *Leaf) ChunkSummary() core.Summary { return l.summary }

// SavedChunk returns a chunk that is only on disk. The tree that loads it must have counted it with AdoptChunks.
func SavedChunk(b BlobInfo) *Leaf {
	c := savedLeaf(b.Span, b.Size, b.Ref)
	c.summary = b.Summary
	return c
}

// AdoptChunks counts so many chunks of SavedChunk among the blobs that are not in memory.
func (t *Tree) AdoptChunks(count int64) { t.absentLeaves.Add(count) }

// NewChunk returns the chunk whose entries have just been saved as ref. With keep it stays in
// memory, and the caller passes it to enqueue once the blob is durable.
func (t *Tree) NewChunk(r core.Span, entries []byte, ref string, keep bool) *Leaf {
	c := SavedChunk(BlobInfo{r, len(entries), core.Summarize(entries, false), ref})
	t.AdoptChunks(1)
	if keep {
		b, count := t.scratch.builder.build(&t.mem, entries, r)
		c.base, c.count, c.resident = b, int32(count), true
		t.recount(c)
	}
	return c
}

// LockChunk returns with c locked and in memory, or with an error and no lock.
func (t *Tree) LockChunk(c *Leaf) (LockedLeaf, error) { return t.lock(c, false) }

// FreeChunk frees the memory of a chunk that no reader can reach any more.
func (t *Tree) FreeChunk(c *Leaf) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dead = true
	t.unload(c)
}
