package untorn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/journal"
)

// warmRecords is how many records' parts of the index fit the processor's cache with ease.
const warmRecords = 64

// state is what the commits so far add up to, and what a checkpoint saves. It
// changes only through apply, the same way live and in replay.
type state struct {
	zone   datazone.Zone
	tree   *index.Tree
	ledger *datazone.Ledger
	totals superblock.Totals
	// unreliable says that the ledger is known to be wrong, so that its complaints
	// mean nothing. An engine in this state never writes.
	unreliable bool
	moveLost   bool

	// commits counts those since Open, and seq is the last one's last block.
	commits, seq uint64
	// written is the last block of the last commit that was not empty.
	written uint64
	// confirmed[0] is what the last commit confirms, and confirmed[1] what the one before does too.
	confirmed [2]uint64

	// These hold the commit being applied, and keep their memory for the next.
	records  []journal.Record
	pointers []datazone.Pointer
	replaced []replacement
	freed    []datazone.Run
	old      []byte
	keys     [][]byte
}

// A replacement is a record that overwrote a value.
type replacement struct {
	record int
	old    cache.Key
}

// progress is the part of the state that admission and statistics need.
type progress struct {
	seq, written uint64
	confirmed    [2]uint64
	totals       superblock.Totals
	usage        datazone.Usage
}

func (s *state) progress() progress {
	return progress{seq: s.seq, written: s.written, confirmed: s.confirmed, totals: s.totals, usage: s.ledger.Usage()}
}

// parse decodes a commit's records and, beside each, its pointer if it has one.
func (s *state) parse(c *journal.Commit) (err error) {
	if s.records, err = journal.ParseRecords(s.records[:0], c.Records, MaxKeySize); err != nil {
		return err
	}
	s.pointers = s.pointers[:0]
	for i := range s.records {
		var p datazone.Pointer
		if r := &s.records[i]; r.Kind.HasValue() {
			if p, err = s.zone.Parse(r.Pointer); err != nil {
				return err
			}
		}
		s.pointers = append(s.pointers, p)
	}
	return nil
}

// apply makes a durable commit's changes, and returns the blocks that they free.
// In replay, space is to mark the commit's blocks as taken.
func (s *state) apply(c *journal.Commit, space *datazone.Space) ([]datazone.Run, error) {
	if err := s.parse(c); err != nil {
		return nil, err
	}
	if err := s.claim(space); err != nil && !s.unreliable {
		return nil, err
	}
	s.freed, s.replaced = s.freed[:0], s.replaced[:0]
	for i := range s.records {
		if i%warmRecords == 0 {
			s.warm(s.records[i:min(i+warmRecords, len(s.records))])
		}
		if err := s.applyRecord(i); err != nil {
			return nil, err
		}
	}
	s.seq, s.confirmed = c.Last(), [2]uint64{c.Confirmed, min(c.Confirmed, s.confirmed[0])}
	if len(s.records) > 0 {
		s.written = s.seq
	}
	return s.freed, nil
}

// claim counts all of a commit's values before any record is applied. A block must
// not look empty because its first value was overwritten before its last was counted.
func (s *state) claim(space *datazone.Space) (err error) {
	evict := space != nil && s.lossy()
	for i := 0; evict && i < len(s.pointers); i++ {
		s.ledger.Evict(&s.pointers[i])
	}
	for i := range s.pointers {
		if space != nil {
			if taken := space.Occupy(s.ledger, &s.pointers[i]); !evict {
				err = cmp.Or(err, taken)
			}
		}
		err = cmp.Or(err, s.ledger.Claim(&s.pointers[i]))
	}
	return err
}

// warm has the index fetch what some records will touch, so that they wait for
// main memory together rather than one after another.
func (s *state) warm(records []journal.Record) {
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
func (s *state) lossy() bool { return s.moveLost || s.tree.Stats().Losses > 0 }

func (s *state) applyRecord(i int) error {
	switch r := &s.records[i]; r.Kind {
	case journal.Move:
		now, found, err := s.tree.Peek(r.Key, s.old)
		if errors.Is(err, index.ErrDamaged) {
			s.moveLost = true
		} else if err != nil {
			return err
		}
		if !found || !bytes.Equal(now, r.Arg) {
			return s.release(&s.pointers[i])
		}
		return s.put(i)
	case journal.Put:
		return s.put(i)
	case journal.Delete:
		old, found, err := s.tree.Delete(r.Key, s.old)
		if err == nil && found {
			_, err = s.forget(r.Key, old)
		}
		return err
	default:
		return s.deleteRange(r.Key, rangeEnd(r.Arg))
	}
}

func (s *state) put(i int) error {
	r := &s.records[i]
	old, found, err := s.tree.Put(r.Key, r.Pointer, s.old)
	if err != nil {
		return err
	}
	count(&s.totals, r.Key, &s.pointers[i], +1)
	if !found {
		return nil
	}
	s.old = old
	p, err := s.forget(r.Key, old)
	s.replaced = append(s.replaced, replacement{record: i, old: cacheKey(&p)})
	return err
}

func (s *state) deleteRange(start, end []byte) error {
	if end != nil && bytes.Compare(start, end) >= 0 {
		return nil
	}
	var first error
	err := s.tree.DeleteRange(start, end, func(key, pointer []byte) {
		_, err := s.forget(key, pointer)
		first = cmp.Or(first, err)
	})
	return cmp.Or(err, first)
}

// forget accounts for an entry that has left the index.
func (s *state) forget(key, pointer []byte) (datazone.Pointer, error) {
	p, err := s.zone.Parse(pointer)
	if err != nil {
		return p, err
	}
	count(&s.totals, key, &p, -1)
	return p, s.release(&p)
}

func (s *state) release(p *datazone.Pointer) (err error) {
	if s.freed, err = s.ledger.Release(p, s.freed); s.unreliable {
		return nil
	}
	return err
}

func count(t *superblock.Totals, key []byte, p *datazone.Pointer, sign int64) {
	t.Keys += sign
	t.KeyBytes += sign * int64(len(key))
	t.ValueBytes += sign * p.Size
}

// rangeEnd turns a record's empty end into the index's nil: no bound.
func rangeEnd(arg []byte) []byte {
	if len(arg) == 0 {
		return nil
	}
	return arg
}

// prefetchRecord loads what applying a record will read.
func prefetchRecord(tree *index.Tree, kind journal.Kind, key, arg []byte) error {
	if kind == journal.DeleteRange {
		return tree.PrefetchRange(key, rangeEnd(arg))
	}
	return tree.Prefetch(key)
}

// indexError makes the index's damage an ErrCorrupt.
func indexError(err error) error {
	if errors.Is(err, index.ErrDamaged) && !errors.Is(err, ErrCorrupt) {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return err
}
