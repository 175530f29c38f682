package untorn_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// bytesRead returns how much do has read from the device.
func bytesRead(e *untorn.Engine, do func()) uint64 {
	before := e.Stats().BytesRead
	do()
	return e.Stats().BytesRead - before
}

func TestCursorAllocatesNothingForAStep(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, 5000, 100, 0)
	must(t, e.Checkpoint()) // One in the background would count among the allocations.
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		for _, r := range []untorn.Reader{e, tx} {
			c := r.Cursor(untorn.ScanOptions{})
			allocs := testing.AllocsPerRun(3, func() {
				for ok := c.First(); ok; ok = c.Next() {
					_, err := c.Value()
					must(t, err)
				}
				for ok := c.Last(); ok; {
					ok = c.Prev()
				}
			})
			// A transaction notes the range of each seek.
			if must(t, c.Close()); allocs > map[bool]float64{true: 0, false: 20}[r == e] && !raceDetector {
				t.Errorf("%T: two passes over 5,000 keys allocate %v times", r, allocs)
			}
		}
		return nil
	}))
}

func TestOnlyValuesThatAreAskedForAreRead(t *testing.T) {
	const keys, size = 500, 4096
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{CacheBytes: -1})
	putNumbered(t, e, keys, size, 0)
	c := e.Cursor(untorn.ScanOptions{})
	defer c.Close()
	walk := func(valueEvery int) {
		for n, ok := 1, c.First(); ok; n, ok = n+1, c.Next() {
			if n%valueEvery == 0 {
				_, err := c.Value()
				must(t, err)
			}
		}
	}
	if read := bytesRead(e, func() { walk(10) }); read != keys/10*size {
		t.Errorf("a cursor read %d bytes for every tenth value", read)
	}
	read := bytesRead(e, func() {
		walk(keys + 1)
		if n, err := e.Count(untorn.ScanOptions{}); n != keys || err != nil {
			t.Errorf("Count = %d, %v", n, err)
		}
		for item, err := range e.Scan(untorn.ScanOptions{KeysOnly: true}) {
			if must(t, err); item.Value != nil {
				t.Fatal("a scan of keys has a value")
			}
		}
	})
	if read != 0 {
		t.Errorf("%d bytes were read for keys alone", read)
	}
}

func TestGetManyHasItsReadsAtTheDeviceTogether(t *testing.T) {
	e, disk := onSimulatedDisk(t, untorn.Options{CacheBytes: -1})
	putNumbered(t, e, 200, 4096, 0)
	var keys [][]byte
	for n := range 100 {
		keys = append(keys, numbered(198-2*n))
	}
	reads, readsAtFirst := 0, 0
	disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		if op.Kind == simdisk.Read {
			reads++
		}
		return simdisk.Fault{}
	})
	for _, err := range e.GetMany(keys) {
		must(t, err)
		readsAtFirst = reads
		break
	}
	if disk.Intercept(nil); readsAtFirst != len(keys) {
		t.Errorf("%d reads came before the first of %d values", readsAtFirst, len(keys))
	}
}

func TestListingWithADelimiterSkipsTheLeavesOfAGroup(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	putNumbered(t, e, 12_000, 32, 0)
	must(t, e.Put([]byte("last/key"), nil))
	enginetest.Close(t, e)
	for _, reverse := range []bool{false, true} {
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
		var groups []untorn.Entry
		read := bytesRead(e, func() { groups = list(t, e, untorn.ListOptions{Delimiter: []byte("/"), Reverse: reverse}) })
		if index := e.Stats().Space.Index; len(groups) != 2 || int64(read) > index/6 {
			t.Errorf("%d groups took %d bytes of an index of %d", len(groups), read, index)
		}
	}
}

func TestCursorSaysWhyItCannotMove(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, 3, 100, 0)
	wantStuck := func(c *untorn.Cursor, kind error) {
		t.Helper()
		if c.Next() || c.Prev() || c.First() || c.Key() != nil {
			t.Error("the cursor moves")
		}
		_, err := c.Value()
		wantError(t, err, kind)
		wantError(t, c.Err(), kind)
		wantError(t, c.Close(), kind)
	}
	wantStuck(e.Cursor(untorn.ScanOptions{End: []byte{}}), untorn.ErrEmptyKey)

	c := e.Cursor(untorn.ScanOptions{})
	if !c.First() || e.Stats().Snapshots != 1 || c.Close() != nil || c.Close() != nil || e.Stats().Snapshots != 0 {
		t.Error("the cursor's snapshot does not last from its start to its Close")
	}
	wantStuck(c, untorn.ErrEnded)

	open := func(r untorn.Reader) error {
		c = r.Cursor(untorn.ScanOptions{})
		c.First()
		return c.Err()
	}
	must(t, e.View(func(s *untorn.Snapshot) error { return open(s) }))
	wantStuck(c, untorn.ErrEnded)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error { return open(tx) }))
	wantStuck(c, untorn.ErrEnded)
	must(t, open(e))
	must(t, e.Close())
	wantStuck(c, untorn.ErrClosed)
}

func TestViewEndsItsSnapshotHoweverItsFunctionEnds(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	own := errors.New("its own")
	if err := e.View(func(s *untorn.Snapshot) error { return errors.Join(s.Close(), own) }); !errors.Is(err, own) || errors.Is(err, untorn.ErrEnded) {
		t.Errorf("View returned %v", err)
	}
	func() {
		defer func() { _ = recover() }()
		_ = e.View(func(*untorn.Snapshot) error { panic(own) })
	}()
	if n := e.Stats().Snapshots; n != 0 {
		t.Errorf("%d snapshots are open", n)
	}
}

func TestTransactionDependsOnlyOnWhatItsCursorHasPassed(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, 100, 10, 0)
	for other, conflicts := range map[string]bool{
		"key/00000009": false, "key/00000010": true, "key/00000011+": true, "key/00000012": true, "key/00000012+": false,
		"key/00000050": false, "key/00000097+": false, "key/00000098": true, "z": true,
	} {
		tx, err := e.Begin(t.Context())
		must(t, err)
		c := tx.Cursor(untorn.ScanOptions{}) // It is left open, as code that was written for bbolt does.
		if !c.Seek(numbered(10)) || !c.Next() || !c.Next() || !c.Last() || !c.Prev() {
			t.Fatal(c.Err())
		}
		must(t, errors.Join(tx.Put([]byte("a"), nil), e.Put([]byte(other), nil)))
		if err := tx.Commit(); errors.Is(err, untorn.ErrConflict) != conflicts || !conflicts && err != nil {
			t.Errorf("after a put of %s, Commit returns %v", other, err)
		}
		must(t, e.Delete([]byte(other)))
		putNumbered(t, e, 100, 10, 0)
	}
}

// Each step would otherwise pass all the keys that were deleted before it, in the index or among the transaction's own.
func TestTakingTheFirstKeyAgainAndAgainPassesNoKeyTwice(t *testing.T) {
	const keys = 2000
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, keys, 10, 0)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		for n := range keys {
			must(t, tx.Put(numbered(keys+n), nil))
		}
		n := 0
		// Passing a deleted key allocates, which makes the work countable.
		allocs := testing.AllocsPerRun(2*keys-1, func() {
			for item, err := range tx.Scan(untorn.ScanOptions{Limit: 1}) {
				if must(t, err); string(item.Key) != string(numbered(n)) {
					t.Fatalf("the first key is %s, want number %d", item.Key, n)
				}
				must(t, tx.Delete(item.Key))
			}
			n++
		})
		if allocs > 100 {
			t.Errorf("a step allocates %v times", allocs)
		}
		return nil
	}))
	if left := e.Stats().Keys; left != 0 {
		t.Errorf("%d keys are left", left)
	}
}

func TestCountInASnapshotSeesNoLaterWriteInAnyPage(t *testing.T) {
	const keys = 14_000
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, keys, 8, 0)
	must(t, e.View(func(s *untorn.Snapshot) error {
		for n := 0; n < keys; n += 1000 {
			must(t, e.Delete(numbered(n)))
		}
		if n, err := s.Count(untorn.ScanOptions{}); n != keys || err != nil {
			t.Errorf("Count = %d, %v, want %d", n, err, keys)
		}
		return nil
	}))
}

func TestSnapshotMayEndBetweenAMoveAndItsValue(t *testing.T) {
	const keys = 16
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{CacheBytes: -1})
	putNumbered(t, e, keys, 16<<10, 0)
	for last := range keys - 1 {
		s, err := e.Snapshot()
		must(t, err)
		c := s.Cursor(untorn.ScanOptions{})
		for n := 0; c.Next() && n < last; n++ {
			_, err := c.Value()
			must(t, err)
		}
		must(t, s.Close())
		if _, err := c.Value(); err != nil { // The cursor may have read the value already.
			wantError(t, err, untorn.ErrEnded)
		}
		if key := c.Key(); !bytes.Equal(key, numbered(last)) || c.Next() {
			t.Errorf("the cursor was at %q after %d steps, or moved on", key, last)
		}
		wantError(t, c.Close(), untorn.ErrEnded)
	}
}
