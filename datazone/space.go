package datazone

import "slices"

// Space hands out free blocks, and takes freed ones back once nothing can still
// need what they hold. A freed block waits for three things in turn:
//
//   - for its commit to be confirmed, since recovery checks the values of unconfirmed
//     commits and must not find that one of them was overwritten;
//   - for the reads that began before it was freed, which the caller tells from later
//     ones by a rising number, their era;
//   - for every [Hold] that reaches it.
type Space struct {
	alloc allocator
	zone  Zone
	// Index blocks have a queue of their own. They need no confirming, and behind a
	// value they could make a checkpoint wait for a commit that is waiting for it.
	values, index waitingQueue
	holds         []*Hold
	lastHold      uint64
	// held is a sparse bitmap, by word, of the freed blocks that only a hold keeps.
	held       map[int64]uint64
	heldBlocks int64
	// emptied queues the regions whose last block was freed. They may since have been used.
	emptied []int64
	// checkpointing says that a checkpoint has its plot and has not ended.
	checkpointing bool
}

// A waitingQueue has the freed runs that are not yet free, oldest first.
type waitingQueue struct {
	lots   []lot
	runs   []Run
	blocks int64
}

// A lot is the runs that one commit or checkpoint freed, and the era in which it did.
type lot struct {
	seq, era uint64
	runs     int
}

// NewSpace makes free what neither the ledger nor the saved map uses.
func NewSpace(l *Ledger, m *SavedMap) (*Space, error) {
	s := &Space{alloc: newAllocator(l), zone: l.zone, held: map[int64]uint64{}}
	for _, run := range m.Runs(l.zone) {
		if err := s.alloc.occupy(run); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Free counts the blocks that can be taken now.
func (s *Space) Free() int64 { return s.alloc.free }

// IsFree says whether a block can be taken now.
func (s *Space) IsFree(block int64) bool { return s.alloc.busy[block/64]>>(block%64)&1 == 0 }

// Waiting counts the freed blocks that time alone will make free.
func (s *Space) Waiting() int64 { return s.values.blocks + s.index.blocks }

// Unconfirmed says whether freed blocks are waiting for a commit past confirmed.
func (s *Space) Unconfirmed(confirmed uint64) bool {
	lots := s.values.lots
	return len(lots) > 0 && lots[len(lots)-1].seq > confirmed
}

// Held counts the freed blocks that only a [Hold] keeps.
func (s *Space) Held() int64 { return s.heldBlocks }

// Occupy takes those of a replayed pointer's blocks that the ledger does not use
// yet. It takes all that it can, and fails if one was not free.
func (s *Space) Occupy(l *Ledger, p *Pointer) (err error) {
	for w := p.walk(); w.next(); {
		if l.Live(w.block) == 0 {
			taken := s.alloc.occupy(Run{w.block, 1})
			if err == nil {
				err = taken
			}
		}
	}
	return err
}

// RetireValues queues the runs that the commit ending at seq freed, in this era.
func (s *Space) RetireValues(runs []Run, seq, era uint64) { s.values.add(runs, seq, era) }

// RetireIndex queues the runs that a durable checkpoint dropped, in this era.
func (s *Space) RetireIndex(runs []Run, era uint64) { s.index.add(runs, 0, era) }

func (q *waitingQueue) add(runs []Run, seq, era uint64) {
	if len(runs) > 0 {
		q.lots, q.runs = append(q.lots, lot{seq, era, len(runs)}), append(q.runs, runs...)
		q.blocks += CountBlocks(runs)
	}
}

// CountBlocks sums the lengths of runs.
func CountBlocks(runs []Run) (blocks int64) {
	for _, run := range runs {
		blocks += run.Blocks
	}
	return blocks
}

// Reclaim frees what was retired by commits up to confirmed, in eras before oldestRead.
func (s *Space) Reclaim(confirmed, oldestRead uint64) {
	for _, q := range []*waitingQueue{&s.values, &s.index} {
		lots, runs := 0, 0
		for ; lots < len(q.lots) && q.lots[lots].seq <= confirmed && q.lots[lots].era < oldestRead; lots++ {
			runs += q.lots[lots].runs
		}
		q.blocks -= CountBlocks(q.runs[:runs])
		s.giveBack(q.runs[:runs])
		q.lots, q.runs = slices.Delete(q.lots, 0, lots), slices.Delete(q.runs, 0, runs)
	}
}

// Occupancy returns the busy share of each of n equal slices of the zone.
func (s *Space) Occupancy(n int) []float64 {
	shares := make([]float64, n)
	for i := range shares {
		from := s.zone.Blocks * int64(i) / int64(n)
		to := max(from+1, s.zone.Blocks*int64(i+1)/int64(n))
		free := int64(0)
		for block := from; block < to; {
			if block%RegionBlocks == 0 && block+RegionBlocks <= to {
				free, block = free+int64(s.alloc.regions[block/RegionBlocks].free), block+RegionBlocks
			} else {
				free, block = free+int64(^s.alloc.busy[block/64]>>(block%64)&1), block+1
			}
		}
		shares[i] = 1 - float64(free)/float64(to-from)
	}
	return shares
}
