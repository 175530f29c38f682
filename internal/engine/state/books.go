package state

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/invariant"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/journal"
)

const (
	// warmRecords is how many records' parts of the index fit the processor's cache with ease.
	warmRecords = 64
	// maxIdleRecords bounds the scratch memory that one huge batch leaves behind.
	maxIdleRecords = 32 << 10
)

// books are what the commits so far add up to, and what a checkpoint saves. They
// change only through apply, the same way live and in replay.
type books struct {
	zone     datazone.Zone
	tree     *index.Tiered
	loader   *Loader
	ledger   *datazone.Ledger
	totals   superblock.Totals
	followed superblock.Followed
	history  *history.Log
	// unreliable says that the ledger is known to be wrong, so that its complaints
	// mean nothing. A store in this state is never written to.
	unreliable bool
	// missed says that a move, a sweep or an earlier Open met damaged index.
	missed bool
	// replaying says that the commit being applied has been applied before, by an engine that then crashed.
	replaying bool
	// unstamped says that the journal which is replayed is of format 1 or 2. Its puts get no version,
	// since those formats kept no room in the index for one.
	unstamped bool
	// blind says that the commit being applied need not read the index to learn what it replaces.
	blind bool
	// prefetches says that nobody has loaded the index for the commit being applied.
	prefetches bool
	// version is that of the commit being applied.
	version uint64
	// begun has the sweeps that the commit's large range deletes have left unfinished. Replay finishes each at once.
	begun []*sweep

	// seq is the last commit's last journal block, and written that of the last that was not empty.
	seq, written uint64
	confirmed    journal.Confirmation

	scratch
}

// scratch holds the commit being applied, and keeps its memory for the next.
type scratch struct {
	records  []journal.Record
	pointers []datazone.Pointer
	freed    []datazone.Run
	old      []byte
	entries  []byte
	// note is the [journal.Note.Replaced] of the records so far.
	note    []byte
	keys    [][]byte
	ordered []index.Item
}

func (s *scratch) shrink() {
	if max(cap(s.records), cap(s.freed)) > maxIdleRecords {
		*s = scratch{}
	}
}

func (s *books) forSpace() space.Books {
	return space.Books{
		Confirmed: s.confirmed.Twice, Usage: s.ledger.Usage(), Index: s.tree.Bound(), Tiered: !s.tree.Flat(), LogBlocks: s.history.Blocks(),
		LiveBytes: s.totals.KeyBytes + s.totals.ValueBytes,
	}
}

// parse decodes a commit's records and, beside each, its pointer if it has one.
func (s *scratch) parse(zone datazone.Zone, records []byte) (err error) {
	s.records, err = journal.ParseRecords(s.records[:0], records, MaxKeyBytes)
	s.pointers = s.pointers[:0]
	for i := 0; i < len(s.records) && err == nil; i++ {
		var p datazone.Pointer
		if r := &s.records[i]; r.Kind.HasValue() {
			p, err = zone.Parse(r.Pointer)
		}
		s.pointers = append(s.pointers, p)
	}
	return err
}

// entry returns what a put or a move makes its key's entry in the index. It is valid until s.entries is emptied.
func (s *books) entry(r *journal.Record, replaced []byte) []byte {
	start := len(s.entries)
	s.entries = r.AppendEntry(s.entries, s.version, replaced)
	return s.entries[start:len(s.entries):len(s.entries)]
}

// apply makes the changes of a durable commit that has been parsed, and leaves the
// blocks that they free in s.freed. Replay passes blocks, to mark the commit's as taken,
// and what a later commit has noted of it, if anything.
func (s *books) apply(c *Commit, blocks *datazone.Space, noted []byte) error {
	if err := s.claim(blocks); err != nil && !s.unreliable {
		return err
	}
	if err := s.noteFollowed(); err != nil {
		return err
	}
	s.replaying = blocks != nil
	if s.version = c.Last; s.replaying && s.unstamped {
		s.version = 0
	}
	s.freed, s.note = s.freed[:0], s.note[:0]
	if noted != nil && s.lossy() {
		noted = nil // Replay may have dropped a move, and freed the value that the note names.
	}
	known := wire.NewReader(noted)
	for i := 0; i < len(s.records); {
		done, err := 0, error(nil)
		if noted == nil {
			done, err = s.putOrdered(i)
		}
		if done == 0 && err == nil {
			done = min(warmRecords, len(s.records)-i)
			err = s.applyEach(i, i+done, noted != nil, &known)
		}
		if i += done; err != nil {
			return err
		}
	}
	if noted != nil && (!known.OK() || len(known.Rest()) > 0) {
		return fault.Corrupt("a later commit's note does not fit its records")
	}
	s.logDeletes(c.Last)
	s.seq, s.confirmed = c.Last, s.confirmed.After(c.Confirmed)
	if len(s.records) > 0 {
		s.written = s.seq
	}
	invariant.Check(s.confirmed.Once < c.First, "a commit confirms only those before it")
	return nil
}

// applyEach applies the records from one place up to another. If they are noted, known says what each one replaced.
func (s *books) applyEach(from, to int, noted bool, known *wire.Reader) (err error) {
	if s.prefetches {
		s.prefetch(from, to)
	}
	s.warm(s.records[from:to])
	s.entries = s.entries[:0]
	for i := from; i < to && err == nil; i++ {
		var old []byte
		switch note := known.Field(); {
		case noted && bytes.Equal(note, noteOfBlind) && s.records[i].Kind <= journal.Delete:
			_, err = s.applyBlind(i)
		case noted && s.records[i].Kind != journal.DeleteRange:
			err = s.applyNoted(i, note)
		case s.mayBeBlind(i) && !s.tree.CheapToSettle(s.records[i].Key):
			old, err = s.applyBlind(i)
		default:
			old, err = s.applyInsisting(i)
		}
		s.addNote(i, old)
	}
	return err
}

// putOrdered applies the records from a place on, for as long as they are puts in key order that go to
// one leaf. It returns how many those were, which is none unless they were many.
func (s *books) putOrdered(from int) (done int, err error) {
	s.ordered = s.ordered[:0]
	for i, size := from, 0; i < len(s.records) && size < index.MaxTogetherBytes; i++ {
		r := &s.records[i]
		size += len(r.Key) + len(r.Pointer) + journal.RecordOverhead
		if r.Kind != journal.Put || i > from && bytes.Compare(s.records[i-1].Key, r.Key) >= 0 {
			break
		}
		s.ordered = append(s.ordered, index.Item{Key: r.Key})
	}
	if len(s.ordered) < index.MinTogether {
		return 0, nil
	}
	s.entries = s.entries[:0]
	for i := range s.ordered {
		s.ordered[i].Loc = s.entry(&s.records[from+i], nil)
	}
	replaced := s.tree.PutOrdered(s.ordered)
	for i := 0; i < len(replaced) && err == nil; i++ {
		s.addNote(from+i, replaced[i].Loc)
		err = s.account(from+i, replaced[i].Loc)
	}
	return len(replaced), err
}

// claim counts all of a commit's values before any record is applied. A block must
// not look empty because its first value was overwritten before its last was counted.
func (s *books) claim(blocks *datazone.Space) (first error) {
	note := func(err error) {
		if first == nil {
			first = err
		}
	}
	// After a loss of index, replay finds blocks in use whose owners were overwritten.
	evict := blocks != nil && s.lossy()
	for i := 0; evict && i < len(s.pointers); i++ {
		s.ledger.Evict(&s.pointers[i])
	}
	for i := range s.pointers {
		if blocks != nil {
			if taken := blocks.Occupy(s.ledger, &s.pointers[i]); !evict {
				note(taken)
			}
		}
		note(s.ledger.Claim(&s.pointers[i]))
	}
	return first
}

// warm has the index fetch what some records will touch, so that they wait for
// main memory together rather than one after another.
func (s *books) warm(records []journal.Record) {
	if len(records) > 1 {
		s.keys = s.keys[:0]
		for i := range records {
			s.keys = append(s.keys, records[i].Key)
		}
		s.tree.Warm(s.keys)
	}
}

// lossy says that a record has met damaged index, and so may have left the value
// that it replaced in the ledger. The next writable Open recounts.
func (s *books) lossy() bool { return s.missed || s.tree.Stats().Losses > 0 }

// applyInsisting applies a record even if the index under it is on a bad sector.
func (s *books) applyInsisting(i int) (old []byte, err error) {
	old, err = s.applyRecord(i)
	if err != nil && s.mayFallBackToBlind(i, err) {
		return s.applyBlind(i)
	}
	if err != nil {
		err = s.loader.insist(err, func() (err error) {
			old, err = s.applyRecord(i)
			return err
		})
	}
	return old, err
}

// addNote adds what a record has replaced to the commit's note. Replay needs only the size of an inline
// value, and needs the stamp only for a move.
func (s *books) addNote(i int, old []byte) {
	var short [1 + binary.MaxVarintLen64]byte
	if s.records[i].Kind != journal.Move {
		old = datazone.WithoutValue(stamp.Skip(old), short[:0])
	}
	s.note = wire.AppendField(s.note, old)
}

// applyRecord returns the pointer that the record replaced, if any. It may be called
// again for a record that has failed to read the index.
func (s *books) applyRecord(i int) (old []byte, err error) {
	r := &s.records[i]
	switch r.Kind {
	case journal.Followed:
		return nil, nil
	case journal.DeleteRange:
		return nil, s.deleteRange(r.Key, keyrange.End(r.Arg))
	case journal.Delete:
		s.old, _, err = s.tree.Delete(r.Key, s.old)
	case journal.Put:
		s.old, _, err = s.tree.Put(r.Key, s.entry(r, nil), s.old)
	case journal.Move:
		err = s.move(r)
		if errors.Is(err, index.ErrDamaged) {
			return nil, s.missMove(i, err)
		}
	}
	if err != nil {
		return nil, err
	}
	return s.old, s.account(i, s.old)
}

// move leaves the pointer that it replaced in s.old, and nothing if it came too late.
func (s *books) move(r *journal.Record) error {
	now, found, err := s.tree.Get(r.Key, s.old)
	s.old = now[:0]
	if found && r.Moves(now) {
		// The put may meet damage that the lookup did not, and then names nothing that it replaced.
		_, _, err = s.tree.Put(r.Key, s.entry(r, now), nil)
		s.old = now
	}
	return err
}

// missMove is for a move that cannot learn whether it came too late. Both copies of its
// value stay in the ledger until a recount, since a later replay may be able to tell.
//
// The live engine drops the move. Replay cannot know whether that engine made it and then
// reused the old blocks, or dropped it and reused the new. So it marks the key as lost,
// which hides the old entry even if its blob can be read again.
func (s *books) missMove(i int, cause error) error {
	s.missed = true
	var damage *index.DamageError
	if !s.replaying || errors.As(cause, &damage) && damage.Recorded {
		return nil
	}
	return s.tree.Set(s.records[i].Key, datazone.AppendLost(stamp.Stamp{Version: s.version}.Append(nil), s.pointers[i].Size))
}

// applyNoted is applyRecord for one whose result is known. It reads no index.
func (s *books) applyNoted(i int, old []byte) error {
	if r := &s.records[i]; r.Kind == journal.Put || len(old) > 0 {
		var entry []byte
		if r.Kind.HasValue() {
			entry = s.entry(r, old)
		}
		if err := s.tree.Set(r.Key, entry); err != nil {
			return err
		}
	}
	return s.account(i, old)
}

// account books a put, a delete or a move that has replaced old, which may be empty.
func (s *books) account(i int, old []byte) error {
	r := &s.records[i]
	if r.Kind == journal.Move && len(old) == 0 {
		return s.release(&s.pointers[i])
	}
	if r.Kind.HasValue() {
		count(&s.totals, r.Key, &s.pointers[i], +1)
	}
	if len(old) == 0 {
		return nil
	}
	return s.forget(r.Key, old)
}

func (s *books) deleteRange(start, end []byte) error {
	if end != nil && bytes.Compare(start, end) >= 0 {
		return nil
	}
	var unaccounted error
	before, err := s.tree.DeleteRange(start, end, func(key, pointer []byte) {
		if err := s.forget(key, pointer); unaccounted == nil {
			unaccounted = err
		}
	})
	switch {
	case unaccounted != nil:
		return unaccounted
	case before != nil:
		return s.beginSweep(before, start, end)
	}
	return err
}

// forget accounts for an entry that has left the index.
func (s *books) forget(key, pointer []byte) error {
	p, err := s.zone.Parse(pointer)
	if err != nil {
		return err
	}
	count(&s.totals, key, &p, -1)
	return s.release(&p)
}

func (s *books) release(p *datazone.Pointer) (err error) {
	s.freed, err = s.ledger.Release(p, s.freed)
	if s.unreliable {
		return nil
	}
	return err
}

func count(t *superblock.Totals, key []byte, p *datazone.Pointer, sign int64) {
	t.Keys += sign
	t.KeyBytes += sign * int64(len(key))
	t.ValueBytes += sign * p.Size
}
