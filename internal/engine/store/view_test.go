package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

const block = blockdev.BlockSize

func blocks(n int, fill byte) []byte { return bytes.Repeat([]byte{fill}, n*block) }

func openView(t *testing.T, r *storetest.Rig, once bool) *view.View {
	t.Helper()
	v, err := r.Store.View(once)
	must(t, err)
	t.Cleanup(func() { v.End(fault.ErrClosed) })
	return v
}

// wantKept counts the freed blocks that are not yet free, and those of them that are held.
func wantKept(t *testing.T, r *storetest.Rig, when string, kept, held int64) {
	t.Helper()
	if s := r.Store.Space().Stats(); s.Reclaimable != kept*block || s.Held != held*block {
		t.Errorf("%s, %d blocks are kept and %d of them held, want %d and %d", when, s.Reclaimable/block, s.Held/block, kept, held)
	}
}

func wantValue(t *testing.T, v *view.View, key, want []byte) {
	t.Helper()
	if got, err := v.Get(key, nil); err != nil || !bytes.Equal(got, want) {
		t.Errorf("key %.8q has %.8q, %v; want %.8q", key, got, err, want)
	}
}

func TestAFreedBlockWaitsForTwoCommitsOrACheckpoint(t *testing.T) {
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(3, 'a')), commit.Put(key(1), blocks(5, 'b')))
	r.Commit(commit.Delete(key(0)))
	r.Commit()
	wantKept(t, r, "after one commit", 3, 0)
	r.Commit(commit.Delete(key(1)))
	wantKept(t, r, "after two", 5, 0)
	r.Checkpoint()
	wantKept(t, r, "after a checkpoint", 0, 0)
}

func TestAViewHoldsCommitsBackUntilItIsFrozenAndThenKeepsOnlyItsOwnBlocks(t *testing.T) {
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(1, 'a')))
	v := openView(t, r, false)
	r.Commit(commit.Put(key(0), blocks(2, 'b')), commit.Put(key(1), blocks(8, 'c')))
	r.Commit(commit.Put(key(0), blocks(4, 'd')))
	r.Confirm()
	if applied := r.Store.Seq(); applied != v.Seq() {
		t.Errorf("the index holds journal block %d under a view of block %d", applied, v.Seq())
	}
	wantValue(t, v, key(0), blocks(1, 'a'))

	r.Store.FreezeViews()
	wantKept(t, r, "once it is frozen", 1, 1)
	r.Commit(commit.DeleteRange(nil, nil))
	r.Confirm()
	wantKept(t, r, "once the values between its moment and its freezing are gone too", 1, 1)
	wantValue(t, v, key(0), blocks(1, 'a'))

	v.End(fault.ErrClosed)
	wantKept(t, r, "after its end", 0, 0)
	if _, err := v.Get(key(0), nil); !errors.Is(err, fault.ErrClosed) {
		t.Errorf("a view that has ended returns %v", err)
	}
}

func TestAViewIsFrozenBeforeItKeepsTooMuch(t *testing.T) {
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(50, 0)))
	v := openView(t, r, false)
	for lap := range 200 { // This goes through the volume more than twice.
		r.Commit(commit.Put(key(0), blocks(50, byte(1+lap))))
	}
	r.Confirm()
	wantKept(t, r, "after 200 overwrites", 50, 50)
	wantValue(t, v, key(0), blocks(50, 0))
}

func TestAViewOutlivesMoreChangesThanTheMemtableHolds(t *testing.T) {
	const keys = 10000
	puts := func(value string, from, to int) (writes []commit.Write) {
		for n := from; n < to; n++ {
			writes = append(writes, commit.Put(fmt.Appendf(nil, "%05d", n), []byte(value)))
		}
		return writes
	}
	for name, commits := range map[string][][]commit.Write{
		"one batch":     {puts("new", 0, keys)},
		"two batches":   {puts("new", 0, keys/2), puts("new", keys/2, keys)},
		"range deletes": {slices.Repeat([]commit.Write{commit.DeleteRange(nil, nil)}, 200)},
	} {
		t.Run(name, func(t *testing.T) {
			r := storetest.New(t, store.Options{})
			r.Commit(puts("old", 0, keys)...)
			v := openView(t, r, false)
			for _, writes := range commits {
				r.Commit(writes...)
			}
			r.Confirm()
			if r.Store.State.AwaitSweeps(); r.Store.Space().Stats().Held == 0 {
				t.Error("the view is not frozen")
			}
			want := model{}
			for _, w := range puts("old", 0, keys) {
				want[string(w.Key)] = w.Value
			}
			must(t, moment{v, want}.checkValues(wholeScan))
		})
	}
}

func TestAViewForOneReadingLetsGoOfWhatItHasRead(t *testing.T) {
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(3, 'a')), commit.Put(key(1), blocks(5, 'b')))
	v := openView(t, r, true)
	r.Store.FreezeViews()
	r.Commit(commit.DeleteRange(nil, nil))
	r.Confirm()
	wantKept(t, r, "before it reads", 8, 8)
	must(t, moment{v, model{string(key(0)): blocks(3, 'a')}}.checkValues(scan{CursorOptions: view.CursorOptions{Values: true, Limit: 1}}))
	wantKept(t, r, "after the first value", 5, 5)
}

func TestPressureEndsOnlyTheOldestViewThatHasStalled(t *testing.T) {
	defer func(usual time.Duration) { view.Patience = usual }(view.Patience)
	r := storetest.New(t, store.Options{})
	older, newer := openView(t, r, false), openView(t, r, false)
	view.Patience = time.Hour
	r.Store.PressViews()
	must(t, older.Err())

	view.Patience = 0
	r.Store.PressViews()
	must(t, newer.Err())
	if err := older.Err(); !errors.Is(err, fault.ErrExpired) || errors.Is(err, fault.ErrFull) || r.Store.Stats().Expired != 1 {
		t.Errorf("the older view says %v, and %d have expired", err, r.Store.Stats().Expired)
	}
}

// A view that holds commits back keeps blocks that it never reached, and freezing it gives those up.
func TestPressureFreezesAViewBeforeItEndsOne(t *testing.T) {
	defer func(usual time.Duration) { view.Patience = usual }(view.Patience)
	view.Patience = 0
	r := storetest.New(t, store.Options{})
	v := openView(t, r, false)
	r.Commit(commit.Put(key(0), blocks(9, 'a')), commit.Delete(key(0)))
	r.Confirm()
	r.Store.PressViews()
	must(t, v.Err())
	wantKept(t, r, "after one press", 0, 0)
}

func TestAViewThatEndsDuringAReadKeepsItsBlocksForThatRead(t *testing.T) {
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(2, 'a')))
	v := openView(t, r, false)
	r.Store.FreezeViews()
	r.Commit(commit.Delete(key(0)))
	r.Confirm()
	r.Disk.AfterRead = func(int64, []byte) error {
		v.End(fault.ErrClosed)
		wantKept(t, r, "during the read", 2, 2)
		return nil
	}
	wantValue(t, v, key(0), blocks(2, 'a'))
	wantKept(t, r, "after it", 0, 0)
}

func TestHalfABatchIsNeverShown(t *testing.T) {
	r := storetest.New(t, store.Options{})
	var writes []commit.Write
	for n := range modelKeys {
		writes = append(writes, commit.Put(key(n), nil))
	}
	r.Commit(writes...)
	r.Checkpoint()
	r = storetest.Open(t, r.Disk.Clone(), store.Options{})
	older := openView(t, r, false)
	r.Store.FreezeViews()
	wantValue(t, older, key(0), nil) // Only this key's part of the index is in memory.

	r.Disk.AfterRead = func(int64, []byte) error { return errors.New("the device is gone") }
	if r.TryCommit(commit.Delete(key(0)), commit.Delete(key(modelKeys-1))) == nil {
		t.Fatal("the batch was applied without its index")
	}
	r.Disk.AfterRead = nil
	wantValue(t, older, key(0), nil)
	for _, deleted := range [][]byte{key(0), key(modelKeys - 1)} {
		_, latestErr := r.Store.Get(deleted, nil)
		_, viewErr := openView(t, r, false).Get(deleted, nil)
		if !errors.Is(latestErr, fault.ErrNotFound) || !errors.Is(viewErr, fault.ErrNotFound) {
			t.Errorf("a key that the batch deleted gives %v, and in a new view %v", latestErr, viewErr)
		}
	}
	if err := r.Checkpoints.Save(nil); !errors.Is(err, fault.ErrFailed) {
		t.Errorf("a checkpoint returns %v", err)
	}
	r = storetest.Open(t, r.Disk.Clone(), store.Options{})
	if got := r.Store.Stats().Totals.Keys; got != modelKeys-2 {
		t.Errorf("recovery finds %d keys, want the whole batch applied", got)
	}
}

func TestACountThatIsAtWorkDoesNotExpire(t *testing.T) {
	defer func(usual time.Duration) { view.Patience = usual }(view.Patience)
	view.Patience = 0
	r := storetest.New(t, store.Options{})
	r.Commit(commit.Put(key(0), blocks(1, 'a')))
	v := openView(t, r, true)
	c := v.Cursor(view.CursorOptions{})
	defer c.Close()
	_, err := c.Count(keyrange.Range{})
	must(t, err)
	r.Store.PressViews()
	must(t, v.Err())
	if r.Store.PressViews(); !errors.Is(v.Err(), fault.ErrExpired) {
		t.Errorf("a view that has stood still since has the error %v", v.Err())
	}
}

func TestManyViewsShareOneFrozenState(t *testing.T) {
	r := storetest.New(t, store.Options{})
	var views []*view.View
	for n := range 1000 {
		if n%10 == 0 {
			r.Commit(commit.Put(key(0), []byte{byte(n / 10)}))
		}
		views = append(views, openView(t, r, false))
	}
	r.Commit(commit.Delete(key(0)))
	r.Store.FreezeViews()
	if p := r.Store.Space().Pressure(); p.OldestHold == 0 || p.NewestHold-p.OldestHold > 1 {
		t.Errorf("the holds in force are those from %d to %d", p.OldestHold, p.NewestHold)
	}
	for n, v := range views {
		wantValue(t, v, key(0), []byte{byte(n / 10)})
	}
}

func TestTheEndOfAViewLetsTheCommitsAfterItBeApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := storetest.New(t, store.Options{})
		v := openView(t, r, false)
		r.Commit(commit.Put(key(0), nil))
		v.End(fault.ErrClosed)
		synctest.Wait()
		if r.Store.Seq() != r.Store.LatestSeq() || r.Store.Space().Pressure().NewestHold != 0 {
			t.Errorf("journal block %d of %d is applied", r.Store.Seq(), r.Store.LatestSeq())
		}
	})
}
