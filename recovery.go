package untorn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// replayWindowBytes of records have their index loaded together, by this many
	// goroutines. One blob at a time, a large index would take minutes.
	replayWindowBytes = 256 << 10
	replayLoaders     = 32
)

// recover loads a checkpoint and replays the journal after it, in memory. With
// salvage set, it reports damage there and goes on.
func (e *Engine) recover(sb *superblock.Superblock, salvage func(Damage)) error {
	zone := datazone.Zone{Start: sb.DataStart(), Blocks: sb.DataBlocks()}
	e.blocks, e.checkpoints.sb = sb.Blocks, *sb
	e.reader = &datazone.Reader{Dev: e.dev, Zone: zone, Mishaps: &e.counters.mishaps}
	e.ring = journal.Ring{Start: superblock.JournalStart, Blocks: sb.JournalBlocks, VolumeID: sb.VolumeID, Generation: sb.Generation}

	loader := newBlobLoader(e.reader, sb)
	tree, err := index.Open(loader, sb.IndexRoot, e.opts.IndexBytes)
	if err != nil && salvage != nil {
		salvage(Damage{Kind: DamageIndex, Detail: fmt.Sprintf("only the keys still in the journal can be found: %v", err)})
		tree, err = index.Open(loader, nil, e.opts.IndexBytes)
	}
	if err != nil {
		return fmt.Errorf("the index's root: %w", err)
	}
	e.tree = tree
	e.state = state{zone: zone, tree: tree, totals: sb.Totals, seq: sb.JournalSeq - 1}
	if salvage != nil {
		e.state.unreliable = true
		err = e.useMap(&datazone.SavedMap{}, datazone.NewLedger(zone))
	} else {
		err = e.loadMap(sb)
	}
	if err == nil && (!sb.Clean || e.ring.Outdates(e.dev, sb.JournalSeq, sb.Epoch)) {
		err = e.replay(sb, salvage)
	}
	if err == nil {
		e.startPipeline(sb)
	}
	return err
}

func (e *Engine) useMap(saved *datazone.SavedMap, ledger *datazone.Ledger) error {
	space, err := datazone.NewSpace(ledger, saved)
	if err == nil {
		e.checkpoints.saved, e.state.ledger, e.space = saved, ledger, space
	}
	return err
}

// loadMap reads the saved space map, or works it out from the index if it is
// damaged, or counts values whose keys were lost.
func (e *Engine) loadMap(sb *superblock.Superblock) error {
	saved, ledger, mapErr := datazone.LoadMap(e.reader, sb.MapRoot)
	if mapErr == nil {
		mapErr = e.useMap(saved, ledger)
	}
	if mapErr == nil && (!sb.Recount || e.opts.ReadOnly) {
		return nil
	}
	recount := newRecount(e.reader.Zone)
	err := recount.addCheckpoint(e.reader, sb, recount.addEntry, func(damage *index.DamageError) error {
		if damage.Recorded {
			return nil
		}
		// The blob might read well next time, and point at blocks that were given away.
		return damage
	})
	switch {
	case err == nil:
		e.state.totals, e.checkpoints.sb.Recount = recount.totals, false
	case mapErr == nil:
		return nil // The saved map wastes some space, but is safe.
	case e.opts.ReadOnly:
		e.state.unreliable = true
	default:
		return fmt.Errorf("the space map is bad (%w), and the index that would rebuild it too: %w", mapErr, err)
	}
	if mapErr != nil {
		e.log.Warn("rebuilt the space map from the index", "cause", mapErr)
		saved = &datazone.SavedMap{}
	}
	return e.useMap(saved, recount.ledger)
}

func (e *Engine) replay(sb *superblock.Superblock, salvage func(Damage)) error {
	var window []*journal.Commit
	windowBytes, commits := 0, 0
	drain := func() error {
		err := e.replayWindow(window)
		window, windowBytes = window[:0], 0
		return err
	}
	r := journal.Replay{Ring: e.ring, From: sb.JournalSeq, Epoch: sb.Epoch, Intact: e.valuesIntact}
	r.Apply = func(c *journal.Commit) error {
		window, windowBytes, commits = append(window, c), windowBytes+len(c.Records), commits+1
		if windowBytes < replayWindowBytes {
			return nil
		}
		return drain()
	}
	if salvage != nil {
		r.Damage = func(err error) { salvage(journalDamage(err)) }
	}
	end, err := r.Run(e.dev)
	if err = closing(err, drain); err != nil {
		return err
	}
	if end.Torn {
		e.log.Warn("the journal ends in a commit that did not reach the device whole; it is dropped", "block", end.Next)
	}
	if commits > 0 {
		e.log.Info("replayed the journal", "commits", commits)
	}
	return nil
}

// valuesIntact tells whether an unconfirmed commit's values arrived with it.
func (e *Engine) valuesIntact(c *journal.Commit) (bool, error) {
	if err := e.state.parse(c); err != nil {
		return false, err
	}
	// A torn value is what a crash leaves, so it is not counted as damage.
	reader := datazone.Reader{Dev: e.dev, Zone: e.reader.Zone, Mishaps: &datazone.Mishaps{}}
	err := reader.ReadEach(e.state.pointers, func(_ int, _ []byte, err error) error { return err })
	if errors.Is(err, ErrCorrupt) {
		return false, nil
	}
	return err == nil, err
}

// replayWindow applies commits. Freed blocks come back by the rule of the live
// engine, no sooner: recovery must find the same values if it has to run again.
// And no later: churn may have been through every free block, the reserve's too.
func (e *Engine) replayWindow(commits []*journal.Commit) error {
	e.prefetchWindow(commits)
	for _, c := range commits {
		freed, err := e.state.apply(c, e.space)
		if err != nil {
			return fmt.Errorf("replay journal block %d: %w", c.Seq, err)
		}
		if !e.state.unreliable {
			e.space.RetireValues(freed, e.state.seq, 0)
			e.space.Reclaim(e.state.confirmed[1], math.MaxUint64)
		}
	}
	return nil
}

// prefetchWindow only saves time, so it leaves errors for apply to meet.
func (e *Engine) prefetchWindow(commits []*journal.Commit) {
	var records []journal.Record
	for _, c := range commits {
		records, _ = journal.ParseRecords(records, c.Records, MaxKeySize)
	}
	var next atomic.Int64
	var loaders sync.WaitGroup
	for range min(replayLoaders, len(records)/replayLoaders) {
		loaders.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(records)); i = next.Add(1) - 1 {
				_ = prefetchRecord(e.tree, records[i].Kind, records[i].Key, records[i].Arg)
			}
		})
	}
	loaders.Wait()
}

// beginGeneration checkpoints what recovery found under a new generation, so that
// nothing now in the ring can ever replay. Until it is durable, a crash changes nothing.
func (e *Engine) beginGeneration(header *superblock.Header) error {
	if !header.Agree() {
		// The stale copy's blobs are about to count as free, so it must go first.
		newest, _ := header.Newest()
		if err := superblock.Write(e.dev, &newest, header.Stale()); err != nil {
			return err
		}
		if err := cmp.Or(header.Errs[:]...); err != nil {
			e.log.Warn("rewrote a bad superblock copy", "cause", err)
		}
	}
	if !header.LabelOK {
		if err := superblock.WriteLabel(e.dev); err != nil {
			return err
		}
		e.log.Warn("rewrote a damaged label")
	}
	if err := e.mendRoot(); err != nil {
		return err
	}
	e.ring.Generation++
	return e.checkpoint(func(sb *superblock.Superblock) { sb.Generation, sb.Clean = e.ring.Generation, false })
}
