package untorn

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/superblock"
)

// minDirtyBytes keeps a tiny index budget from asking for a checkpoint every commit.
const minDirtyBytes = 256 << 10

// checkpoints is the last checkpoint. Its lock is held while the next is made.
type checkpoints struct {
	wanted signal

	mu    sync.Mutex
	sb    superblock.Superblock
	saved *datazone.SavedMap
}

// checkpointDue starts one early enough that writers can go on meanwhile. It needs mu.
func (e *Engine) checkpointDue() bool { return e.journalUsed() > e.ring.Blocks/2 || e.indexOverdue(2) }

// indexOverdue says that changed blobs, which cannot be evicted, take more than
// this part of the index's budget. It needs mu.
func (e *Engine) indexOverdue(part int64) bool {
	return e.opts.IndexBytes > 0 && e.applied.seq > e.checkpointed &&
		e.tree.Stats().DirtyBytes > max(e.opts.IndexBytes, minDirtyBytes)/part
}

// checkpointer runs until the pipeline has drained, which may need it.
func (e *Engine) checkpointer() {
	for {
		select {
		case <-e.lifetime.drained:
			return
		case <-e.checkpoints.wanted:
		}
		e.mu.Lock()
		due := e.applied.seq > e.checkpointed && (e.checkpointDue() || e.journalFull())
		e.mu.Unlock()
		if due && e.checkpointNow() != nil {
			return
		}
	}
}

// checkpointNow makes a checkpoint beside the writers.
func (e *Engine) checkpointNow() error {
	e.checkpoints.mu.Lock()
	defer e.checkpoints.mu.Unlock()
	if e.reads.closed.Load() {
		return ErrClosed
	}
	return e.checkpoint(func(*superblock.Superblock) {})
}

// checkpoint saves the state as of one journal position, copy-on-write, under a
// superblock that amend may change. It needs checkpoints.mu. A failure stops all writing.
func (e *Engine) checkpoint(amend func(*superblock.Superblock)) error {
	start := clock()
	c, err := e.beginCheckpoint()
	if err != nil {
		return err
	}
	defer c.tree.Release()
	defer c.writer.Close()
	amend(&c.sb)
	if err = c.save(&e.checkpoints); err == nil {
		// The copies agree, or Open would have mended them, so either may go first.
		err = superblock.Write(e.dev, &c.sb, 0)
	}
	if err == nil {
		err = e.endCheckpoint(c)
	}
	if err != nil {
		e.fail(fmt.Errorf("checkpoint: %w", indexError(err)))
		return *e.failure.Load()
	}
	e.counters.checkpointLatency.observe(uint64(clock() - start))
	return nil
}

// A checkpoint is one in the making. It is the [index.Saver] of its snapshot.
type checkpoint struct {
	sb     superblock.Superblock
	tree   *index.Snapshot
	ledger *datazone.Ledger
	writer *datazone.BlobWriter

	// written and dropped are index blobs, and lastBlob the latest written.
	written, dropped  []datazone.Pointer
	lastRef, lastBlob []byte
	badRef            error

	saved      *datazone.SavedMap
	droppedMap []datazone.Run
}

func (e *Engine) beginCheckpoint() (*checkpoint, error) {
	e.mu.Lock()
	e.awaitReads() // They may still hold the blocks that the last checkpoint gave up.
	e.mu.Unlock()

	e.applyMu.Lock()
	defer e.applyMu.Unlock()
	if failure := e.failure.Load(); failure != nil {
		return nil, *failure
	}
	c := &checkpoint{sb: e.checkpoints.sb, tree: e.tree.Snapshot(), ledger: e.state.ledger.Clone()}
	c.sb.Epoch++
	c.sb.JournalSeq, c.sb.Totals = e.state.seq+1, e.state.totals
	c.sb.Recount = c.sb.Recount || e.state.lossy()
	e.mu.Lock()
	defer e.mu.Unlock()
	c.writer = &datazone.BlobWriter{Dev: e.dev, Zone: e.reader.Zone, Plot: e.setAside(), Pause: e.pacer(e.checkpointLate)}
	return c, nil
}

// checkpointLate says that writers are waiting for the checkpoint, or soon will be. It needs mu.
func (e *Engine) checkpointLate() bool {
	return e.journalUsed() > e.ring.Blocks*7/8 || e.journalFull() || e.indexOverdue(2)
}

// save writes what changed of the index, then the map that marks exactly what this checkpoint reaches.
func (c *checkpoint) save(last *checkpoints) error {
	root, err := c.tree.Save(c)
	if err == nil && !bytes.Equal(root, c.sb.IndexRoot) {
		err = c.saveRoot(bytes.Clone(root))
	}
	if err = errors.Join(err, c.badRef); err != nil {
		return err
	}
	if _, err := c.ledger.Reindex(c.written, c.dropped); err != nil {
		return err
	}
	if c.saved, c.droppedMap, err = last.saved.Save(c.ledger, c.writer); err != nil {
		return err
	}
	c.sb.MapRoot = c.saved.Root()
	return c.writer.Drain()
}

// saveRoot stores the root a second time, apart from the first: it is the one blob
// whose loss would cost every key.
func (c *checkpoint) saveRoot(root []byte) (err error) {
	if len(c.sb.SpareRoot) > 0 {
		c.Drop(c.sb.SpareRoot)
	}
	c.sb.IndexRoot, c.sb.SpareRoot = root, nil
	switch {
	case len(root) == 0:
		return nil
	case !bytes.Equal(root, c.lastRef) || len(root) > superblock.MaxRootBytes:
		return errors.New("internal error: the index's root was not its last blob, or is too large")
	}
	c.sb.SpareRoot, err = c.note(c.writer.WriteApart(c.lastBlob))
	return err
}

// Save implements [index.Saver].
func (c *checkpoint) Save(blob []byte) (ref []byte, err error) {
	c.lastBlob = append(c.lastBlob[:0], blob...)
	c.lastRef, err = c.note(c.writer.Write(blob))
	return c.lastRef, err
}

// note passes on the result of writing an index blob, and remembers the blob.
func (c *checkpoint) note(ref []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	p, err := c.writer.Zone.Parse(ref)
	c.written = append(c.written, p)
	return ref, err
}

// Drop implements [index.Saver].
func (c *checkpoint) Drop(ref []byte) {
	p, err := c.writer.Zone.Parse(bytes.Clone(ref))
	if err != nil {
		c.badRef = err
	}
	c.dropped = append(c.dropped, p)
}

// endCheckpoint frees the old blobs and journal blocks, now that both superblock copies are durable.
func (e *Engine) endCheckpoint(c *checkpoint) error {
	c.tree.Saved()
	e.checkpoints.sb, e.checkpoints.saved = c.sb, c.saved
	mapBlocks := datazone.CountBlocks(c.saved.Runs(e.reader.Zone))

	e.applyMu.Lock()
	defer e.applyMu.Unlock()
	freed, err := e.state.ledger.Reindex(c.written, c.dropped)
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.space.Checkpointed(c.written); err != nil {
		return err
	}
	e.applied = e.state.progress()
	e.epoch, e.checkpointed = c.sb.Epoch, c.sb.JournalSeq-1
	e.reserve.mapBlocks, e.reserve.taken = mapBlocks, 0
	e.space.PutBack(c.writer.Plot)
	e.space.RetireIndex(append(freed, c.droppedMap...), e.reads.epoch.Load())
	e.reclaim()
	e.changed.Broadcast()
	e.nudge()
	return nil
}

// A blobLoader is the [index.Loader] of a checkpoint's tree.
type blobLoader struct {
	reader      *datazone.Reader
	root, spare []byte
}

func newBlobLoader(r *datazone.Reader, sb *superblock.Superblock) *blobLoader {
	return &blobLoader{reader: r, root: sb.IndexRoot, spare: sb.SpareRoot}
}

// Load implements [index.Loader].
func (l *blobLoader) Load(ref, buf []byte) ([]byte, error) {
	blob, err := l.reader.ReadEncoded(ref, buf)
	if err != nil && bytes.Equal(ref, l.root) {
		if blob, spareErr := l.reader.ReadEncoded(l.spare, buf); spareErr == nil {
			return blob, nil
		}
	}
	if errors.Is(err, ErrCorrupt) {
		return nil, fmt.Errorf("%w: %w", index.ErrDamaged, err)
	}
	return blob, err
}
