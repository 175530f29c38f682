package mover

import (
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// ListBytes bounds the memory of the values that one sweep lists, unless a 64th of the
// index is more. Tests lower it, so that a small volume behaves like a large one.
var ListBytes int64 = 16 << 20

// A survivor is a live value that may be moved.
type survivor struct {
	// entry is the key, of keyLen bytes, and then the encoded pointer.
	entry string
	// address is the byte of the zone at which the value starts, and last the block in which it ends.
	address, last int64
	size          int32
	keyLen        uint16
	// rank is how dead the value's surroundings are, in bytes a block.
	rank uint16
}

// pagesBetweenPauses is how many pages of the index a sweep reads in one step.
const pagesBetweenPauses = 16

// survivorOverhead is what a listed value takes besides its entry, with its share of the plan.
const survivorOverhead = 64

// leastEntryBytes is about what a short key and its pointer take.
const leastEntryBytes = 24

// locate returns the survivor that p names, without its entry.
func locate(item index.Item, p *datazone.Pointer) survivor {
	s := survivor{address: p.Address(), size: int32(p.Size), keyLen: uint16(len(item.Key))}
	for run := range p.Runs() {
		s.last = run.End() - 1
	}
	return s
}

func (s *survivor) first() int64 { return s.address / blockdev.BlockSize }

func (s *survivor) stored() view.Entry {
	entry := []byte(s.entry)
	return view.Entry{Key: entry[:s.keyLen], Pointer: entry[s.keyLen:]}
}

// standing orders survivors from the best to the worst: by rank, and then by address.
func (s *survivor) standing() int64 {
	const addressBits = 50
	return s.address - int64(s.rank)<<addressBits
}

// A ranking says how dead the surroundings are of a value with this first and last block.
// Values that it gives zero are not listed.
type ranking func(first, last int64) int

// inSparseBlocks ranks only the values that touch a sparse block.
func inSparseBlocks(ledger *datazone.Ledger) ranking {
	return func(first, last int64) int {
		if dead := max(ledger.Dead(first), ledger.Dead(last)); dead >= datazone.SparseBytes {
			return dead
		}
		return 0
	}
}

// bySegment ranks the values of a whole stretch of the zone alike, so that a list that
// must leave some out still has whole chains.
func bySegment(ledger *datazone.Ledger) ranking {
	segments := ledger.Segments()
	return func(first, last int64) int { return max(segments.Dead(first), segments.Dead(last)) }
}

// sparseFirst is bySegment, but it also finds the sparse blocks that lie among dense ones.
func sparseFirst(ledger *datazone.Ledger) ranking {
	sparse, segment := inSparseBlocks(ledger), bySegment(ledger)
	return func(first, last int64) int { return max(sparse(first, last), segment(first, last)) }
}

// A list is the best-ranked survivors that fit in a limit of memory, in no order.
type list struct {
	survivors    []survivor
	bytes, limit int64
	// partial says that some were left out: those whose standing is past worst.
	partial bool
	worst   int64
}

// add lists a value if its rank is good enough. The list may then be over its limit.
func (l *list) add(item index.Item, p *datazone.Pointer, rank ranking) {
	s := locate(item, p)
	s.rank = uint16(rank(s.first(), s.last))
	if s.rank == 0 || l.partial && s.standing() > l.worst {
		return
	}
	s.entry = string(item.Key) + string(item.Loc)
	l.survivors = append(l.survivors, s)
	l.bytes += int64(len(s.entry)) + survivorOverhead
}

// dropWorst drops a third of the list.
func (l *list) dropWorst() {
	standings := make([]int64, len(l.survivors))
	for i := range standings {
		standings[i] = l.survivors[i].standing()
	}
	slices.Sort(standings)
	l.partial, l.worst = true, standings[(2*len(standings)-1)/3]
	l.survivors = slices.DeleteFunc(l.survivors, func(s survivor) bool {
		drop := s.standing() > l.worst
		if drop {
			l.bytes -= int64(len(s.entry)) + survivorOverhead
		}
		return drop
	})
}

// sweep lists survivors. The ledger knows which blocks have dead bytes but not whose
// values are in them, so it reads the whole index. When the list is first full, it is shown to
// enough, if that is set, which may end the sweep with errEnough.
func (m *Mover) sweep(rankBy func(*datazone.Ledger) ranking, pause func(), enough func([]survivor) bool) (*list, error) {
	// A value in blocks that the volume gains during the sweep fails to parse, and is left out.
	zone, ledger := m.Store.Zone(), m.Store.Ledger()
	found := &list{limit: max(ListBytes, ledger.Usage().IndexBlocks*blockdev.BlockSize/64)}
	found.survivors = make([]survivor, 0, min(m.Store.Totals().Keys, found.limit/(survivorOverhead+leastEntryBytes)))
	rank, pages := rankBy(ledger), 0
	err := m.Store.Walk(index.Query{}, func(items []index.Item, _ *index.DamageError) error {
		for _, item := range items {
			if p, err := zone.Parse(item.Loc); err == nil && p.Shared() {
				found.add(item, &p, rank)
			}
			if found.bytes <= found.limit {
				continue
			}
			if !found.partial && enough != nil && enough(found.survivors) {
				return errEnough
			}
			found.dropWorst()
		}
		pages++
		if pages%pagesBetweenPauses == 0 {
			pause()
		}
		return m.Health.Admit()
	})
	return found, err
}
