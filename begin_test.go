package untorn_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func begin(ctx context.Context, t *testing.T, e *untorn.Engine) *untorn.Tx {
	t.Helper()
	tx, err := e.Begin(ctx)
	must(t, err)
	return tx
}

func TestBeginCommitAndRollback(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	first, second, third := begin(t.Context(), t, e), begin(t.Context(), t, e), begin(t.Context(), t, e)
	must(t, errors.Join(increment(first, hot), first.Commit()))
	// The others began before that commit, and do not see it.
	must(t, errors.Join(increment(second, hot), increment(second, hot), third.Put(hot, []byte("blind"))))
	wantValue(t, second, hot, []byte("2"))
	wantError(t, second.Commit(), untorn.ErrConflict, "run it again")
	must(t, third.Rollback())
	wantValue(t, e, hot, []byte("1"))
	for _, tx := range []*untorn.Tx{first, second, third} {
		wantError(t, tx.Commit(), untorn.ErrEnded)
		wantError(t, tx.Rollback(), untorn.ErrEnded)
		wantError(t, tx.Put(hot, nil), untorn.ErrEnded)
	}
	if s := e.Stats(); s.Snapshots != 0 || s.Transactions != 1 {
		t.Errorf("%d views are open, and %d transactions have succeeded", s.Snapshots, s.Transactions)
	}

	refused := begin(t.Context(), t, e)
	must(t, refused.Put(hot, nil))
	_ = refused.Put(nil, nil)
	wantError(t, refused.Commit(), untorn.ErrEmptyKey)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		wantError(t, tx.Commit(), nil, "belongs to Update")
		wantError(t, tx.Rollback(), nil, "belongs to Update")
		return increment(tx, hot)
	}))
	wantValue(t, e, hot, []byte("2"))
	must(t, e.Close())
	_, err := e.Begin(t.Context())
	wantError(t, err, untorn.ErrClosed)
}

func TestForgottenTransactionHoldsUpNobodyAndEndsWithItsContext(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	forgotten := begin(ctx, t, e)
	must(t, increment(forgotten, hot))
	forgotten.Cursor(untorn.ScanOptions{}).First()

	const writers, each = 8, 20
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for done := 0; done < each; {
				var err error
				if w%2 == 0 {
					err = e.Update(t.Context(), func(tx *untorn.Tx) error { return increment(tx, hot) })
				} else if tx, failed := e.Begin(t.Context()); failed == nil {
					err = errors.Join(increment(tx, hot), tx.Commit())
				} else {
					err = failed
				}
				if err == nil {
					done++
				} else if !errors.Is(err, untorn.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	cancel()
	eventually(t, "the end of its view", func() bool { return e.Stats().Snapshots == 0 })
	wantError(t, forgotten.Put(hot, nil), context.Canceled)
	wantError(t, forgotten.Commit(), context.Canceled)
	if n, err := number(e, hot); n != writers*each || err != nil {
		t.Errorf("the counter is %d, %v", n, err)
	}
}

func TestTransactionFromBeginShowsNoWriteThatFails(t *testing.T) {
	for name, read := range map[string]func(*untorn.Tx) error{
		"get":    func(tx *untorn.Tx) error { _, err := tx.Get(hot); return err },
		"cursor": func(tx *untorn.Tx) error { c := tx.Cursor(untorn.ScanOptions{}); c.First(); return c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			e, disk := onSimulatedDisk(t, untorn.Options{})
			warmUp(t, e)
			release := holdWrites(t, disk)
			e.PutAsync(hot, []byte("doomed"))
			tx := begin(t.Context(), t, e)
			time.AfterFunc(10*time.Millisecond, func() { release(simdisk.Fault{Fail: true}) })
			wantError(t, read(tx), untorn.ErrFailed)
			must(t, tx.Rollback())
			wantError(t, e.Close(), untorn.ErrFailed)
		})
	}
}

func TestWritesToKeysThatATransactionHasNotReadNeverConflict(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{MemoryBytes: 64 << 20})
	blind, reader := begin(t.Context(), t, e), begin(t.Context(), t, e)
	must(t, errors.Join(blind.Put(hot, []byte("blind")), increment(reader, []byte("untouched"))))
	putNumbered(t, e, 64, 64<<10, 0)
	must(t, e.Put(hot, nil))
	must(t, errors.Join(reader.Commit(), blind.Commit()))
	wantValue(t, e, hot, []byte("blind"))
}

func TestTransactionThatEndsWithItsContextGivesBackItsReadAhead(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: 64 << 20, MemoryBytes: 64 << 20, CacheBytes: -1})
	putNumbered(t, e, 200, 64<<10, 0)
	readSome := func(r untorn.Reader) *untorn.Cursor {
		c := r.Cursor(untorn.ScanOptions{})
		for n := 0; n < 80 && c.Next(); n++ {
			_, err := c.Value()
			must(t, err)
		}
		return c
	}
	reach := func() uint64 { return bytesRead(e, func() { must(t, readSome(e).Close()) }) }
	usual := reach()
	ctx, cancel := context.WithCancel(t.Context())
	readSome(begin(ctx, t, e))
	readSome(begin(ctx, t, e))
	cancel()
	eventually(t, "the end of their views", func() bool { return e.Stats().Snapshots == 0 })
	if now := reach(); now != usual {
		t.Errorf("a cursor read %d bytes before, and reads %d now", usual, now)
	}
}
