package simdisk

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

// A write is one request. It does not change once it has completed.
type write struct {
	first  int64
	blocks []block
	// completion numbers it among the writes that have completed.
	completion uint64
}

func (w *write) end() int64 { return w.first + int64(len(w.blocks)) }

func (w *write) land(m *image) {
	for i, b := range w.blocks {
		m.set(w.first+int64(i), b)
	}
}

// Crash returns the disk as a power cut at this moment might leave it. The seed
// decides the fate of each write that is not durable. The clone is not open, and
// has none of the original's hooks.
func (d *Disk) Crash(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.fork(seed)
	c.cut(slices.Concat(d.cached, d.flying), c.rand)
	if c.rand.IntN(2) == 0 {
		c.size = c.durableSize
	}
	c.durable.truncate(c.size)
	c.visible, c.durableSize = c.durable.clone(), c.size
	return c
}

// Unplug cuts the power of this disk itself: the requests in flight fail, and so do all
// later ones, unsent. So a later [Disk.Crash] has all that its user was ever told is durable.
func (d *Disk) Unplug() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unplugged = true
}

// Unplugged says whether [Disk.Unplug] has been called.
func (d *Disk) Unplugged() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unplugged
}

// Kill returns the disk as killing its user would leave it: the cache is still
// there and still unflushed, and each write in flight has completed or was never sent.
func (d *Disk) Kill(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.fork(seed)
	c.visible, c.cached, c.completions = d.visible.clone(), slices.Clone(d.cached), d.completions
	for _, w := range d.flying {
		if c.rand.IntN(4) > 0 {
			c.complete(&write{first: w.first, blocks: w.blocks})
		}
	}
	return c
}

// Unsettled counts the writes whose fate a crash would have to decide.
func (d *Disk) Unsettled() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.cached) + len(d.flying)
}

// Settle makes the completed writes durable, as a cache does when it is left alone.
func (d *Disk) Settle() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flush(d.completions, d.size)
}

func (d *Disk) flush(completion uint64, size int64) {
	for ; len(d.cached) > 0 && d.cached[0].completion <= completion; d.cached = d.cached[1:] {
		d.cached[0].land(&d.durable)
	}
	d.durableSize = size
}

func (d *Disk) fork(seed uint64) *Disk {
	return &Disk{
		tb: d.tb, character: d.character, file: d.file, fua: d.fua, facts: d.facts, rand: rand.New(rand.NewPCG(seed, 1)),
		durable: d.durable.clone(), size: d.size, durableSize: d.durableSize, unreadable: slices.Clone(d.unreadable),
	}
}

func (d *Disk) complete(w *write) {
	d.completions++
	w.completion = d.completions
	d.mend(w.first, w.end())
	w.land(&d.visible)
	if d.character == Volatile {
		d.cached = append(d.cached, w)
	} else {
		w.land(&d.durable)
	}
}

// force makes a completed write durable, and no other. What the cache held for the
// same blocks is out of date, and will never land.
func (d *Disk) force(w *write) {
	var kept []*write
	for _, c := range d.cached {
		if n := min(w.first-c.first, int64(len(c.blocks))); n > 0 {
			kept = append(kept, &write{first: c.first, blocks: c.blocks[:n], completion: c.completion})
		}
		if from := max(w.end(), c.first); from < c.end() {
			kept = append(kept, &write{first: from, blocks: c.blocks[from-c.first:], completion: c.completion})
		}
	}
	d.cached = kept
	w.land(&d.durable)
}

// cut lands what a power cut leaves of writes, which it reorders. The share that
// suffers varies, since one bad write among good ones is as telling as a wreck.
func (d *Disk) cut(writes []*write, r *rand.Rand) {
	if len(writes) == 0 {
		return
	}
	r.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
	share, victim := [...]float64{0, 0, 0.2, 0.5, 1}[r.IntN(5)], r.IntN(len(writes)+1)
	for i, w := range writes {
		if i == victim || r.Float64() < share {
			w = d.spoil(w, &d.durable, r)
		}
		w.land(&d.durable)
	}
}

// spoil returns what is left of a write that was interrupted on its way to m.
func (d *Disk) spoil(w *write, m *image, r *rand.Rand) *write {
	if len(w.blocks) == 0 || r.IntN(3) == 0 {
		return &write{first: w.first}
	}
	left := &write{first: w.first, blocks: slices.Clone(w.blocks)}
	share, victim := [...]float64{0, 0.5}[r.IntN(2)], r.IntN(len(w.blocks))
	for i := range left.blocks {
		if i == victim || r.Float64() < share {
			left.blocks[i] = d.spoilBlock(m.get(w.first+int64(i)), w.blocks[i], r)
		}
	}
	return left
}

func (d *Disk) spoilBlock(old, written block, r *rand.Rand) block {
	fate := r.IntN(4)
	if d.character == Conforming || fate == 0 {
		return old
	}
	b := [blockSize]byte(contents(written))
	sectors := 1 + r.IntN(255) // A bit for each sector that does not arrive.
	for i := range blockSize / sectorSize {
		sector := b[i*sectorSize:][:sectorSize]
		switch {
		case fate == 1 && sectors>>i&1 == 1:
			for at := 0; at < sectorSize; at += 8 {
				binary.LittleEndian.PutUint64(sector[at:], r.Uint64())
			}
		case sectors>>i&1 == 1:
			copy(sector, contents(old)[i*sectorSize:])
		}
	}
	return &b
}
