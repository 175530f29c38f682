package untorn

import (
	"fmt"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/superblock"
)

const (
	// moveReserveBlocks is kept from puts so that the mover can always start.
	moveReserveBlocks = 48
	// spareRootBlocks covers the second copy of the index's root.
	spareRootBlocks = 8
)

// reserve is what the engine knows of its checkpoints' space, in blocks.
type reserve struct {
	// mapBlocks is what the saved space map takes, and mapBound the most that it could.
	mapBlocks, mapBound int64
	// taken is what is set aside for the checkpoint under way.
	taken int64
}

// available is how many of the free blocks values may take. saved is what the
// last checkpoint takes, and rewrite the most that one could.
//
// A checkpoint is written before the last is freed. So there must be room for one
// now, and, should that come out larger than the last, again once it has replaced it.
func available(free, saved, rewrite int64) int64 {
	return free - rewrite - max(0, rewrite-saved) - moveReserveBlocks
}

// rewriteBound is the most that a checkpoint takes after writes of this cost.
func (e *Engine) rewriteBound(c *cost) int64 {
	return e.tree.MaxBlocks(c.entries, c.entryBytes) + spareRootBlocks + e.reserve.mapBound
}

func (e *Engine) savedBlocks() int64 { return e.applied.usage.IndexBlocks + e.reserve.mapBlocks }

// unstaged counts the free blocks that the open commit will leave.
func (e *Engine) unstaged() int64 { return e.space.Free() - e.open.stage.Blocks() }

// shortfall is how many blocks are missing for writes of this cost, or minus what
// they would leave. It needs mu.
func (e *Engine) shortfall(need *cost) int64 {
	after := e.unapplied
	after.add(need, +1)
	rewrite := max(e.rewriteBound(&after), e.reserve.taken)
	return datazone.BlocksFor(need.valueBytes) - available(e.unstaged()+e.reserve.taken, e.savedBlocks(), rewrite)
}

// makeRoom gets back space until need fits, or there is none left to get. It needs
// mu, which it releases meanwhile, and the space gate, so that no put takes the gain.
func (e *Engine) makeRoom(need *cost) error {
	checkpointed := false
	for futile, before := 0, int64(0); ; {
		if err := e.settle(); err != nil {
			return err
		}
		short := e.shortfall(need)
		if short <= 0 {
			return nil
		}
		// A pass can end level and leave the next something to gain, since values span blocks.
		if before > 0 && short >= before {
			futile++
		}
		var err error
		switch level := e.urgentLevel(short); {
		case !checkpointed && max(e.savedBlocks(), e.reserve.taken) > e.rewriteBound(&cost{}):
			// Deletes have made the index smaller than its saved copy.
			checkpointed = true
			err = e.unlocked(e.checkpointNow)
		case level > 0 && futile < 2:
			before = short
			err = e.unlocked(func() error { return e.movePass(level) })
		default:
			if level > 0 {
				e.mover.stuck = e.applied.usage
			}
			return e.fullError(short)
		}
		if err != nil {
			return err
		}
	}
}

func (e *Engine) unlocked(do func() error) error {
	e.mu.Unlock()
	defer e.mu.Lock()
	return do()
}

func (e *Engine) fullError(short int64) error {
	e.counters.refusedFull.Add(1)
	remedy := "delete keys, or grow the volume"
	if held := e.space.Held(); held > 0 {
		remedy += fmt.Sprintf(", or wait for the backup or check that holds %d freed bytes", held*blockdev.BlockSize)
	}
	return fmt.Errorf("%w: the write needs %d bytes more than are free; %s", ErrFull, short*blockdev.BlockSize, remedy)
}

// reclaim makes free what has waited long enough. Two commits must confirm the
// one that freed a block, so that the loss of either changes nothing. It needs mu.
func (e *Engine) reclaim() {
	if e.space.Waiting() > 0 {
		e.space.Reclaim(e.confirmedTwice(), e.reads.oldest())
	}
}

func (e *Engine) confirmedTwice() uint64 { return max(e.applied.confirmed[1], e.checkpointed) }

// settle waits until all that the writes admitted so far free is free, or held by
// a backup. It needs mu, which it releases meanwhile.
func (e *Engine) settle() error {
	last := e.open.id
	if len(e.open.drafts) == 0 {
		last--
	}
	err := e.awaitCommit(last)
	for seq := e.applied.seq; err == nil && e.confirmedTwice() < seq && e.space.Unconfirmed(e.confirmedTwice()); {
		err = e.awaitCommit(e.open.id)
	}
	e.awaitReads()
	return err
}

// awaitCommit sends a commit if it is still open, even empty, and waits for it under mu.
func (e *Engine) awaitCommit(id uint64) error {
	if id == e.open.id && e.writable() == nil {
		e.open.urgent = true
		e.nudge()
	}
	for e.writable() == nil && e.acks.last.Load() < id {
		e.changed.Wait()
	}
	return e.writable()
}

// awaitReads reclaims what only running reads keep. It needs mu, which it releases meanwhile.
func (e *Engine) awaitReads() {
	for epoch := e.reads.epoch.Load(); e.space.Waiting() > 0 && e.reads.oldest() <= epoch; {
		e.mu.Unlock()
		time.Sleep(pollInterval)
		e.mu.Lock()
	}
	e.reclaim()
}

// setAside gives a checkpoint the reserve. It waits for no commit, since commits may
// be waiting for it. If a backup holds part of the reserve, the backup loses: a
// volume that cannot checkpoint cannot even delete. It needs applyMu and mu.
func (e *Engine) setAside() *datazone.Plot {
	need := e.rewriteBound(&cost{})
	for e.unstaged() < need && e.space.Held() > 0 {
		e.space.Revoke()
	}
	e.reserve.taken = min(need, e.unstaged())
	return e.space.SetAside(e.reserve.taken)
}

// SizeFor returns the size of a volume that holds this many keys, with this many
// bytes in all keys and in all values, whatever their lengths.
func SizeFor(keys, keyBytes, valueBytes int64) int64 {
	const (
		mib        = 1 << 20
		limit      = superblock.MaxBlocks * blockdev.BlockSize
		entryBytes = 32
		// The index is stored twice at the worst, in blobs that may be poorly filled.
		indexFactor = 8
	)
	keys, keyBytes, valueBytes = min(max(keys, 0), limit), min(max(keyBytes, 0), limit), min(max(valueBytes, 0), limit)
	// Padding, or the dead bytes that the mover leaves, are under a seventh of the values.
	zone := valueBytes + valueBytes/6 + indexFactor*(keyBytes+keys*entryBytes) + 8*mib
	size := zone + superblock.DefaultJournalBlocks(2*zone/blockdev.BlockSize)*blockdev.BlockSize
	return max(MinVolumeSize, (size+mib-1)/mib*mib)
}
