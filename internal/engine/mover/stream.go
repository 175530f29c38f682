package mover

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A stream hands out this share of [ListBytes] at a time. The leaves that it has just read are then
// still in memory when their values are moved.
const streamShare = 64

// A stream is one sweep of the index, in key order, that hands out the selected values as it meets
// them. Its memory does not depend on how many they are. But the values of one block are met at different
// times, so most blocks become free only near the end of the sweep.
type stream struct {
	selected func(*datazone.Pointer) bool
	// pause lets writers have the processor and the device between two steps.
	pause func()

	// next is the key with which the sweep goes on.
	next []byte
	done bool
	// damage is the first part of the index that could not be read.
	damage error
}

var errEnough = errors.New("enough")

// touches says whether a value has bytes in a selected block.
func touches(p *datazone.Pointer, selected func(block int64) bool) bool {
	for run := range p.Runs() {
		for block := run.Start; block < run.End(); block++ {
			if selected(block) {
				return true
			}
		}
	}
	return false
}

// read returns the next of a stream's values, in the order of their blocks. They are none only if
// the stream is done. check is called after each page of the index, and its error ends the read.
func (m *Mover) read(s *stream, check func() error) (found []survivor, err error) {
	listed, pages := int64(0), 0
	err = m.Store.Walk(index.Query{Start: s.next}, func(items []index.Item, damage *index.DamageError) error {
		zone := m.Store.Zone()
		for _, item := range items {
			p, err := zone.Parse(item.Loc)
			if err != nil || !s.selected(&p) {
				continue
			}
			if listed > ListBytes/streamShare {
				s.next = keyrange.Next(found[len(found)-1].stored().Key)
				return errEnough
			}
			value := locate(item, &p)
			value.entry = string(item.Key) + string(item.Loc)
			found, listed = append(found, value), listed+int64(len(value.entry))+survivorOverhead
		}
		if damage != nil && !damage.Recorded && s.damage == nil {
			s.damage = state.IndexError(damage)
		}
		pages++
		if pages%pagesBetweenPauses == 0 {
			s.pause()
		}
		return check()
	})
	s.done = err == nil
	if errors.Is(err, errEnough) {
		err = nil
	}
	slices.SortFunc(found, func(a, b survivor) int { return cmp.Compare(a.address, b.address) })
	return found, err
}

// chooseForStream returns the blocks for a pass that is a stream, or nil if a list serves better. The sample is a full list.
//
// While the index is in memory, a sweep reads nothing, and a list reads each block once. Otherwise a list
// has the whole index read for a fixed number of values, and a leaf once more for each of them. A stream
// reads a block for each value, and its sweep serves as many as there is room for, which is a share of the volume.
func (m *Mover) chooseForStream(a aim, sample []survivor) *datazone.Selection {
	var sampleBytes int64
	for i := range sample {
		sampleBytes += int64(sample[i].size)
	}
	// The other half of the room is for the writers, since the stream frees little before its end.
	budget := m.Store.Space().Spare(space.Ordinary) * blockdev.BlockSize / 2
	if !m.Store.Index().OverBudget() || budget < sampleBytes {
		return nil
	}
	const valuesInAGroup = 8
	valueBytes := sampleBytes / int64(len(sample))
	chosen := m.Store.Ledger().Deadest(datazone.Choice{
		Within: datazone.Run{Blocks: m.Store.Zone().Blocks}, GroupBlocks: datazone.BlocksFor(valuesInAGroup * valueBytes), EdgeBytes: valueBytes,
		MaxCost: a.maxCost, GoalBytes: cmp.Or(a.goal, math.MaxInt64), BudgetBytes: budget,
	})
	if chosen.MoveBytes < sampleBytes {
		return nil
	}
	return chosen
}

// advanceStream makes the next batch of moves of a pass that is a stream, or ends the pass. A stream must leave the
// mover's part of the reserve, because a list needs that to go on if the stream has to stop before its gain.
func (m *Mover) advanceStream() {
	ps := m.pass
	n, small, err := m.makeRoomForBatch(ps.moves, space.Replacing)
	ps.abandoned = small || n == 0
	if err == nil && !ps.abandoned {
		err = m.moveNext(ps, n)
	}
	if errors.Is(err, fault.ErrFull) {
		return // The next call measures the room again.
	}
	if err == nil && len(ps.moves) == 0 && !ps.stream.done {
		ps.moves, err = m.read(ps.stream, m.Health.Admit)
	}
	if err != nil || ps.abandoned || len(ps.moves) == 0 {
		m.end(err)
	}
}
