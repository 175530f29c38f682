package index

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// stamp starts most locations that are long enough with the next version, and a few with an expiry too.
func (r *trial) stamp(loc []byte) {
	if isUnsettled(loc) {
		loc[0]++
	}
	r.version++
	s := stamp.Stamp{Version: r.version}
	if r.rng.IntN(30) == 0 {
		s.Expires = r.expiry()
	}
	if b := s.Append(nil); len(b) <= len(loc) && r.rng.IntN(10) > 0 {
		copy(loc, b)
	}
}

// expiry returns a time of any magnitude, so that some scans match few entries and some many.
func (r *trial) expiry() int64 { return 1 + r.rng.Int64N(1<<(8+r.rng.IntN(20))) }

func (r *trial) selection(q Query) Query {
	kinds := 1 + r.rng.IntN(3)
	if kinds&1 != 0 {
		q.MinVersion = 1 + r.version - min(r.version, r.rng.Uint64N(1<<r.rng.IntN(13)))
	}
	if kinds&2 != 0 {
		q.ExpiredAt = r.expiry()
	}
	return q
}

// nextExpiry returns the earliest expiry after a time, or 0.
func (m sortedMap) nextExpiry(after int64) (next int64) {
	for _, p := range m {
		if expires := stampOf(view(p.loc)).Expires; expires > after {
			next = stamp.Earlier(next, expires)
		}
	}
	return next
}

// checkExpiries checks that no key expires before the times that the index gives.
func checkExpiries(t *testing.T, x interface {
	reader
	EarliestExpiry() int64
}, m sortedMap, now int64,
) {
	t.Helper()
	if got := x.EarliestExpiry(); stamp.Earlier(got, m.nextExpiry(math.MinInt64)) != got {
		t.Fatalf("the earliest expiry is given as %d, and a key expires at %d", got, m.nextExpiry(math.MinInt64))
	}
	var p Page
	next := int64(0)
	for q, more := (Query{ExpiredAt: now, Limit: 50}), true; more; q = q.After(&p) {
		var err error
		more, err = x.Scan(q, &p)
		must(t, err)
		next = stamp.Earlier(next, p.NextExpiry)
	}
	if next != 0 && next <= now || stamp.Earlier(next, m.nextExpiry(now)) != next {
		t.Fatalf("the next expiry after %d is given as %d, and a key expires at %d", now, next, m.nextExpiry(now))
	}
}

// checkSelectionEnds holds for any blobs, even with summaries that are wrong.
func checkSelectionEnds(t *testing.T, x reader) {
	for _, limit := range []int{0, 1} {
		keys, _ := salvage(t, x, Query{MinVersion: 1, ExpiredAt: 100, Limit: limit})
		if !slices.IsSorted(keys) || len(slices.Compact(slices.Clone(keys))) != len(keys) {
			t.Fatalf("a selective scan lists %q", keys)
		}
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
	d := fuzzDisk{[]byte(seedRoot), []byte(seedTop), []byte(seedStampedDirectory), []byte(seedLeaf), []byte(seedStampedChunk), seedFilter()}
	x, err := OpenTiered(&d, []byte{0}, TieredOptions{})
	must(t, err)
	defer x.Close()
	checkScan(t, x.Scan, sortedMap{{key: "a1", loc: seedStamp + "new"}}, Query{MinVersion: 2}, 1)
	if again := appendPartition([]byte{'D'}, x.now.Load().shelf.partitions[0], new(encoder)); string(again) != seedStampedDirectory {
		t.Errorf("the directory is written as %q", again)
	}
	if got := x.EarliestExpiry(); got != 7 {
		t.Errorf("the earliest expiry is %d", got)
	}
	e := pageEntry{size: 17, summary: summary{Version: 2, Expires: 7}, ref: "ref"}
	if got := string(e.appendValue(nil)); got != seedStamp+"\x00\x11ref" {
		t.Errorf("a page's entry is written as %q", got)
	}
}

// The bound did not rise when pages gained summaries, since a full volume has no room for a higher one.
func TestPageEntryFitsItsOverhead(t *testing.T) {
	const (
		header = 4         // the lengths, less what a long shared prefix saves of the fence
		ref    = 3 + 8 + 7 // a size, a hash and one block; the bound counts further blocks with the bytes
	)
	longest := summary{Version: lostVersion, Expires: math.MaxInt64}
	leaf := pageEntry{size: maxLeafBytes, summary: longest, ref: strings.Repeat("r", ref)}
	page := pageEntry{kind: kindPage, depth: maxKeyBytes, totals: totals{maxTotal, maxTotal, maxTotal}, summary: longest, ref: leaf.ref}
	leafBytes, pageBytes := header+len(leaf.appendValue(nil)), 1+header+len(page.appendValue(nil))
	inTopPage, inLowerPage := 1+2*leafBytes, 1+leafBytes+(2*pageBytes+minPageEntries-2)/(minPageEntries-1)
	if most := max(inTopPage, inLowerPage); most > 2*leafOverheadBytes {
		t.Errorf("a leaf may add %d bytes, and the bound allows %d", most, 2*leafOverheadBytes)
	}
}

func putStamped(tb testing.TB, x *Tiered, i uint64, s stamp.Stamp) {
	_, _, err := x.Put(randomKey(nil, i), append(s.Append(nil), "a pointer"...), nil)
	must(tb, err)
}

// savedWithChanges saves an index of old keys, of which a few were then put with version 2 and an expiry.
func savedWithChanges(d *disk, keys, changes uint64, room int64) (root []byte) {
	x := d.openTiered(nil, TieredOptions{})
	for i := range keys {
		putStamped(d.tb, x, i, stamp.Stamp{Version: 1})
	}
	d.saveTiered(x, 0)
	x.SetRewriteBytes(1)
	for i := range changes {
		putStamped(d.tb, x, i, stamp.Stamp{Version: 2, Expires: 100 + int64(i)})
	}
	return d.saveTiered(x, room)
}

func TestSelectiveScanReadsOnlyWhatMatches(t *testing.T) {
	const changes = 10
	for _, room := range []int64{0, ampleRoom} {
		d := newDisk(t)
		root := savedWithChanges(d, 200_000/shrink, changes, room)
		for _, c := range []struct {
			q    Query
			want int
		}{{Query{MinVersion: 2}, changes}, {Query{ExpiredAt: 102}, 3}, {Query{MinVersion: 3, ExpiredAt: 99}, 0}} {
			x := d.openTiered(root, TieredOptions{})
			before := x.Stats().Loads
			keys, _ := salvage(t, x, c.q)
			if loads := x.Stats().Loads - before; len(keys) != c.want || loads > int64(2*c.want) {
				t.Errorf("with room %d, %+v lists %d keys, want %d, and reads %d of %d blobs", room, c.q, len(keys), c.want, loads, x.Stats().Blobs)
			}
		}
	}
}

func TestSummariesBecomeExactAgain(t *testing.T) {
	d := newDisk(t)
	x := d.openTiered(savedWithChanges(d, 5000, 10, 0), TieredOptions{})
	for i := range uint64(10) {
		if got := x.EarliestExpiry(); got != 100+int64(i) {
			t.Fatalf("the earliest expiry is %d after %d keys have lost theirs", got, i)
		}
		putStamped(t, x, i, stamp.Stamp{Version: 3})
		var p Page
		if _, err := x.Scan(Query{ExpiredAt: 100 + int64(i)}, &p); err != nil || len(p.Items) > 0 || i < 9 && p.NextExpiry != 101+int64(i) {
			t.Fatalf("a scan finds %d keys and the next expiry %d: %v", len(p.Items), p.NextExpiry, err)
		}
		d.saveTiered(x, 0)
	}
	if got := x.EarliestExpiry(); got != 0 {
		t.Errorf("the earliest expiry is %d, and no key has one", got)
	}
}

// Whichever blob is bad, each change is either listed or within the damage that is reported, and no older entry is listed.
func TestSelectiveScanReportsDamage(t *testing.T) {
	const changes, undone = 300, 100
	d := newDisk(t)
	x := d.openTiered(savedWithChanges(d, 8000, changes, 0), TieredOptions{RewriteBytes: 1})
	for i := range uint64(undone) {
		putStamped(t, x, i, stamp.Stamp{Version: 3})
	}
	root := d.saveTiered(x, ampleRoom)
	d.forget()
	reported := 0
	for ref := range d.blobs {
		d.faults = map[string]error{ref: ErrDamaged}
		x, err := OpenTiered(d, root, TieredOptions{})
		if errors.Is(err, ErrDamaged) {
			continue
		}
		must(t, err)
		for _, q := range []Query{{MinVersion: 2}, {MinVersion: 2, Limit: 1}, {ExpiredAt: 1000, Limit: 7}} {
			keys, damage := salvage(t, x, q)
			reported += len(damage)
			for i := range uint64(changes) {
				key := string(randomKey(nil, i))
				_, listed := slices.BinarySearch(keys, key)
				lost := slices.ContainsFunc(damage, func(e *DamageError) bool { return e.span().lo <= key && key < e.span().hi })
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
	x := d.openTiered(savedWithChanges(d, 20000, 0, 0), TieredOptions{})
	l, _, err := x.base.find(x.base.top.Load(), randomKey(nil, 1), holding)
	must(t, err)
	d.faults[l.ref] = ErrDamaged
	putStamped(t, x, 1, stamp.Stamp{Version: 2})
	x = d.openTiered(d.saveTiered(x, 0), TieredOptions{})
	if keys, damage := salvage(t, x, Query{MinVersion: 1000}); len(keys) > 0 || len(damage) != 1 || !damage[0].Recorded {
		t.Errorf("the scan gives %q and %v", keys, damage)
	}
}

func TestSelectiveScanBesideCheckpoints(t *testing.T) {
	const keys, changes = 8000, 200
	d := newDisk(t)
	x := d.openTiered(savedWithChanges(d, keys, changes, ampleRoom), TieredOptions{RewriteBytes: 1})
	var done atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		defer done.Store(true)
		rng := newRand(1)
		for round := range 40 {
			for range 50 {
				putStamped(t, x, rng.Uint64N(changes), stamp.Stamp{Version: 2, Expires: 100})
				putStamped(t, x, changes+rng.Uint64N(keys), stamp.Stamp{Version: 1})
			}
			d.saveTiered(x, int64(round%4)*ampleRoom)
		}
	})
	for !done.Load() {
		if found, _ := salvage(t, x, Query{MinVersion: 2, Limit: 30}); len(found) != changes {
			t.Fatalf("a scan lists %d keys, and %d match at all times", len(found), changes)
		}
	}
}

func TestSelectiveScanRefusesReverse(t *testing.T) {
	x := newDisk(t).openTiered(nil, TieredOptions{})
	if _, err := x.Scan(Query{MinVersion: 1, Reverse: true}, new(Page)); !errors.Is(err, errReverseSelection) {
		t.Errorf("got %v", err)
	}
}

func TestScanForExpiredKeysReadsShadowedOnesOnlyOnce(t *testing.T) {
	const changes = 10
	d := newDisk(t)
	x := d.openTiered(savedWithChanges(d, 50_000, changes, 0), TieredOptions{BudgetBytes: 1, RewriteBytes: 1})
	before := x.Snapshot()
	defer before.Release()
	for i := range uint64(changes - 1) {
		must(t, x.Set(randomKey(nil, i), nil))
	}
	q := Query{ExpiredAt: 1000}
	for scan, most := range []int64{100, 2} {
		loads := x.Stats().Loads
		if keys, _ := salvage(t, x, q); len(keys) != 1 || x.Stats().Loads-loads > most {
			t.Errorf("scan %d lists %d keys, and reads %d blobs", scan, len(keys), x.Stats().Loads-loads)
		}
	}
	if keys, _ := salvage(t, before, q); len(keys) != changes {
		t.Errorf("an older snapshot lists %d keys", len(keys))
	}
}

func TestSelectiveScanGoesOnPastALeafThatCannotBeRead(t *testing.T) {
	d := newDisk(t)
	x := d.openTiered(savedWithChanges(d, 5000, 5000, 0), TieredOptions{})
	l, _, err := x.base.find(x.base.top.Load(), nil, holding)
	must(t, err)
	d.faults[l.ref] = errTransient
	var p Page
	q := Query{ExpiredAt: math.MaxInt64}
	if more, err := x.Scan(q, &p); !more || !errors.Is(err, errTransient) {
		t.Fatalf("got %v, %v", more, err)
	}
	if keys, _ := salvage(t, x, q.After(&p)); len(keys) < 4000 || keys[0] < l.hi {
		t.Errorf("the rest of the scan lists %d keys", len(keys))
	}
}

// BenchmarkFindChanges finds 100 scattered changes among 40 million keys, with nothing in memory. It takes about 1 GiB.
func BenchmarkFindChanges(b *testing.B) {
	const keys, changes = 40_000_000, 100
	d := newDisk(b)
	x := d.openTiered(nil, TieredOptions{BudgetBytes: 64 << 20})
	var key, old []byte
	set := func(i uint64, loc []byte) {
		var err error
		key = counterKey(key, i)
		old, _, err = x.Put(key, loc, old)
		must(b, err)
	}
	for i, loc := uint64(0), append(stamp.Stamp{Version: 1}.Append(nil), "a pointer"...); i < keys; i++ {
		if set(i, loc); i%1_000_000 == 0 {
			d.saveTiered(x, 0)
		}
	}
	d.saveTiered(x, 0)
	for i := range uint64(changes) {
		set(mix(i)%keys, append(stamp.Stamp{Version: 2}.Append(nil), "a pointer"...))
	}
	root := d.saveTiered(x, 0)
	for b.Loop() {
		x, err := OpenTiered(d, root, TieredOptions{})
		must(b, err)
		var p Page
		if _, err := x.Scan(Query{MinVersion: 2}, &p); err != nil || len(p.Items) != changes {
			b.Fatalf("found %d changes: %v", len(p.Items), err)
		}
		b.ReportMetric(float64(x.Stats().Loads), "reads")
		b.ReportMetric(float64(x.Stats().Blobs), "leaves")
		x.Close()
	}
}
