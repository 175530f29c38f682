package untorn

import (
	"context"
	"errors"
	"sync"
)

// A WriteGroup starts asynchronous writes, and then waits for those writes and no others. It lets
// one goroutine keep many writes in flight. Get one from [Engine.NewWriteGroup]. A group is safe
// for concurrent use, does not need to be closed, and uses the same amount of memory for any number
// of writes.
//
// A group is not atomic: each write succeeds or fails separately. Use a [Batch] for changes that
// must take effect together. If a write in a group is refused, the group reports the error and
// [Engine.Sync] does not.
type WriteGroup struct {
	engine *Engine

	mu sync.Mutex
	// latest stands for all the writes that were admitted, since commits finish in order.
	latest Pending
	// refused is the error of the first write that was not admitted.
	refused error
}

// NewWriteGroup returns an empty [WriteGroup].
func (e *Engine) NewWriteGroup() *WriteGroup { return &WriteGroup{engine: e} }

// PutAsync is like [Engine.PutAsync], and adds the write to the group.
func (g *WriteGroup) PutAsync(key, value []byte) Pending {
	return g.add(g.engine.put(key, value, false))
}

// DeleteAsync is like [Engine.DeleteAsync], and adds the write to the group.
func (g *WriteGroup) DeleteAsync(key []byte) Pending { return g.add(g.engine.delete(key, false)) }

// ApplyAsync is like [Engine.ApplyAsync], and adds the write to the group.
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

// Wait waits for the writes that have been added to the group so far, and returns nil if all of
// them are durable and visible to readers. Otherwise it returns the error of the first write that
// was refused, such as [ErrFull], or the device's failure, or both. Once Wait has reported a failed
// write, it always does, so use a new group to try again.
func (g *WriteGroup) Wait() error { return g.WaitContext(context.Background()) }

// WaitContext is like [WriteGroup.Wait], but returns ctx.Err() if ctx is done before all the writes
// have finished. That does not cancel the writes, which may still take effect.
func (g *WriteGroup) WaitContext(ctx context.Context) error {
	g.mu.Lock()
	latest, refused := g.latest, g.refused
	g.mu.Unlock()
	err := latest.WaitContext(ctx)
	if refused == nil || err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	return withRefusal(refused, err)
}
