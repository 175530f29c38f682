package tiers

import (
	"errors"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// walkBudgetBytes leaves room for the leaf and the chunks that a scan is merging.
const walkBudgetBytes = 8 << 20

// Walk reads the tree that was saved as root, in key order. It holds only the
// pages above the leaf that it is reading. If the root has tiers, it names all blobs
// before the first entry, and the entries take about the memory of an open index
// under its smallest budget.
func Walk(l tree.Loader, root []byte, v tree.Visitor) error {
	return tree.Walk(l, root, v, func(w *tree.Walker, directory tree.Copies) error {
		return (&tierWalker{Walker: w, loader: l}).tiers(root, directory)
	})
}

// A tierWalker goes on with a walk whose root has tiers.
type tierWalker struct {
	*tree.Walker
	loader  tree.Loader
	scratch workspace
}

// tiers is Walk for a root that has them.
func (w *tierWalker) tiers(root []byte, directory tree.Copies) error {
	runSet, err := readRunSet(w.loader, directory, &w.scratch)
	if err != nil {
		return w.Unreadable(core.Span{Lo: "", Hi: core.Beyond}, err)
	}
	for _, ref := range runSet.leftover {
		if err := w.Reached(ref); err != nil {
			return err
		}
	}
	if _, err := readLeftover(w.loader, runSet.leftover, &w.scratch); err != nil {
		return w.Unreadable(core.Span{Lo: "", Hi: core.Beyond}, err)
	}
	v := w.Visitor
	if v.Entry != nil { // The scan reads the leaves and chunks, and meets their damage in its place.
		w.SkipLeaves()
	}
	for _, p := range runSet.partitions {
		if err := w.partition(p); err != nil {
			return err
		}
	}
	if err := w.VisitTree(); err != nil || v.Entry == nil {
		return err
	}
	x, err := OpenTiered(w.loader, root, TieredOptions{BudgetBytes: walkBudgetBytes})
	if err != nil {
		return err
	}
	defer x.Close()
	if err := x.walkEntries(v); err != nil || v.Superseded == nil {
		return err
	}
	s := x.Snapshot()
	defer s.Release()
	return s.allSuperseded(v.Superseded)
}

func (w *tierWalker) partition(p *partition) error {
	if p.filter != nil {
		if err := w.filter(p.filter); err != nil {
			return err
		}
	}
	for _, r := range p.runs {
		if err := w.filter(r.filter); err != nil {
			return err
		}
		if err := w.VisitChunks(r.chunks); err != nil {
			return err
		}
	}
	return nil
}

func (w *tierWalker) filter(f *filter) error {
	if err := w.Reached(f.ref); err != nil || w.BadFilter == nil {
		return err
	}
	blob, err := w.loader.Load([]byte(f.ref), w.scratch.blob)
	if err == nil {
		w.scratch.blob, err = blob, f.check(blob)
	}
	if errors.Is(err, core.ErrDamaged) {
		return w.BadFilter(err)
	}
	return err
}

func (x *Tiered) walkEntries(v tree.Visitor) error {
	var q tree.Query
	var p tree.Page
	for more := true; more; q = q.After(&p) {
		var err error
		more, err = x.Scan(q, &p)
		for _, item := range p.Items {
			if err := v.Entry(item.Key, item.Loc); err != nil {
				return err
			}
		}
		var damage *core.DamageError
		if errors.As(err, &damage) {
			err = nil
			if v.Damage != nil {
				err = v.Damage(damage)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
