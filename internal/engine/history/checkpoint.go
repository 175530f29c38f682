package history

import (
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A Saver stores a checkpoint's blobs, and hears of those that it no longer reaches.
type Saver interface {
	Save(blob []byte) (pointer []byte, err error)
	Drop(pointer []byte)
}

// MaxBlocks is how long a saved log may be. A volume with few keys may still delete many, as a
// queue does, so it gets a 128th of its size, up to 256 MiB. A volume with many keys gets enough
// for a 16th of them.
func MaxBlocks(zone datazone.Zone, totals superblock.Totals) int64 {
	const (
		least, mostBySize, most = 128 << 10, 256 << 20, 4 << 30
		// perKey is for a record's lengths, and the version before it.
		perKey = 8
	)
	bySize := min(zone.Blocks*blockdev.BlockSize/128, mostBySize)
	byKeys := min((totals.KeyBytes+perKey*totals.Keys)/16, most)
	return datazone.BlocksFor(max(least, bySize, byKeys))
}

// A Checkpoint is a log on its way to the device.
type Checkpoint struct {
	branches branches
	last     saved
	// floor and chunks are what it will hold. It writes each chunk that has data or is misplaced.
	floor  uint64
	chunks []chunk
	// join says that it stores the first chunk that has data together with the one before.
	join    bool
	rewrite func(pointer []byte) bool
	// newest is the version of the last record. With postponed, the checkpoint leaves the saved log as it is.
	newest    uint64
	postponed bool
	// forgotten says that nothing of the saved log is of use any more.
	forgotten bool

	result saved
}

// Checkpoint begins to save the log as it is now, or its newest part that takes up to maxBlocks.
// It also stores again, or else drops, each blob that rewrite selects, if that is set. Only one may be under way.
func (l *Log) Checkpoint(maxBlocks int64, rewrite func(pointer []byte) bool) *Checkpoint {
	l.saving = 0
	l.seal()
	l.raiseFloor(l.floor)
	l.saving = len(l.unsaved)
	c := &Checkpoint{
		branches: l.branches, last: l.saved, floor: l.floor, newest: l.last, rewrite: rewrite,
		chunks: slices.Concat(after(l.saved.chunks, l.floor), l.unsaved), join: true,
	}
	c.forgotten = len(l.saved.chunks) > 0 && len(after(l.saved.chunks, l.floor)) == 0
	c.trim(maxBlocks, maxBlocks)
	return c
}

func (c *Checkpoint) misplaced(pointer []byte) bool { return c.rewrite != nil && c.rewrite(pointer) }

func (c *Checkpoint) writes(k *chunk) bool { return k.data != nil || c.misplaced(k.pointer) }

// unchanged says that the last checkpoint's directory will do.
func (c *Checkpoint) unchanged() bool {
	return c.floor == c.last.floor && len(c.chunks) == len(c.last.chunks) &&
		!slices.ContainsFunc(c.chunks, func(k chunk) bool { return c.writes(&k) }) && !slices.ContainsFunc(c.last.roots, c.misplaced)
}

// A cost is what the newest chunks of a log take.
type cost struct{ kept, written, entryBytes int64 }

func (t *cost) add(k *chunk, written bool) {
	blocks := datazone.BlocksFor(k.size)
	t.kept, t.entryBytes = t.kept+blocks, t.entryBytes+entryBytes(k.size)
	if written {
		t.written += blocks
	}
}

// withDirectory returns the blocks that the log takes in all, and how many of them are new.
func (t *cost) withDirectory() (kept, written int64) {
	if t.kept == 0 {
		return 0, 0
	}
	directory := directoryBlocks(t.entryBytes)
	return t.kept + directory, t.written + directory
}

// joined returns the place of a saved chunk that has room for the unsaved one after it, or -1.
// Joining them keeps checkpoints that each have a few deletes from taking a block each.
func (c *Checkpoint) joined() int {
	i := slices.IndexFunc(c.chunks, func(k chunk) bool { return k.data != nil }) - 1
	if !c.join || i < 0 || c.chunks[i].size+c.chunks[i+1].size > chunkBytes {
		return -1
	}
	return i
}

// Blocks bounds the blocks that the saved log will take, and how many of them [Checkpoint.Save] writes.
func (c *Checkpoint) Blocks() (kept, written int64) {
	if c.postponed || c.unchanged() {
		return c.last.blocks, 0
	}
	var total cost
	joined := c.joined()
	for i := range c.chunks {
		total.add(&c.chunks[i], i == joined || c.writes(&c.chunks[i]))
	}
	return total.withDirectory()
}

// Fit brings the results of [Checkpoint.Blocks] within these bounds.
//
// A volume that is growing or reclaiming space may lack free blocks just for the moment. The new records
// then stay in memory for the next checkpoint, and the log is lost only if the engine stops before that.
// That will not do if the saved blobs have to go, as they do after [Log.Forget].
func (c *Checkpoint) Fit(maxKept, maxWritten int64) {
	kept, written := c.Blocks()
	c.postponed = written > maxWritten && max(kept, c.last.blocks) <= maxKept && c.rewrite == nil && !c.forgotten
	c.trim(maxKept, maxWritten)
}

// trim drops the oldest chunks until the results of [Checkpoint.Blocks] are within these bounds.
func (c *Checkpoint) trim(maxKept, maxWritten int64) {
	kept, written := c.Blocks()
	if kept <= maxKept && written <= maxWritten {
		return
	}
	c.join = c.join && written <= maxWritten
	var total cost
	for i := len(c.chunks) - 1; i >= 0; i-- {
		total.add(&c.chunks[i], c.writes(&c.chunks[i]))
		if kept, written := total.withDirectory(); kept > maxKept || written > maxWritten {
			c.floor = max(c.floor, c.chunks[i].last)
			c.chunks = after(c.chunks, c.floor)
			return
		}
	}
}

// Save writes the log, and returns the superblock's part. It fails only if w does.
func (c *Checkpoint) Save(r *datazone.Reader, w Saver) (superblock.History, error) {
	c.result = c.last
	if !c.postponed && !c.unchanged() {
		if err := c.write(r, w); err != nil {
			return superblock.History{}, err
		}
	}
	h := superblock.History{Branch: c.branches.current, Parent: c.branches.parent, Start: c.branches.start, Floor: c.result.floor}
	if n := len(c.result.roots); n > 0 {
		h.LogRoot, h.Floor, h.LogStale = c.result.roots[n-1], 0, c.postponed
	} else if c.postponed {
		h.Floor = c.newest
	}
	return h, nil
}

func (c *Checkpoint) write(r *datazone.Reader, w Saver) (err error) {
	if i := c.joined(); i >= 0 {
		if data, err := r.ReadEncoded(c.chunks[i].pointer, nil); err == nil {
			next := &c.chunks[i+1]
			next.data, next.size = append(data, next.data...), next.size+c.chunks[i].size
			c.chunks = slices.Delete(c.chunks, i, i+1)
		}
	}
	c.result = saved{floor: c.floor}
	kept := make(map[string]bool, len(c.chunks))
	for _, k := range c.chunks {
		if k.data == nil && c.misplaced(k.pointer) {
			if k.data, err = r.ReadEncoded(k.pointer, nil); err != nil {
				c.result.floor = k.last // The chunks before it are of no use now, and the next checkpoint drops them.
				continue
			}
		}
		if k.data != nil {
			if k.pointer, err = w.Save(k.data); err != nil {
				return err
			}
		}
		k.data, kept[string(k.pointer)] = nil, true
		c.result.chunks = append(c.result.chunks, k)
	}
	for _, pointer := range c.last.blobs() {
		if !kept[string(pointer)] {
			w.Drop(pointer)
		}
	}
	if len(c.result.chunks) == 0 {
		return nil
	}
	return c.result.writeDirectory(w)
}

// Checkpointed takes in a checkpoint that both superblock copies now name.
func (l *Log) Checkpointed(c *Checkpoint) {
	l.saved, l.damage = c.result, nil
	if !c.postponed {
		l.unsaved = slices.Delete(l.unsaved, 0, l.saving)
	}
	l.saving = 0
	l.raiseFloor(c.result.floor)
}
