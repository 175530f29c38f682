package index

// A chunk of a run is a leaf that hangs in no tree and never changes. A tree loads and evicts it like one of its own leaves.

// A blobInfo describes a saved leaf or chunk.
type blobInfo struct {
	span
	size    int // of its entries
	summary summary
	ref     string
}

// info describes a leaf that is saved.
func (l *leaf) info() blobInfo { return blobInfo{l.span, int(l.savedSize), l.summary, l.ref} }

// chunkSummary returns the summary of a chunk, which needs no lock.
func (l *leaf) chunkSummary() summary { return l.summary }

// savedChunk returns a chunk that is only on disk. The tree that loads it must have counted it with adoptChunks.
func savedChunk(b blobInfo) *leaf {
	c := savedLeaf(b.span, b.size, b.ref)
	c.summary = b.summary
	return c
}

// adoptChunks counts so many chunks of savedChunk among the blobs that are not in memory.
func (t *Tree) adoptChunks(count int64) { t.absentLeaves.Add(count) }

// newChunk returns the chunk whose entries have just been saved as ref. With keep it stays in
// memory, and the caller passes it to enqueue once the blob is durable.
func (t *Tree) newChunk(r span, entries []byte, ref string, keep bool) *leaf {
	c := savedChunk(blobInfo{r, len(entries), summarize(entries, false), ref})
	t.adoptChunks(1)
	if keep {
		b, count := t.scratch.builder.build(&t.mem, entries, r)
		c.base, c.count, c.resident = b, int32(count), true
		t.recount(c)
	}
	return c
}

// lockChunk returns with c locked and in memory, or with an error and no lock.
func (t *Tree) lockChunk(c *leaf) (held, error) { return t.lock(c, false) }

// freeChunk frees the memory of a chunk that no reader can reach any more.
func (t *Tree) freeChunk(c *leaf) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dead = true
	t.unload(c)
}
