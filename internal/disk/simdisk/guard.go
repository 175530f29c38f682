package simdisk

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
)

// Guard fails the test for any later write that covers what recovery may need.
// All that was acknowledged is durable, so the guard asks the engine nothing, and
// works from the durable blocks alone. It protects:
//
//   - the only valid superblock copy, or the newer of two;
//   - the index blobs and the space map of both copies;
//   - the whole commits after the older copy's checkpoint;
//   - their live values, and the freed ones that two journal blocks do not confirm yet.
//
// A discard counts as a write. It also fails the test if a commit uses blocks that the
// older copy's size leaves out, and if a checkpoint's space map has freed a block twice
// or leaked one: see [checkSpaceMap].
//
// It suits a disk that may lose power and fail requests, but not one that rots, loses
// writes, or is in a mode that is unsafe for it. A clone starts unguarded.
func (d *Disk) Guard() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.guard = &guard{image: &d.durable}
}

type guard struct {
	image *image
	// seen is the superblock copies as last decoded, and copies is nil for an invalid one.
	seen   [2]block
	copies [2]*superblock.Superblock
	saved  map[int64]bool
	// shadow is nil while the disk holds no volume.
	shadow *shadow
}

// check says what a write would destroy.
func (g *guard) check(w *write) error {
	if err := g.catchUp(); err != nil {
		return fmt.Errorf("finds a durable checkpoint that is not sound: %w", err)
	}
	if g.shadow != nil && g.shadow.outside != nil {
		return fmt.Errorf("finds that %w", g.shadow.outside)
	}
	for n := w.first; n < w.end() && g.shadow != nil; n++ {
		if what := g.holds(n); what != "" {
			return fmt.Errorf("covers block %d, which holds %s", n, what)
		}
	}
	return nil
}

func (g *guard) holds(n int64) string {
	for i, at := range superblock.CopyBlocks {
		if this, other := g.copies[i], g.copies[1-i]; n == at && this != nil && (other == nil || other.Epoch < this.Epoch) {
			return "the only copy of the newest superblock"
		}
	}
	if g.saved[n] {
		return "part of a checkpoint"
	}
	return g.shadow.holds(n)
}

func (g *guard) catchUp() error {
	now := [2]block{g.image.get(superblock.CopyBlocks[0]), g.image.get(superblock.CopyBlocks[1])}
	if now != g.seen {
		g.seen = now
		if err := g.reload(); err != nil {
			g.shadow = nil
			return err
		}
	}
	if g.shadow != nil {
		g.shadow.advance()
	}
	return nil
}

func (g *guard) reload() error {
	g.copies, g.saved = [2]*superblock.Superblock{}, map[int64]bool{}
	var older *superblock.Superblock
	for i, b := range g.seen {
		sb, err := superblock.Decode(contents(b))
		switch {
		case err != nil:
			continue
		case sb.State == superblock.Formatting:
			g.shadow = nil
			return nil
		case older == nil || sb.Epoch < older.Epoch:
			older = &sb
		}
		g.copies[i] = &sb
	}
	var entry func(key, pointer []byte) error
	switch {
	case older == nil:
		g.shadow = nil
	case g.shadow == nil || g.shadow.sb.Epoch != older.Epoch:
		g.shadow = newShadow(g.image, older)
		entry = g.shadow.put
	}
	for _, sb := range g.copies {
		var err error
		if sb == older && sb != nil {
			err = g.walk(sb, entry)
		} else if sb != nil && sb.Epoch != older.Epoch {
			err = g.walk(sb, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// walk marks the blocks that reading all of a checkpoint reads. With entry, it also reads the
// index's entries, and compares them with the space map.
func (g *guard) walk(sb *superblock.Superblock, entry func(key, pointer []byte) error) error {
	r := reader(imageDevice{image: g.image, read: g.saved}, sb)
	_, saved, err := datazone.LoadMap(r, sb.MapRoot)
	if err != nil {
		return err
	}
	reached := newRecount(r.Zone)
	v := index.Visitor{
		Damage: func(d *index.DamageError) error { return d },
		Blob: func(ref []byte) error { // A walk names some blobs that it does not read.
			_, err := r.ReadEncoded(ref, nil)
			return errors.Join(err, reached.addBlob(ref))
		},
	}
	if entry != nil {
		v.Entry = func(key, pointer []byte) error { return errors.Join(entry(key, pointer), reached.addValue(pointer)) }
		v.Superseded = func(_, pointer []byte) error { return reached.addValue(pointer) }
	}
	if len(sb.SpareRoot) > 0 {
		err = v.Blob(sb.SpareRoot)
	}
	log, logErr := history.Open(r, sb)
	for _, ref := range log.Blobs() {
		logErr = errors.Join(logErr, v.Blob(ref))
	}
	if err := errors.Join(err, logErr, index.Walk(loader{r}, sb.IndexRoot, v)); err != nil || entry == nil {
		return err
	}
	return checkSpaceMap(saved, reached, !sb.Recount)
}

func reader(dev imageDevice, sb *superblock.Superblock) *datazone.Reader {
	zone := datazone.Zone{Start: sb.DataStart(), Blocks: sb.DataBlocks()}
	return &datazone.Reader{Dev: dev, Zone: zone, Mishaps: &datazone.Mishaps{}}
}

type loader struct{ *datazone.Reader }

func (l loader) Load(ref, buf []byte) ([]byte, error) { return l.ReadEncoded(ref, buf) }

// An imageDevice can only be read. It notes which blocks were, if it has a map.
type imageDevice struct {
	blockdev.Device
	image *image
	read  map[int64]bool
}

func (d imageDevice) Read(reqs []blockdev.Request) error {
	for _, r := range reqs {
		d.image.read(r.Offset, r.Buf)
		for at := 0; at < len(r.Buf) && d.read != nil; at += blockSize {
			d.read[(r.Offset+int64(at))/blockSize] = true
		}
	}
	return nil
}
