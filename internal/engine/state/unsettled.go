package state

import (
	"errors"
	"math"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/journal"
)

// Once the index is larger than its budget, looking up what a write replaces would read a leaf for most
// writes. So writes are blind: the replaced entry stays in the ledger and the totals until a checkpoint
// brings the two entries together. index/tiers/unsettled.go has the invariant. It holds across a crash because:
//
//   - A checkpoint takes the entries that it reports out of the space map that it saves. The live ledger
//     lets go of them only when both superblock copies name that checkpoint.
//   - Replay makes a write blind only if a note says that it was. Otherwise replay looks up what the write replaced.
//     So replay frees at least what the engine had freed, and each value once. The last commits are an exception
//     if they show that nothing which they freed was reused: see [State.replayTail].

const (
	// A write of a value this large looks up what it replaces, which is probably as large.
	maxBlindValueBytes = 32 << 10
	// Superseded values may take about this part of the space of all values.
	supersededShare = 4
)

// noteOfBlind is the field of a [journal.Note] for a blind write. No pointer starts with these bytes.
var noteOfBlind = []byte{0, 0xff}

// BlindAfterWrites is how many writes must come in a burst before they are blind. Settling a few writes would
// rewrite a partition for each, which costs far more than looking them up. Tests lower it.
var BlindAfterWrites int64 = 1000

// A burst measures how many writes have come lately. It forgets twice BlindAfterWrites of them in a second.
type burst struct {
	writes int64
	at     time.Duration
}

func (b *burst) add(writes int) int64 {
	now := meter.Now()
	forgotten := int64((now - b.at).Seconds() * float64(2*BlindAfterWrites))
	if forgotten > 0 {
		b.writes, b.at = max(0, b.writes-forgotten), now
	}
	b.writes = min(b.writes+int64(writes), 2*BlindAfterWrites)
	return b.writes
}

// WillBeBlind says whether so many writes, if they came now, would not look up what they replace.
func (s *State) WillBeBlind(writes int) bool { return int64(writes) >= s.untilBlind.Load() }

// BlindCommits counts the commits that could be blind.
func (s *State) BlindCommits() uint64 { return s.blindCommits.Load() }

// chooseBlind decides whether the writes of the parsed commit may be blind. It needs the lock.
func (s *State) chooseBlind() {
	b, until := &s.books, int64(math.MaxInt64)
	if s.tree.OverBudget() && !b.lossy() && hasRoomToDefer(s.space.Pressure(), b.totals.Keys, s.tree.Unsettled()) {
		until = max(0, BlindAfterWrites-s.burst.add(len(b.records)))
	}
	// The writers may have gone by the last commit's figure.
	was := s.untilBlind.Load()
	b.blind, b.prefetches = until == 0, was != math.MaxInt64
	if was != until {
		s.untilBlind.Store(until)
	}
	if b.blind && len(b.records) > 0 {
		s.blindCommits.Add(1)
	}
}

// hasRoomToDefer says whether more writes may leave their old values in place. It takes each of those to be of the average size.
func hasRoomToDefer(p space.Pressure, keys, unsettled int64) bool {
	values := p.Usage.Blocks - p.Usage.IndexBlocks
	blocksPerKey := float64(values) / float64(max(keys, 1))
	superseded := int64(blocksPerKey * float64(unsettled))
	if p.First != nil || blocksPerKey*blockdev.BlockSize >= maxBlindValueBytes || superseded > values/supersededShare {
		return false
	}
	return p.CanGrow || p.Spare > 2*superseded+p.Usage.IndexBlocks/8
}

// mayBeBlind says whether a record does not have to learn what it replaces.
func (s *books) mayBeBlind(i int) bool {
	kind := s.records[i].Kind
	return s.blind && (kind == journal.Delete || kind == journal.Put && s.pointers[i].Size < maxBlindValueBytes)
}

// mayFallBackToBlind says whether a record that has failed to read the index is to be blind after all, so that no blob has to be
// given up for it. While the index is over its budget, a write may have been admitted without the read that would have refused it.
func (s *books) mayFallBackToBlind(i int, failure error) bool {
	var unreadable *unreadableError
	kind := s.records[i].Kind
	return !s.replaying && (kind == journal.Put || kind == journal.Delete) && s.tree.OverBudget() && errors.As(failure, &unreadable)
}

// applyBlind applies a put or a delete without reading the index, and returns the field for its note.
func (s *books) applyBlind(i int) (noted []byte, err error) {
	r := &s.records[i]
	var entry []byte
	if r.Kind == journal.Put {
		entry = s.entry(r, nil)
	}
	old, settled, err := s.tree.PutBlind(r.Key, entry, s.old)
	if s.old = old; err != nil {
		return nil, err
	}
	if noted = old; !settled {
		noted = noteOfBlind
	}
	return noted, s.account(i, old)
}

// prefetch loads together the blobs that the records from one place up to another will read.
func (s *books) prefetch(from, to int) {
	s.keys = s.keys[:0]
	for i := from; i < to; i++ {
		if r := &s.records[i]; r.Kind != journal.DeleteRange && !s.mayBeBlind(i) && !s.tree.AtHand(r.Key) {
			s.keys = append(s.keys, r.Key)
		}
	}
	if len(s.keys) > 1 {
		_ = s.tree.Prefetch(s.keys) // The records meet any error again.
	}
}

// settled is what a checkpoint has found to be superseded.
type settled struct {
	totals superblock.Totals
	// pointers has a field for each of those values that lies in blocks.
	pointers []byte
}

// supersede takes an entry out of what a checkpoint saves, and notes it for the live state.
func (c *Checkpoint) supersede(zone datazone.Zone, key, entry []byte) error {
	p, err := c.settled.add(zone, key, entry)
	if err != nil {
		return err
	}
	if count(&c.Superblock.Totals, key, &p, -1); p.Blocks() > 0 {
		_, err = c.Ledger.Release(&p, nil)
	}
	return err
}

// add notes a superseded entry for the live state, and returns its pointer.
func (s *settled) add(zone datazone.Zone, key, entry []byte) (datazone.Pointer, error) {
	p, err := zone.Parse(entry)
	if err != nil {
		return p, err
	}
	if count(&s.totals, key, &p, +1); p.Blocks() > 0 {
		s.pointers = wire.AppendField(s.pointers, stamp.Skip(entry))
	}
	return p, nil
}

// releaseSettled takes what a durable checkpoint has settled out of the live state, and lists the blocks
// that this frees in the books. It needs the lock.
func (s *State) releaseSettled(done *settled) error {
	b := &s.books
	b.totals.Keys -= done.totals.Keys
	b.totals.KeyBytes -= done.totals.KeyBytes
	b.totals.ValueBytes -= done.totals.ValueBytes
	b.freed = b.freed[:0]
	for r := wire.NewReader(done.pointers); len(r.Rest()) > 0; {
		p, err := b.zone.Parse(r.Field())
		if err == nil {
			err = b.release(&p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WentBlind receives when the index may have gained its first unsettled write.
func (s *State) WentBlind() <-chan struct{} { return s.wentBlind }

// signalUnsettled needs the lock. It signals once for each checkpoint at the most, so that it wakes nobody for each commit.
func (s *State) signalUnsettled() {
	if s.signalledIn == s.last.sb.Epoch || s.tree.Unsettled() == 0 {
		return
	}
	s.signalledIn = s.last.sb.Epoch
	s.wentBlind.Raise()
}
