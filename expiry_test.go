package untorn_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// timed is an engine on a clock that its test moves.
type timed struct {
	*untorn.Engine
	t     *testing.T
	clock *enginetest.Clock
	path  string
	opts  untorn.Options
}

func openTimed(t *testing.T, opts untorn.Options) *timed {
	opts.Assume = enginetest.AssumeAll
	return openTimedAt(t, enginetest.Path(t), opts)
}

func openTimedAt(t *testing.T, path string, opts untorn.Options) *timed {
	e := &timed{t: t, clock: enginetest.SimulateClock(t, path), path: path, opts: opts}
	e.Engine = enginetest.Open(t, path, opts)
	return e
}

// reopen closes the volume, and opens it once the wall clock has moved on.
func (e *timed) reopen(later time.Duration) {
	enginetest.Close(e.t, e.Engine)
	e.clock.Jump(later)
	e.Engine = enginetest.Open(e.t, e.path, e.opts)
}

func (e *timed) putFor(key string, life time.Duration) {
	e.t.Helper()
	must(e.t, e.PutUntil([]byte(key), []byte("value"), e.clock.In(life)))
}

// wantStored lets the reaper work, and counts the keys that still take space.
func (e *timed) wantStored(keys int64) {
	e.t.Helper()
	enginetest.Reap(e.Engine)
	if got := e.Stats().Keys; got != keys {
		e.t.Fatalf("%d keys are stored, want %d", got, keys)
	}
}

// expiries has the expiry of each key that a reader shows. Keys that it must hide have no entry.
type expiries map[string]time.Time

// check compares every kind of read with want. all has the keys to look up, in order.
func (want expiries) check(t *testing.T, r untorn.Reader, all ...string) {
	t.Helper()
	var visible, keys [][]byte
	same := func(read string, key []byte, expires time.Time, err error) {
		t.Helper()
		if at, shown := want[string(key)]; shown && (err != nil || !expires.Equal(at)) || !shown && !errors.Is(err, untorn.ErrNotFound) {
			t.Errorf("%s of %q gives %v, %v; want %v, shown: %v", read, key, expires, err, at, shown)
		}
	}
	for _, name := range all {
		key := []byte(name)
		_, err := r.Get(key)
		same("Get", key, want[name], err)
		entry, err := r.Stat(key)
		same("Stat", key, entry.Expires, err)
		if keys = append(keys, key); err == nil {
			visible = append(visible, key)
		}
	}
	for item, err := range r.GetMany(keys) {
		same("GetMany", item.Key, item.Expires, err)
	}
	listed := map[string][][]byte{}
	for item, err := range r.Scan(untorn.ScanOptions{}) {
		same("Scan", item.Key, item.Expires, err)
		listed["Scan"] = append(listed["Scan"], item.Key)
	}
	for entry, err := range r.List(untorn.ListOptions{Reverse: true}) {
		same("List", entry.Key, entry.Expires, err)
		listed["List"] = slices.Insert(listed["List"], 0, entry.Key)
	}
	c := r.Cursor(untorn.ScanOptions{})
	for c.Next() {
		same("Cursor", c.Key(), c.Expires(), nil)
		listed["Cursor"] = append(listed["Cursor"], bytes.Clone(c.Key()))
	}
	must(t, c.Close())
	for _, read := range []string{"Scan", "List", "Cursor"} {
		if !slices.EqualFunc(listed[read], visible, bytes.Equal) {
			t.Errorf("%s gives %q, want %q", read, listed[read], visible)
		}
	}
	for _, limit := range []int{0, 1000} {
		if n, err := r.Count(untorn.ScanOptions{Limit: limit}); err != nil || n != int64(len(want)) {
			t.Errorf("Count gives %d, %v; want %d", n, err, len(want))
		}
	}
}

func TestEveryWayToPutSetsAnExpiryAndEveryReadObeysIt(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	soon, later, value := e.clock.In(time.Hour), e.clock.In(2*time.Hour), enginetest.Value(1, 3000)
	must(t, e.PutUntil([]byte("a"), value, soon))
	must(t, e.PutUntilAsync([]byte("b"), nil, later).Wait())
	must(t, e.NewWriteGroup().PutUntilAsync([]byte("c"), []byte("c"), soon).Wait())
	var b untorn.Batch
	b.PutUntil([]byte("d"), value, soon)
	b.PutUntil([]byte("e"), value, time.Time{})
	b.PutUntil([]byte("f"), value, soon)
	b.Put([]byte("f"), value)
	must(t, e.Apply(&b))
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error { return tx.PutUntil([]byte("g"), value, later) }))
	all := []string{"a", "b", "c", "d", "e", "f", "g"}
	before := expiries{"a": soon, "b": later, "c": soon, "d": soon, "e": {}, "f": {}, "g": later}
	before.check(t, e, all...)
	e.reopen(0)
	before.check(t, e, all...)

	snapshot, err := e.Snapshot()
	must(t, err)
	tx, err := e.Begin(t.Context())
	must(t, err)
	e.clock.Pass(time.Hour - 1)
	before.check(t, e, all...)
	e.clock.Pass(1)
	after := expiries{"b": later, "e": {}, "f": {}, "g": later}
	for range 2 { // Before the keys are deleted, and after.
		after.check(t, e, all...)
		must(t, e.View(func(s *untorn.Snapshot) error { after.check(t, s, all...); return nil }))
		must(t, e.Update(t.Context(), func(tx *untorn.Tx) error { after.check(t, tx, all...); return nil }))
		before.check(t, snapshot, all...)
		before.check(t, tx, all...)
		enginetest.Verify(t, e.Engine)
		e.wantStored(4)
	}
	must(t, snapshot.Close())
	must(t, tx.Put([]byte("h"), nil))
	must(t, tx.Commit()) // Deleting what has expired is no conflict.
	if s := e.Stats(); s.ExpiredKeys != 3 || !s.NextExpiry.Equal(later) {
		t.Errorf("%d keys have expired, and the next does at %v", s.ExpiredKeys, s.NextExpiry)
	}
}

func TestNamespaceKeysExpire(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	sessions, soon := e.Namespace("sessions"), e.clock.In(time.Hour)
	must(t, sessions.PutUntil([]byte("a"), nil, soon))
	expiries{"a": soon}.check(t, sessions, "a")
	e.clock.Pass(time.Hour)
	expiries{}.check(t, sessions, "a")
	if exists, err := sessions.Exists(); exists || err != nil {
		t.Errorf("a namespace whose keys have all expired exists: %v", err)
	}
}

func TestAGroupWhoseKeysHaveAllExpiredIsNotListed(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	var b untorn.Batch
	for n := range 3000 {
		b.PutUntil(fmt.Appendf(nil, "%c/%04d", 'a'+n%3, n), nil, e.clock.In(time.Hour))
	}
	b.Put([]byte("b/9999"), nil)
	must(t, e.Apply(&b))
	e.clock.Pass(time.Hour)
	if got := list(t, e, untorn.ListOptions{Delimiter: []byte("/")}); len(got) != 1 || string(got[0].Key) != "b/" {
		t.Errorf("the groups are %v", got)
	}
	expiries{"b/9999": {}}.check(t, e, "a/0000", "b/9999")
}

func TestExpiriesAtTheLimits(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	key := []byte("key")
	for _, past := range []time.Time{e.clock.In(0), time.Unix(0, 0), time.Unix(-1, 0), time.Date(1000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		must(t, e.Put(key, key))
		must(t, e.PutUntil(key, key, past))
		expiries{}.check(t, e, "key")
		if stored, err := e.PutIfAbsent(key, key); !stored || err != nil {
			t.Errorf("a key that expired at %v still exists: %v", past, err)
		}
	}
	last := time.Date(2262, time.April, 1, 0, 0, 0, 0, time.UTC)
	must(t, e.PutUntil(key, key, last))
	tooLate := last.AddDate(1, 0, 0)
	var b untorn.Batch
	b.PutUntil(key, nil, tooLate)
	inTx := e.Update(t.Context(), func(tx *untorn.Tx) error { _ = tx.PutUntil(key, nil, tooLate); return nil })
	for _, err := range []error{e.PutUntil(key, nil, tooLate), e.Apply(&b), inTx} {
		wantError(t, err, untorn.ErrTooLarge, "2263", "zero time")
	}
	expiries{"key": last}.check(t, e, "key")
}

func TestATransactionHidesItsOwnExpiredPuts(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	must(t, e.Put([]byte("a"), []byte("older")))
	soon := e.clock.In(time.Hour)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		must(t, tx.PutUntil([]byte("a"), nil, e.clock.In(0)))
		must(t, tx.PutUntil([]byte("b"), nil, soon))
		expiries{"b": soon}.check(t, tx, "a", "b")
		e.clock.Pass(time.Hour)
		expiries{"b": soon}.check(t, tx, "a", "b")
		return nil
	}))
	expiries{}.check(t, e, "a", "b")
}

func TestATransactionHidesExpiredPutsThatAreNotYetDurable(t *testing.T) {
	disk := simulatedVolume(t, 0)
	e := openTimedAt(t, disk.Path(), untorn.Options{})
	must(t, e.Put([]byte("a"), []byte("older")))
	open, err := e.Begin(t.Context()) // Transactions see pending writes only while one is open.
	must(t, err)
	defer func() { must(t, open.Rollback()) }()
	release := holdWrites(t, disk)
	var updates sync.WaitGroup
	defer updates.Wait()
	defer release(simdisk.Fault{})
	soon := e.clock.In(time.Hour)
	for _, key := range []string{"a", "b", "c"} {
		e.PutUntilAsync([]byte(key), nil, soon)
	}
	e.PutAsync([]byte("d"), nil)
	for _, want := range []expiries{{"a": soon, "b": soon, "c": soon, "d": {}}, {"d": {}}} {
		checked := make(chan struct{})
		updates.Go(func() {
			_ = e.Update(t.Context(), func(tx *untorn.Tx) error {
				defer close(checked)
				want.check(t, tx, "a", "b", "c", "d")
				return nil
			})
		})
		<-checked
		e.clock.Pass(time.Hour)
	}
}

func TestDeletingAnExpiredLeaseKeepsAnEarlierTransactionFromRenewingIt(t *testing.T) {
	e, lease := openTimed(t, untorn.Options{}), []byte("lease")
	e.putFor("lease", time.Hour)
	renewal, err := e.Begin(t.Context())
	must(t, err)
	wantValue(t, renewal, lease, []byte("value"))
	e.clock.Pass(2 * time.Hour)
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		_, err := tx.Get(lease)
		wantError(t, err, untorn.ErrNotFound)
		return errors.Join(tx.Delete(lease), tx.Put([]byte("closed"), nil))
	}))
	must(t, renewal.PutUntil(lease, nil, e.clock.In(time.Hour)))
	wantError(t, renewal.Commit(), untorn.ErrConflict)
}

// After two conflicts a transaction moves to a newer view whenever it reads a key that has changed.
func TestATransactionWithAClaimKeepsItsTime(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	soon := e.clock.In(time.Hour)
	e.putFor("session", time.Hour)
	attempts := 0
	must(t, e.Update(t.Context(), func(tx *untorn.Tx) error {
		_, _ = tx.Get([]byte("hot"))
		if attempts++; attempts <= 2 {
			must(t, e.Put([]byte("hot"), nil))
			return tx.Put([]byte("result"), nil)
		}
		e.clock.Pass(2 * time.Hour)
		must(t, e.Put([]byte("other"), nil))
		enginetest.Reap(e.Engine)
		wantValue(t, tx, []byte("other"), []byte{})
		if entry, err := tx.Stat([]byte("session")); err != nil || !entry.Expires.Equal(soon) {
			t.Errorf("a key has expired in the middle of a transaction: %v", err)
		}
		return tx.Put([]byte("result"), nil)
	}))
	e.wantStored(3)
}

func TestMovesAndRecoveryKeepExpiries(t *testing.T) {
	disk := simulatedVolume(t, 0)
	e := openTimedAt(t, disk.Path(), untorn.Options{})
	soon, want := time.Unix(0, time.Now().Add(time.Hour).UnixNano()), expiries{}
	var puts, deletes untorn.Batch
	for n := range 4000 {
		if puts.PutUntil(numbered(n), make([]byte, 1000), soon); n%8 == 0 {
			want[string(numbered(n))] = soon
		} else {
			deletes.Delete(numbered(n))
		}
	}
	must(t, errors.Join(e.Apply(&puts), e.Apply(&deletes)))
	eventually(t, "values are moved", func() bool { return e.Stats().Moves > 0 })
	keys := slices.Sorted(maps.Keys(want))
	want.check(t, e, keys...)
	want.check(t, enginetest.Open(t, disk.Crash(1).Path(), untorn.Options{}), keys...)
}

func TestSalvageLeavesOutExpiredKeysAndGivesTheOthersExpiries(t *testing.T) {
	e := openTimed(t, untorn.Options{})
	e.clock.Jump(-2 * time.Hour) // Salvage goes by the real clock.
	e.putFor("expired", time.Hour)
	e.putFor("live", 3*time.Hour)
	must(t, e.Close())
	var got []untorn.Item
	_, err := untorn.SalvageItems(t.Context(), e.path, untorn.SalvageOptions{}, func(item untorn.Item) error {
		got = append(got, item)
		return nil
	})
	if err != nil || len(got) != 1 || string(got[0].Key) != "live" || !got[0].Expires.Equal(e.clock.In(3*time.Hour)) {
		t.Errorf("got %v, %v", got, err)
	}
}
