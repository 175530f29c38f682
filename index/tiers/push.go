package tiers

import (
	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// Under a budget, a checkpoint writes the leaves that it has changed ahead of their
// pages once they take this part of it, so that they can be evicted.
const (
	spillShare    = 16
	minSpillBytes = 256 << 10
)

// eachWindow visits the changes that the frozen buffer and p's runs hold. A visit that fails is made again.
func (m *compaction) eachWindow(p *partition, why purpose, visit func(*window) error) error {
	only, w := m.only(p), windowPool.Get().(*window)
	defer windowPool.Put(w)
	for at := p.Lo; at < p.Hi; at = string(w.hi) {
		err := m.must(func() error {
			w.start(core.Span{Lo: at, Hi: p.Hi}, why)
			if err := only.fill(w); err != nil {
				return err
			}
			return visit(w)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// moveDown makes a window's changes in the tree.
func (m *compaction) moveDown(w *window) error {
	if w.damage != nil {
		if err := m.t.RecordLoss(core.Span{Lo: string(w.lo), Hi: string(w.hi)}, w.doubtful); err != nil {
			return err
		}
	}
	return m.applySpilling(w.items)
}

// applySpilling is apply within the budget, though each change may touch a leaf of its own.
func (m *compaction) applySpilling(items []tree.Item) error {
	for len(items) > 0 {
		// A second try starts from the same item, and the leaves before the fence have theirs.
		if m.t.IsSpilled(items[0].Key) {
			items = items[1:]
			continue
		}
		if err := m.spillIfLarge(items[0].Key, 2); err != nil {
			return err
		}
		done, err := m.t.ApplySome(items)
		if err != nil {
			return err
		}
		items = items[done:]
	}
	return nil
}

// spillIfLarge spills the leaves before key's, if the changed ones take this many times their share.
func (m *compaction) spillIfLarge(key []byte, times int64) error {
	t := m.t
	budget := t.Budget()
	if budget == 0 || string(key) == core.Beyond || t.DirtyBytes()-m.unspilledBytes <= times*max(budget/spillShare, minSpillBytes) {
		return nil
	}
	r, _ := t.Extent(key)
	m.pack(r.Lo)
	if err := t.Spill(r.Lo, m.w, m.Drain); err != nil {
		return err
	}
	m.unspilledBytes = t.DirtyBytes()
	return nil
}

// pack packs the leaves from m.packFrom up to a key, if the checkpoint packs at all.
func (m *compaction) pack(end string) {
	if m.Pack {
		m.t.Pack(core.Span{Lo: m.packFrom, Hi: end}, m.Tidy)
		m.packFrom = end
	}
}
