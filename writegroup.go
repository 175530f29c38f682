package untorn

import (
	"context"
	"errors"
	"sync"
)

// A WriteGroup starts asynchronous writes, and then waits for exactly those. Make one with
// [Engine.NewWriteGroup]. It is safe for concurrent use, needs no closing, and takes the same
// memory for any number of writes.
//
// A group is not atomic: each write succeeds or fails alone. Use a [Batch] for changes that
// must take effect together. The refusal of a group's write never shows in [Engine.Sync].
type WriteGroup struct {
	engine *Engine

	mu sync.Mutex
	// latest stands for all the writes that were admitted, since commits finish in order.
	latest Pending
	// refused is the error of the first write that was not admitted.
	refused error
}

// NewWriteGroup returns a group with no writes.
func (e *Engine) NewWriteGroup() *WriteGroup { return &WriteGroup{engine: e} }

// PutAsync is [Engine.PutAsync] as part of the group.
func (g *WriteGroup) PutAsync(key, value []byte) Pending {
	return g.add(g.engine.put(key, value, false))
}

// DeleteAsync is [Engine.DeleteAsync] as part of the group.
func (g *WriteGroup) DeleteAsync(key []byte) Pending { return g.add(g.engine.delete(key, false)) }

// ApplyAsync is [Engine.ApplyAsync] as part of the group.
func (g *WriteGroup) ApplyAsync(b *Batch) Pending { return g.add(g.engine.apply(b, false)) }

func (g *WriteGroup) add(p Pending) Pending {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.err == nil {
		g.latest = Pending{engine: g.engine, commit: max(g.latest.commit, p.commit), ranged: g.latest.ranged || p.ranged}
	} else if g.refused == nil {
		g.refused = p.err
	}
	return p
}

// Wait waits for the group's writes so far, and returns nil if all of them are durable and
// visible. Otherwise it returns the first refusal, such as [ErrFull], or the failure of the
// device, or both. A group that has failed stays failed, so start a new one to try again.
func (g *WriteGroup) Wait() error { return g.WaitContext(context.Background()) }

// WaitContext is Wait, but returns ctx.Err() if ctx ends before the outcome of every write
// is known. That does not cancel the writes, which may still take effect.
func (g *WriteGroup) WaitContext(ctx context.Context) error {
	g.mu.Lock()
	latest, refused := g.latest, g.refused
	g.mu.Unlock()
	err := latest.WaitContext(ctx)
	switch {
	case refused == nil, err != nil && errors.Is(err, ctx.Err()):
		return err
	case err == nil, errors.Is(refused, ErrFailed):
		return refused
	}
	return errors.Join(refused, err)
}
