package untorn

import (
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

// An entry is a key of a snapshot. Its slices are valid only during its visit.
type entry struct{ key, pointer, value []byte }

// each visits the intact entries in key order, and tells damaged of the others.
// An error from either ends it.
func (s *snapshot) each(visit func(entry) error, damaged func(Damage) error) error {
	report := func(d Damage) error {
		if err := s.interrupted(); err != nil {
			return err
		}
		return damaged(d)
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
			if err == nil {
				err = malformed[i]
			}
			if err != nil {
				return report(valueDamage(items[i].Key, err))
			}
			if err := s.ctx.Err(); err != nil {
				return err
			}
			return visit(entry{items[i].Key, items[i].Loc, value})
		})
		if err == nil && damage != nil {
			err = report(indexDamage(damage))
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
