package resize

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

var errFixedSize = errors.New("delete keys, or grow the volume")

var errReclaimFirst = errors.New("the volume has enough dead space to reclaim")

// growAhead grows the volume ahead of need, until the health refuses writes.
func (r *Resizer) growAhead() {
	for r.Health.Admit() == nil {
		select {
		case <-r.Store.Space().Scant(r.KeepHeadroom()):
		case <-r.resizedForGrowth:
		case <-r.Health.Refusing():
		}
	}
}

// KeepHeadroom takes one step if that is due. It returns when to look again: with fewer than spare
// blocks to spare, and at least live blocks of keys and values.
func (r *Resizer) KeepHeadroom() (spare, live int64) {
	if r.changing.Lock(context.Background()) != nil {
		return 0, 0
	}
	defer r.changing.Unlock()
	r.Store.CatchUp() // The commits that wait to be applied may free enough.
	size, p := r.size(), r.Store.Space().Pressure()
	headroom := r.Policy.headroom(size)
	if r.snug {
		headroom = min(headroom, r.snugHeadroom)
	}
	if headroom == 0 || p.Spare >= headroom || p.Roomy {
		return headroom, 0
	}
	if p.First != nil && r.hopeless(p.First) {
		p.Short = 0
	}
	next, worthIt := r.Policy.nextWithin(size, p.Short, r.ceiling(0))
	if !worthIt {
		return headroom, r.Store.Space().Load().Live + size/64 // The rest of the room is dead space, which the mover reclaims.
	}
	if r.step(size, next, true) != nil {
		// There is no news of a file system that has room again. The tries come closer
		// together as the volume fills, and then each write that lacks room makes one.
		return max(0, p.Spare/2), 0
	}
	return r.Policy.headroom(r.size()), 0
}

// MakeRoom takes one step for a write that waits for room, unless that write has been
// served meanwhile. Its error says why the volume cannot grow, and the way out. If the caller can
// reclaim dead space instead, the volume grows only as far as its live data justify.
func (r *Resizer) MakeRoom(d *space.Demand, canReclaim bool) error {
	if r.Policy.Limit == 0 {
		return errFixedSize
	}
	if err := r.changing.Lock(context.Background()); err != nil {
		return err
	}
	defer r.changing.Unlock()
	r.Store.CatchUp() // The commits that wait to be applied may free enough.
	size, p := r.size(), r.Store.Space().Pressure()
	switch {
	case p.First != d:
		return nil
	case size >= r.Policy.Limit:
		return fmt.Errorf("the volume has reached its limit, a MaxSize of %d bytes: delete keys, or raise the limit",
			r.MaxSize)
	case r.hopeless(d):
		return fmt.Errorf("the write would not fit even at the volume's limit, a MaxSize of %d bytes: "+
			"split it, delete keys, or raise the limit", r.MaxSize)
	}
	next, worthIt := r.Policy.nextWithin(size, p.Short, r.ceiling(d.Blocks()))
	if !worthIt && canReclaim {
		return errReclaimFirst
	}
	if !worthIt {
		next = r.Policy.next(size, p.Short)
	}
	// A restore was asked for like a format, so it may take all the room that its data needs.
	err := r.step(size, next, !r.Policy.OnDemand)
	if volume.NoRoom(err) {
		return fmt.Errorf("the file system is full, so the volume cannot grow past %d bytes: delete keys, or make room there (%w)",
			size*blockdev.BlockSize, err)
	}
	if err != nil {
		return fmt.Errorf("the volume could not grow: %w", err)
	}
	return nil
}

// ceiling is [Policy.ceiling] once this many more blocks are in use. The totals still count what unsettled writes
// have replaced, so it takes each such write for an overwrite. The blocks in use keep the ceiling high enough if they are not.
func (r *Resizer) ceiling(more int64) int64 {
	sb, load := r.Store.Superblock(), r.Store.Space().Load()
	load.Least += more
	if keys := r.Store.Totals().Keys; keys > 0 {
		load.Live -= int64(float64(load.Live) * min(1, float64(r.Store.Index().Unsettled())/float64(keys)))
	}
	return r.Policy.ceiling(&sb, load)
}

// hopeless says that a write cannot fit at the limit, however much dead space is reclaimed.
func (r *Resizer) hopeless(d *space.Demand) bool {
	sb := r.Store.Superblock()
	largest := r.Policy.plan(&sb, r.Policy.Limit, 0)
	room := largest.DataBlocks()
	if largest.RingStart() >= largest.DataStart() {
		room -= largest.JournalBlocks
	}
	return r.Store.Space().Stats().Live/blockdev.BlockSize+d.Blocks() > room
}

// size is the volume's, in blocks.
func (r *Resizer) size() int64 { return r.Store.Superblock().Blocks }

// step grows from size to next, or by as much of that as the file system has room for. It needs changing.
func (r *Resizer) step(size, next int64, considerate bool) (err error) {
	for worthIt := true; worthIt; next, worthIt = smaller(size, next) {
		err = r.growUnasked(context.Background(), next, 0, considerate)
		if !volume.NoRoom(err) || r.Health.Admit() != nil {
			break
		}
	}
	if err != nil && !r.cramped && r.Health.Admit() == nil {
		r.Log.Warn("the volume cannot grow: writes will get ErrFull once it is full", "size", size*blockdev.BlockSize, "cause", err)
	}
	r.cramped = err != nil
	r.publish()
	return err
}
