package untorn

import (
	"cmp"
	"context"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/superblock"
)

// A snapshot is the volume at one journal position, for readers that take long.
// Only the blocks that it reaches are kept from reuse, so writers go on.
type snapshot struct {
	e      *Engine
	ctx    context.Context
	reader *datazone.Reader
	sb     superblock.Superblock
	tree   *index.Snapshot
	ledger *datazone.Ledger
	hold   *datazone.Hold
	at     progress
	// lossy says that the ledger may count values whose keys were lost.
	lossy bool
	// unaccounted counts the blocks that are neither free nor known to be in use.
	unaccounted int64
}

// snapshot takes one. The caller holds checkpoints.mu, so that the index, the
// ledger and the last checkpoint agree on which blobs are stored.
func (e *Engine) snapshot(ctx context.Context) (*snapshot, error) {
	if e.reads.closed.Load() {
		return nil, ErrClosed
	}
	e.applyMu.Lock()
	defer e.applyMu.Unlock()
	if e.torn.Load() {
		return nil, *e.failure.Load()
	}
	s := &snapshot{
		e: e, ctx: ctx, sb: e.checkpoints.sb, tree: e.tree.Snapshot(), ledger: e.state.ledger.Clone(), at: e.state.progress(),
	}
	s.lossy = e.state.lossy()
	s.reader = &datazone.Reader{Dev: gatedDevice{e.dev, &e.reads}, Zone: e.reader.Zone, Mishaps: e.reader.Mishaps}
	e.mu.Lock()
	defer e.mu.Unlock()
	s.hold = e.space.Hold(e.state.ledger.Clone())
	s.unaccounted = e.reader.Zone.Blocks - e.space.Free() - e.space.Waiting() - e.space.Held() -
		s.at.usage.Blocks - e.inFlightBlocks - e.reserve.mapBlocks - e.reserve.taken
	return s, nil
}

func (s *snapshot) release() {
	if pin, err := s.e.reads.enter(); err == nil { // Otherwise Close frees it.
		s.tree.Release()
		s.e.reads.leave(pin)
	}
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	s.e.space.Unhold(s.hold)
}

// interrupted says why the snapshot can no longer be read. What looks like damage
// is only that once this has returned nil.
func (s *snapshot) interrupted() error {
	if s.e.reads.closed.Load() {
		return ErrClosed
	}
	s.e.mu.Lock()
	defer s.e.mu.Unlock()
	if !s.e.space.Holding(s.hold) {
		return fmt.Errorf("%w: a checkpoint needed the blocks that this held; make room, or try again with fewer writes", ErrFull)
	}
	return s.ctx.Err()
}

// An entry is a key of a snapshot, or with a nil key a damaged part of its index.
// Its slices are valid only during its visit.
type entry struct {
	key, pointer, value []byte
	// size is the value's length, also if it is damaged.
	size   int64
	damage *Damage
}

// each visits the entries in key order, until visit returns an error.
func (s *snapshot) each(visit func(entry) error) error {
	visitDamaged := func(en entry, d Damage) error {
		if err := s.interrupted(); err != nil {
			return err
		}
		en.damage = &d
		return visit(en)
	}
	var pointers []datazone.Pointer
	return s.e.scan(s.tree, index.Query{}, func(items []index.Item, damage *index.DamageError) error {
		if err := s.interrupted(); err != nil {
			return err
		}
		malformed := map[int]error{}
		pointers = pointers[:0]
		for i := range items {
			p, err := s.reader.Zone.Parse(items[i].Loc)
			if pointers = append(pointers, p); err != nil {
				malformed[i] = err
			}
		}
		err := s.reader.ReadEach(pointers, func(i int, value []byte, err error) error {
			en := entry{key: items[i].Key, pointer: items[i].Loc, size: pointers[i].Size}
			if err = cmp.Or(err, malformed[i]); err != nil {
				return visitDamaged(en, valueDamage(en.key, err))
			}
			if err := s.ctx.Err(); err != nil {
				return err
			}
			en.value = value
			return visit(en)
		})
		if err == nil && damage != nil {
			err = visitDamaged(entry{}, indexDamage(damage))
		}
		return err
	})
}

// A gatedDevice keeps Close waiting for one read at a time, not for a whole backup.
type gatedDevice struct {
	blockdev.Device
	reads *readGate
}

func (d gatedDevice) Read(reqs []blockdev.Request) error {
	pin, err := d.reads.enter()
	if err != nil {
		return err
	}
	defer d.reads.leave(pin)
	return d.Device.Read(reqs)
}
