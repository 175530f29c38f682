package txn

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// Begin starts a transaction that its caller ends, with Commit or Rollback. It has only one attempt, and
// has a claim for no longer than its Commit lasts. So one that is forgotten holds up nobody.
func (m *Manager) Begin(ctx context.Context) (*Txn, error) {
	t := txnPool.Get().(*Txn)
	t.m, t.ctx, t.manual = m, ctx, true
	if err := t.ready(); err != nil {
		t.release()
		return nil, err
	}
	if view := t.view; ctx.Done() != nil {
		t.stopView = context.AfterFunc(ctx, func() { view.End(ctx.Err()) })
	}
	return t, nil
}

// dependOn notes that the attempt has seen a write of a commit. A transaction from Begin waits until that is durable,
// because its caller, unlike the function of an Update, may act on what it reads before the end.
func (t *Txn) dependOn(commit uint64) error {
	t.dependsOn = max(t.dependsOn, commit)
	if !t.manual {
		return nil
	}
	return t.m.intake.Wait(t.dependsOn)
}

// Commit ends a transaction from Begin, and returns nil once its writes are durable.
func (t *Txn) Commit() error {
	return t.finish(func() (id uint64, err error) {
		id, err = t.commit()
		if errors.Is(err, fault.ErrConflict) {
			err = fmt.Errorf("%w: another write has changed what the transaction read; nothing was written, so run it again", err)
		}
		return id, err
	})
}

// Rollback ends a transaction from Begin, and writes nothing.
func (t *Txn) Rollback() { t.release() }
