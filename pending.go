package untorn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/engine/commit"
)

// A Pending is a handle to an asynchronous write, such as one from [Engine.PutAsync]. You may copy
// it, wait for it more than once, or discard it. The write proceeds either way.
type Pending struct {
	engine *Engine
	commit uint64
	// ranged says that it has a range delete, whose space may come back behind it.
	ranged bool
	err    error
}

// Wait blocks until the write has finished. It returns nil if the write is durable and visible to
// readers, and otherwise the error that made it fail.
func (p Pending) Wait() error { return p.WaitContext(context.Background()) }

// WaitContext is like [Pending.Wait], but returns ctx.Err() if ctx is done before the write has
// finished. That does not cancel the write, which may still take effect. Wait again to get its
// result.
func (p Pending) WaitContext(ctx context.Context) error {
	if p.engine == nil {
		return p.err
	}
	err := p.engine.intake.WaitContext(ctx, p.commit)
	if err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	if err == nil && p.ranged {
		p.engine.awaitSweeps(ctx)
	}
	return pathError("write", p.engine.path, err)
}

// awaitSweeps waits until the space of earlier range deletes has been freed, or until ctx ends.
func (e *Engine) awaitSweeps(ctx context.Context) {
	swept := make(chan struct{})
	go func() {
		e.store.AwaitSweeps()
		close(swept)
	}()
	select {
	case <-swept:
	case <-ctx.Done():
	}
}

// submit admits writes that take effect together. waits says that the caller is about to wait for them.
func (e *Engine) submit(op string, writes []commit.Write, waits bool) Pending {
	id, err := e.intake.Submit(writes, waits)
	if err != nil {
		return e.refuse(op, err)
	}
	return Pending{engine: e, commit: id, ranged: commit.HasRange(writes)}
}

func (e *Engine) refuse(op string, err error) Pending {
	return Pending{err: pathError(op, e.path, err)}
}

// A refusal is the error of an asynchronous write that was not admitted.
type refusal struct {
	err error
	// reported is set once a Sync has returned err. A later refusal may then take its place.
	reported atomic.Bool
}

// noteRefusal keeps the error of p for [Engine.Sync], unless an earlier one has yet to be reported.
func (e *Engine) noteRefusal(p Pending) Pending {
	if p.err == nil {
		return p
	}
	if last := e.refusal.Load(); last == nil || last.reported.Load() {
		e.refusal.CompareAndSwap(last, &refusal{err: p.err})
	}
	return p
}

// Sync waits for all writes that have been started so far, by any goroutine. It returns nil only if
// every call of [Engine.PutAsync], [Engine.DeleteAsync] and [Engine.ApplyAsync] since Open has
// succeeded. Put, Delete, Apply and Update are already durable when they return, and need no Sync.
//
// Sync cannot tell which goroutine a write came from. So once an asynchronous write has been
// refused, for example with [ErrFull], every Sync returns an error until the engine is reopened,
// although other writes still take effect. A program that continues after a refused write should
// use a [WriteGroup], which reports the errors of its own writes only.
func (e *Engine) Sync() error {
	err := e.intake.Flush()
	e.store.AwaitSweeps()
	if err == nil && e.health.State() == health.Closed {
		err = ErrClosed
	}
	err = pathError("sync", e.path, err)
	refused := e.refusal.Load()
	if refused == nil {
		return err
	}
	if refused.reported.Swap(true) {
		return errors.Join(err, fmt.Errorf("an earlier asynchronous write was refused, which Sync reports until the "+
			"volume is reopened; use a WriteGroup to wait for your own writes alone: %w", refused.err))
	}
	return withRefusal(refused.err, err)
}

// withRefusal combines the refusal of one write with the result of waiting for the others.
// The failure of the engine is the cause of both, and is reported once.
func withRefusal(refused, waited error) error {
	if waited == nil || errors.Is(refused, ErrFailed) {
		return refused
	}
	return errors.Join(refused, waited)
}
