package untorn

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/commit"
	"github.com/untorn-kv/untorn/internal/health"
)

// A Pending is a write that is on its way to the device. It may be copied,
// waited for more than once, or dropped.
type Pending struct {
	engine *Engine
	commit uint64
	// ranged says that it has a range delete, whose space may come back behind it.
	ranged bool
	err    error
}

// Wait returns nil once the write is durable and visible, or why it is not.
func (p Pending) Wait() error { return p.WaitContext(context.Background()) }

// WaitContext is Wait, but returns ctx.Err() if ctx ends before the outcome is known.
// That does not cancel the write, which may still take effect. Wait again to find out.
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

// Sync waits for all writes that have been started so far. It returns nil only if every
// call of [Engine.PutAsync], [Engine.DeleteAsync] and [Engine.ApplyAsync] since Open has succeeded.
//
// Sync cannot tell which goroutine a write came from. So once such a write has been refused,
// for example with [ErrFull], every Sync returns an error until the engine is reopened. The
// other writes still take effect. A program that goes on after a refusal should use a
// [WriteGroup], whose refusals are reported by that group alone.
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
	if err == nil || errors.Is(refused.err, ErrFailed) {
		return refused.err
	}
	return errors.Join(refused.err, err)
}
