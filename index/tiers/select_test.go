package tiers

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// checkExpiries checks that no key expires before the times that the index gives.
func checkExpiries(t *testing.T, x interface {
	indextest.Reader
	EarliestExpiry() int64
}, m indextest.SortedMap, now int64,
) {
	t.Helper()
	if got := x.EarliestExpiry(); stamp.Earlier(got, m.NextExpiry(math.MinInt64)) != got {
		t.Fatalf("the earliest expiry is given as %d, and a key expires at %d", got, m.NextExpiry(math.MinInt64))
	}
	var p tree.Page
	next := int64(0)
	for q, more := (tree.Query{ExpiredAt: now, Limit: 50}), true; more; q = q.After(&p) {
		var err error
		more, err = x.Scan(q, &p)
		must(t, err)
		next = stamp.Earlier(next, p.NextExpiry)
	}
	if next != 0 && next <= now || stamp.Earlier(next, m.NextExpiry(now)) != next {
		t.Fatalf("the next expiry after %d is given as %d, and a key expires at %d", now, next, m.NextExpiry(now))
	}
}

// These replace the seed's directory and chunk. The key "a1" has version 2 and expires at 7.
const (
	seedStamp            = "\x03\x89\x80\x80\x00" + "\x07\x00\x00\x00\x00\x00\x00\x00"
	seedStampedChunk     = "L" + "\x01\x01\x101" + seedStamp + "new" + "\x00\x01\x00b"
	seedStampedDirectory = "D" + "\x01a" + "\x00" + "\x10" + "\x00\x00" + "\x01" +
		"\x02\x01\x12" + "\x40\x01\x05" + "\x13" + "\x01\x00\x10" + "\x00" + seedStamp + "\x18\x04"
)

func TestSummaryFormat(t *testing.T) {
	d := indextest.FuzzDisk{[]byte(seedRoot), []byte(seedTop), []byte(seedStampedDirectory), []byte(seedLeaf), []byte(seedStampedChunk), seedFilter()}
	x, err := OpenTiered(&d, []byte{0}, TieredOptions{})
	must(t, err)
	defer x.Close()
	indextest.CheckScan(t, x.Scan, indextest.SortedMap{{Key: "a1", Loc: seedStamp + "new"}}, tree.Query{MinVersion: 2}, 1)
	if again := appendPartition([]byte{'D'}, x.now.Load().runSet.partitions[0], new(core.Encoder)); string(again) != seedStampedDirectory {
		t.Errorf("the directory is written as %q", again)
	}
	if got := x.EarliestExpiry(); got != 7 {
		t.Errorf("the earliest expiry is %d", got)
	}
}

func putStamped(tb testing.TB, x *Tiered, i uint64, s stamp.Stamp) {
	_, _, err := x.Put(indextest.RandomKey(nil, i), append(s.Append(nil), "a pointer"...), nil)
	must(tb, err)
}

// savedWithChanges saves an index of old keys, of which a few were then put with version 2 and an expiry.
func savedWithChanges(d *indextest.Disk, keys, changes uint64, room int64) (root []byte) {
	x := openTiered(d, nil, TieredOptions{})
	for i := range keys {
		putStamped(d.Tb, x, i, stamp.Stamp{Version: 1})
	}
	saveTiered(d, x, 0)
	x.SetRewriteBytes(1)
	for i := range changes {
		putStamped(d.Tb, x, i, stamp.Stamp{Version: 2, Expires: 100 + int64(i)})
	}
	return saveTiered(d, x, room)
}

func TestSelectiveScanReadsOnlyWhatMatches(t *testing.T) {
	const changes = 10
	for _, room := range []int64{0, ampleRoom} {
		d := newDisk(t)
		root := savedWithChanges(d, 200_000/indextest.Shrink, changes, room)
		for _, c := range []struct {
			q    tree.Query
			want int
		}{{tree.Query{MinVersion: 2}, changes}, {tree.Query{ExpiredAt: 102}, 3}, {tree.Query{MinVersion: 3, ExpiredAt: 99}, 0}} {
			x := openTiered(d, root, TieredOptions{})
			before := x.Stats().Loads
			keys, _ := indextest.Salvage(t, x, c.q)
			if loads := x.Stats().Loads - before; len(keys) != c.want || loads > int64(2*c.want) {
				t.Errorf("with room %d, %+v lists %d keys, want %d, and reads %d of %d blobs", room, c.q, len(keys), c.want, loads, x.Stats().Blobs)
			}
		}
	}
}

func TestSummariesBecomeExactAgain(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, 5000, 10, 0), TieredOptions{})
	for i := range uint64(10) {
		if got := x.EarliestExpiry(); got != 100+int64(i) {
			t.Fatalf("the earliest expiry is %d after %d keys have lost theirs", got, i)
		}
		putStamped(t, x, i, stamp.Stamp{Version: 3})
		var p tree.Page
		if _, err := x.Scan(tree.Query{ExpiredAt: 100 + int64(i)}, &p); err != nil || len(p.Items) > 0 || i < 9 && p.NextExpiry != 101+int64(i) {
			t.Fatalf("a scan finds %d keys and the next expiry %d: %v", len(p.Items), p.NextExpiry, err)
		}
		saveTiered(d, x, 0)
	}
	if got := x.EarliestExpiry(); got != 0 {
		t.Errorf("the earliest expiry is %d, and no key has one", got)
	}
}

// Whichever blob is bad, each change is either listed or within the damage that is reported, and no older entry is listed.
func TestSelectiveScanReportsDamage(t *testing.T) {
	const changes, undone = 300, 100
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, 8000, changes, 0), TieredOptions{RewriteBytes: 1})
	for i := range uint64(undone) {
		putStamped(t, x, i, stamp.Stamp{Version: 3})
	}
	root := saveTiered(d, x, ampleRoom)
	d.Forget()
	reported := 0
	for ref := range d.Blobs {
		d.Faults = map[string]error{ref: core.ErrDamaged}
		x, err := OpenTiered(d, root, TieredOptions{})
		if errors.Is(err, core.ErrDamaged) {
			continue
		}
		must(t, err)
		for _, q := range []tree.Query{{MinVersion: 2}, {MinVersion: 2, Limit: 1}, {ExpiredAt: 1000, Limit: 7}} {
			keys, damage := indextest.Salvage(t, x, q)
			reported += len(damage)
			for i := range uint64(changes) {
				key := string(indextest.RandomKey(nil, i))
				_, listed := slices.BinarySearch(keys, key)
				lost := slices.ContainsFunc(damage, func(e *core.DamageError) bool { return e.Span().Lo <= key && key < e.Span().Hi })
				if want := q.ExpiredAt == 0 || i >= undone; listed && !want || want && !listed && !lost {
					t.Fatalf("%+v: key %d is listed: %v, and within damage: %v", q, i, listed, lost)
				}
			}
		}
		x.Close()
	}
	if reported == 0 {
		t.Error("no scan met damage")
	}
}

func TestScanForVersionsReportsARecordedLoss(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, 20000, 0, 0), TieredOptions{})
	l, _, err := x.base.LeafAt(indextest.RandomKey(nil, 1))
	must(t, err)
	d.Faults[l.Info().Ref] = core.ErrDamaged
	putStamped(t, x, 1, stamp.Stamp{Version: 2})
	x = openTiered(d, saveTiered(d, x, 0), TieredOptions{})
	if keys, damage := indextest.Salvage(t, x, tree.Query{MinVersion: 1000}); len(keys) > 0 || len(damage) != 1 || !damage[0].Recorded {
		t.Errorf("the scan gives %q and %v", keys, damage)
	}
}

func TestSelectiveScanBesideCheckpoints(t *testing.T) {
	const keys, changes = 8000, 200
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, keys, changes, ampleRoom), TieredOptions{RewriteBytes: 1})
	var done atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		defer done.Store(true)
		rng := indextest.NewRand(1)
		for round := range 40 {
			for range 50 {
				putStamped(t, x, rng.Uint64N(changes), stamp.Stamp{Version: 2, Expires: 100})
				putStamped(t, x, changes+rng.Uint64N(keys), stamp.Stamp{Version: 1})
			}
			saveTiered(d, x, int64(round%4)*ampleRoom)
		}
	})
	for !done.Load() {
		if found, _ := indextest.Salvage(t, x, tree.Query{MinVersion: 2, Limit: 30}); len(found) != changes {
			t.Fatalf("a scan lists %d keys, and %d match at all times", len(found), changes)
		}
	}
}

func TestScanForExpiredKeysReadsShadowedOnesOnlyOnce(t *testing.T) {
	const changes = 10
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, 50_000, changes, 0), TieredOptions{BudgetBytes: 1, RewriteBytes: 1})
	before := x.Snapshot()
	defer before.Release()
	for i := range uint64(changes - 1) {
		must(t, x.Set(indextest.RandomKey(nil, i), nil))
	}
	q := tree.Query{ExpiredAt: 1000}
	for scan, most := range []int64{100, 2} {
		loads := x.Stats().Loads
		if keys, _ := indextest.Salvage(t, x, q); len(keys) != 1 || x.Stats().Loads-loads > most {
			t.Errorf("scan %d lists %d keys, and reads %d blobs", scan, len(keys), x.Stats().Loads-loads)
		}
	}
	if keys, _ := indextest.Salvage(t, before, q); len(keys) != changes {
		t.Errorf("an older snapshot lists %d keys", len(keys))
	}
}

func TestSelectiveScanGoesOnPastALeafThatCannotBeRead(t *testing.T) {
	d := newDisk(t)
	x := openTiered(d, savedWithChanges(d, 5000, 5000, 0), TieredOptions{})
	l, _, err := x.base.LeafAt(nil)
	must(t, err)
	d.Faults[l.Info().Ref] = indextest.ErrTransient
	var p tree.Page
	q := tree.Query{ExpiredAt: math.MaxInt64}
	if more, err := x.Scan(q, &p); !more || !errors.Is(err, indextest.ErrTransient) {
		t.Fatalf("got %v, %v", more, err)
	}
	if keys, _ := indextest.Salvage(t, x, q.After(&p)); len(keys) < 4000 || keys[0] < l.Bounds().Hi {
		t.Errorf("the rest of the scan lists %d keys", len(keys))
	}
}

// BenchmarkFindChanges finds 100 scattered changes among 40 million keys, with nothing in memory. It takes about 1 GiB.
func BenchmarkFindChanges(b *testing.B) {
	const keys, changes = 40_000_000, 100
	d := newDisk(b)
	x := openTiered(d, nil, TieredOptions{BudgetBytes: 64 << 20})
	var key, old []byte
	set := func(i uint64, loc []byte) {
		var err error
		key = indextest.CounterKey(key, i)
		old, _, err = x.Put(key, loc, old)
		must(b, err)
	}
	for i, loc := uint64(0), append(stamp.Stamp{Version: 1}.Append(nil), "a pointer"...); i < keys; i++ {
		if set(i, loc); i%1_000_000 == 0 {
			saveTiered(d, x, 0)
		}
	}
	saveTiered(d, x, 0)
	for i := range uint64(changes) {
		set(indextest.Mix(i)%keys, append(stamp.Stamp{Version: 2}.Append(nil), "a pointer"...))
	}
	root := saveTiered(d, x, 0)
	for b.Loop() {
		x, err := OpenTiered(d, root, TieredOptions{})
		must(b, err)
		var p tree.Page
		if _, err := x.Scan(tree.Query{MinVersion: 2}, &p); err != nil || len(p.Items) != changes {
			b.Fatalf("found %d changes: %v", len(p.Items), err)
		}
		b.ReportMetric(float64(x.Stats().Loads), "reads")
		b.ReportMetric(float64(x.Stats().Blobs), "leaves")
		x.Close()
	}
}
