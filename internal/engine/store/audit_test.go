package store_test

import (
	"testing"
	"testing/synctest"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

// An audit has to freeze an older view, and a later commit makes the backlog so large that all views are due to be frozen.
func TestAnAuditThatOpensBesideWritersLeavesNoBlockHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := storetest.New(t, store.Options{})
		r.Commit(commit.Put(key(0), blocks(1, 'a')))
		runUntilBlocked := func(f func()) {
			go f()
			synctest.Wait()
		}
		audit := func() {
			if a, err := r.Store.Audit(); err != nil {
				t.Error(err)
			} else {
				a.End(fault.ErrEnded)
			}
		}

		// A view reads the clock once it has its moment, and no commit is applied while an audit opens its view.
		var opened int
		paused := make(chan struct{})
		r.Store.Now = func() int64 {
			if opened++; opened != 2 {
				<-paused
			}
			return 1
		}
		runUntilBlocked(audit) // The first audit only makes the second one wait, after the second has caught up.
		runUntilBlocked(audit)
		older := openView(t, r, false)
		runUntilBlocked(func() { r.Commit(commit.Put(key(1), nil)) })
		paused <- struct{}{}
		synctest.Wait()
		runUntilBlocked(func() { r.Commit(commit.Put(key(0), blocks(200, 'b'))) })
		close(paused)
		synctest.Wait()

		older.End(fault.ErrEnded)
		r.Confirm()
		wantKept(t, r, "with every view ended", 0, 0)
	})
}
