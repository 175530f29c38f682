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

// Start grows the volume ahead of need, until the health refuses writes.
func (g *Grower) Start() {
	if g.Policy.Limit > 0 && !g.Policy.OnDemand {
		g.running.Add(1)
		go g.run()
	}
}

func (g *Grower) run() {
	defer g.running.Done()
	for g.Health.Admit() == nil {
		select {
		case <-g.Store.Space().Below(g.KeepHeadroom()):
		case <-g.grown:
		case <-g.Health.Refusing():
		}
	}
}

// KeepHeadroom takes one step if that is due. It returns the spare blocks below which to look again.
func (g *Grower) KeepHeadroom() (mark int64) {
	if g.takeTurn(context.Background()) != nil {
		return 0
	}
	defer g.endTurn()
	g.Store.CatchUp() // The commits that wait to be applied may free enough.
	size, p := g.size(), g.Store.Space().Pressure()
	if headroom := g.Policy.headroom(size); headroom == 0 || p.Spare >= headroom || p.Roomy {
		return headroom
	}
	if p.First != nil && g.hopeless(p.First) {
		p.Short = 0
	}
	if g.step(size, p.Short, true) != nil {
		// There is no news of a file system that has room again. The tries come closer
		// together as the volume fills, and then each write that lacks room makes one.
		return max(0, p.Spare/2)
	}
	return g.Policy.headroom(g.size())
}

// MakeRoom takes one step for a write that waits for room, unless that write has been
// served meanwhile. Its error says why the volume cannot grow, and the way out.
func (g *Grower) MakeRoom(d *space.Demand) error {
	if g.Policy.Limit == 0 {
		return errFixedSize
	}
	if err := g.takeTurn(context.Background()); err != nil {
		return err
	}
	defer g.endTurn()
	g.Store.CatchUp() // The commits that wait to be applied may free enough.
	size, p := g.size(), g.Store.Space().Pressure()
	switch {
	case p.First != d:
		return nil
	case size >= g.Policy.Limit:
		return fmt.Errorf("the volume has reached its limit, a MaxSize of %d bytes: delete keys, or raise the limit",
			g.MaxSize)
	case g.hopeless(d):
		return fmt.Errorf("the write would not fit even at the volume's limit, a MaxSize of %d bytes: "+
			"split it, delete keys, or raise the limit", g.MaxSize)
	}
	// A restore was asked for like a format, so it may take all the room that its data needs.
	err := g.step(size, p.Short, !g.Policy.OnDemand)
	if volume.NoRoom(err) {
		return fmt.Errorf("the file system is full, so the volume cannot grow past %d bytes: delete keys, or make room there (%w)",
			size*blockdev.BlockSize, err)
	}
	if err != nil {
		return fmt.Errorf("the volume could not grow: %w", err)
	}
	return nil
}

// hopeless says that a write cannot fit at the limit, however much dead space is reclaimed.
func (g *Grower) hopeless(d *space.Demand) bool {
	sb := g.Store.Superblock()
	largest := g.Policy.plan(&sb, g.Policy.Limit, 0)
	room := largest.DataBlocks()
	if largest.RingStart() >= largest.DataStart() {
		room -= largest.JournalBlocks
	}
	return g.Store.Space().Stats().Live/blockdev.BlockSize+d.Blocks() > room
}

// size is the volume's, in blocks.
func (g *Grower) size() int64 { return g.Store.Superblock().Blocks }

// step grows by as much of one step as the file system has room for. It needs the turn.
func (g *Grower) step(size, short int64, considerate bool) (err error) {
	for next, worthIt := g.Policy.next(size, short), true; worthIt; next, worthIt = smaller(size, next) {
		err = g.growUnasked(context.Background(), next, 0, considerate)
		if !volume.NoRoom(err) || g.Health.Admit() != nil {
			break
		}
	}
	if err != nil && !g.cramped && g.Health.Admit() == nil {
		g.Log.Warn("the volume cannot grow: writes will get ErrFull once it is full", "size", size*blockdev.BlockSize, "cause", err)
	}
	g.cramped = err != nil
	g.publish()
	return err
}
