package datazone

import (
	"iter"
	"slices"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

const (
	// sheetBlocks is how many blocks one sheet of the ledger covers: 64 MiB.
	sheetBlocks = 1 << 14

	// SparseBytes is how many bytes of a block must be dead for it to count as sparse.
	SparseBytes = blockSize / 2
)

// A sheet is the unit of copy-on-write, in memory and on disk.
type sheet struct {
	// owner is the one ledger that may change this sheet in place.
	owner *owner
	used  [sheetBlocks / 64]uint64
	// dead counts the bytes of each used block that no value owns. It is nil
	// while the sheet has no such block, which is always for large values.
	dead    *[sheetBlocks]uint16
	partial int
}

type owner struct{ _ byte }

func (p *sheet) live(i int64) int {
	switch {
	case p == nil || p.used[i/64]&(1<<(i%64)) == 0:
		return 0
	case p.dead == nil:
		return blockSize
	}
	return blockSize - int(p.dead[i])
}

// Usage sums up a [Ledger].
type Usage struct {
	// Blocks counts the blocks in use, and IndexBlocks those that index blobs own.
	Blocks, IndexBlocks int64
	// DeadBytes counts the bytes of those blocks that no value owns, and SparseDeadBytes
	// the part of them that lies in sparse blocks.
	DeadBytes, SparseDeadBytes int64
}

// count adds or removes one block with this many live bytes.
func (u *Usage) count(live int, sign int64) {
	if live == 0 {
		return
	}
	dead := int64(blockSize - live)
	u.Blocks += sign
	u.DeadBytes += sign * dead
	if dead >= SparseBytes {
		u.SparseDeadBytes += sign * dead
	}
}

// A Ledger knows how many bytes of each block are owned.
type Ledger struct {
	zone   Zone
	owner  *owner
	sheets []*sheet
	usage  Usage
}

// NewLedger returns the ledger of an empty zone.
func NewLedger(z Zone) *Ledger {
	l := &Ledger{owner: new(owner)}
	l.Resize(z)
	return l
}

func sheetCount(z Zone) int { return int((z.Blocks + sheetBlocks - 1) / sheetBlocks) }

// Resize takes up a zone of another length. The blocks that it gains or loses are free.
func (l *Ledger) Resize(z Zone) {
	l.zone = z
	count := sheetCount(z)
	l.sheets = append(l.sheets[:min(count, len(l.sheets))], make([]*sheet, max(0, count-len(l.sheets)))...)
}

// Usage returns the sums.
func (l *Ledger) Usage() Usage { return l.usage }

// Clone returns an independent ledger that shares its sheets until they change.
func (l *Ledger) Clone() *Ledger {
	l.owner = new(owner)
	return &Ledger{zone: l.zone, owner: new(owner), sheets: slices.Clone(l.sheets), usage: l.usage}
}

// Live returns how many bytes of a block are owned. A block past the zone's end has none.
func (l *Ledger) Live(block int64) int { return l.sheet(block / sheetBlocks).live(block % sheetBlocks) }

func (l *Ledger) sheet(n int64) *sheet {
	if uint64(n) >= uint64(len(l.sheets)) {
		return nil
	}
	return l.sheets[n]
}

// InUse yields each block of a run that is in use, with its owned bytes, in order.
func (l *Ledger) InUse(run Run) iter.Seq2[int64, int] {
	return func(yield func(int64, int) bool) {
		for block, end := run.Start, min(run.End(), l.zone.Blocks); block < end; {
			p, i := l.sheets[block/sheetBlocks], block%sheetBlocks
			if p == nil || p.used[i/64]>>(i%64) == 0 {
				block += 64 - i%64
				continue
			}
			if live := p.live(i); live > 0 && !yield(block, live) {
				return
			}
			block++
		}
	}
}

// Dead returns how many bytes of a block in use no value owns, and 0 for a free block.
func (l *Ledger) Dead(block int64) int { return (blockSize - l.Live(block)) % blockSize }

// Claim marks p's bytes as owned. It fails, part done, if there is no room for
// them in their blocks: two pointers would name the same bytes.
func (l *Ledger) Claim(p *Pointer) error {
	for w := p.walk(); w.next(); {
		block, n := w.block, w.bytes
		live := l.Live(block)
		if live+n > blockSize {
			return fault.Corrupt("block %d of the data zone is claimed twice", block)
		}
		l.set(block, live, live+n)
	}
	return nil
}

// Release undoes Claim, and appends the blocks that this leaves empty to freed.
func (l *Ledger) Release(p *Pointer, freed []Run) ([]Run, error) {
	for w := p.walk(); w.next(); {
		block, n := w.block, w.bytes
		live := l.Live(block)
		if live < n {
			return freed, fault.Corrupt("block %d of the data zone is freed twice", block)
		}
		l.set(block, live, live-n)
		if live == n {
			freed = appendRun(freed, Run{block, 1})
		}
	}
	return freed, nil
}

// Evict marks p's blocks as empty. It is for replay after a loss of index. A commit
// takes only free blocks, so a value that the ledger still counts there had been freed,
// by a record whose key could not be looked up.
func (l *Ledger) Evict(p *Pointer) {
	for w := p.walk(); w.next(); {
		l.set(w.block, l.Live(w.block), 0)
	}
}

// Reindex claims the index blobs that a checkpoint wrote and releases those that it dropped.
func (l *Ledger) Reindex(written, dropped []Pointer) (freed []Run, err error) {
	for i := range written {
		if err := l.Claim(&written[i]); err != nil {
			return nil, err
		}
		l.usage.IndexBlocks += written[i].Blocks()
	}
	for i := range dropped {
		freed, err = l.Release(&dropped[i], freed)
		if err != nil {
			return nil, err
		}
		l.usage.IndexBlocks -= dropped[i].Blocks()
	}
	return freed, nil
}

func (l *Ledger) set(block int64, was, now int) {
	p, i := l.own(block/sheetBlocks), block%sheetBlocks
	l.usage.count(was, -1)
	l.usage.count(now, +1)
	p.used[i/64] &^= 1 << (i % 64)
	if now > 0 {
		p.used[i/64] |= 1 << (i % 64)
	}
	if was%blockSize != 0 {
		p.dead[i] = 0
		p.partial--
	}
	if now%blockSize != 0 {
		if p.dead == nil {
			p.dead = new([sheetBlocks]uint16)
		}
		p.dead[i] = uint16(blockSize - now)
		p.partial++
	}
}

// own returns sheet n, copied first if a clone shares it.
func (l *Ledger) own(n int64) *sheet {
	old := l.sheets[n]
	if old != nil && old.owner == l.owner {
		return old
	}
	p := &sheet{owner: l.owner}
	if old != nil {
		p.used, p.partial = old.used, old.partial
		if old.partial > 0 {
			dead := *old.dead
			p.dead = &dead
		}
	}
	l.sheets[n] = p
	return p
}

// A Difference is a block whose owned bytes differ between two ledgers.
type Difference struct {
	Block        int64
	Ours, Theirs int
}

// Diff compares l with another ledger of the same zone.
func (l *Ledger) Diff(other *Ledger) iter.Seq[Difference] {
	return func(yield func(Difference) bool) {
		for n, ours := range l.sheets {
			theirs := other.sheet(int64(n))
			if sameSheet(ours, theirs) {
				continue
			}
			for i := range int64(sheetBlocks) {
				if a, b := ours.live(i), theirs.live(i); a != b && !yield(Difference{int64(n)*sheetBlocks + i, a, b}) {
					return
				}
			}
		}
	}
}

// sameSheet says that two sheets have the same contents. It may take a nil sheet and an
// empty one for different, which costs only time.
func sameSheet(a, b *sheet) bool {
	if a == nil || b == nil || a == b {
		return a == b
	}
	return a.used == b.used && a.partial == b.partial && (a.partial == 0 || *a.dead == *b.dead)
}
