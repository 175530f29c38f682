package raftstore_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/raftstore"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newEngine(tb testing.TB, sizeBytes int64) *untorn.Engine {
	tb.Helper()
	return enginetest.Open(tb, enginetest.Path(tb), untorn.Options{Size: sizeBytes})
}

func storeOn(tb testing.TB, engine *untorn.Engine) *raftstore.Store {
	tb.Helper()
	store, err := raftstore.New(engine)
	must(tb, err)
	return store
}

func newStore(tb testing.TB) (*raftstore.Store, *untorn.Engine) {
	tb.Helper()
	engine := newEngine(tb, untorn.MinVolumeSize)
	return storeOn(tb, engine), engine
}

func entries(indexes ...uint64) []*raft.Log {
	logs := make([]*raft.Log, len(indexes))
	for i, index := range indexes {
		logs[i] = &raft.Log{Index: index, Term: 1, Data: strconv.AppendUint(nil, index, 10)}
	}
	return logs
}

func span(first uint64, count int) []uint64 {
	indexes := make([]uint64, count)
	for i := range indexes {
		indexes[i] = first + uint64(i)
	}
	return indexes
}

func ends(tb testing.TB, store raft.LogStore) [2]uint64 {
	tb.Helper()
	first, err := store.FirstIndex()
	must(tb, err)
	last, err := store.LastIndex()
	must(tb, err)
	return [2]uint64{first, last}
}

func contents(tb testing.TB, engine *untorn.Engine) map[string]string {
	tb.Helper()
	all := map[string]string{}
	for entry, err := range engine.List(untorn.ListOptions{}) {
		must(tb, err)
		value, err := engine.Get(entry.Key)
		must(tb, err)
		all[string(entry.Key)] = hex.EncodeToString(value)
	}
	return all
}

// placeholders is how many keys New stores, to hold room for the term and the vote.
const placeholders = 3

// Volumes in use hold these bytes. A change needs a new version in the keys.
func TestFormatIsFrozen(t *testing.T) {
	golden := map[string]string{
		"!raft/1/l\x00\x00\x00\x00\x00\x00\x01\x02": "0700000000000000" + "00f1536500000000" + "15cd5b07" + "02000000" + "05" + "6578" + "64617461",
		"!raft/1/l\x00\x00\x00\x00\x00\x00\x01\x03": "0000000000000000" + "00096e88f1ffffff" + "00000000" + "00000000" + "00",
		"!raft/1/rLastVoteTerm":                     "00",
		"!raft/1/sCurrentTerm":                      "0700000000000000",
		"!raft/1/sLastVoteCand":                     "6e31",
	}
	logs := []*raft.Log{
		{
			Index: 0x102, Term: 7, Type: raft.LogConfiguration, Data: []byte("data"), Extensions: []byte("ex"),
			AppendedAt: time.Unix(1_700_000_000, 123_456_789).In(time.FixedZone("east", 3600)),
		},
		{Index: 0x103},
	}
	store, engine := newStore(t)
	must(t, store.StoreLogs(logs))
	must(t, store.SetUint64([]byte("CurrentTerm"), 7))
	must(t, store.Set([]byte("LastVoteCand"), []byte("n1")))
	if diff := cmp.Diff(golden, contents(t, engine)); diff != "" {
		t.Fatalf("stored bytes (-want +got):\n%s", diff)
	}
	// One Log takes both, as raft's own does, and must keep nothing of the first.
	var got raft.Log
	for _, want := range logs {
		must(t, storeOn(t, engine).GetLog(want.Index, &got))
		_ = append(got.Extensions, "over the data"[:4]...)
		if diff := cmp.Diff(*want, got); diff != "" {
			t.Errorf("entry %d (-want +got):\n%s", want.Index, diff)
		}
	}
}

func TestMissingIsWhatRaftLooksFor(t *testing.T) {
	store, _ := newStore(t)
	for _, index := range []uint64{0, 1, math.MaxUint64} {
		if err := store.GetLog(index, new(raft.Log)); err != raft.ErrLogNotFound { //nolint:errorlint // raft compares so
			t.Errorf("GetLog(%d) = %v, want raft.ErrLogNotFound itself", index, err)
		}
	}
	for _, key := range [][]byte{nil, []byte("LastVoteCand"), make([]byte, 5000)} {
		if value, err := store.Get(key); len(value) != 0 || err == nil || err.Error() != "not found" {
			t.Errorf(`Get of %d bytes = %q, %v, want exactly "not found"`, len(key), value, err)
		}
		if n, err := store.GetUint64(key); n != 0 || err != nil {
			t.Errorf("GetUint64 of %d bytes = %d, %v, want 0 and no error", len(key), n, err)
		}
	}
	must(t, store.Set([]byte("text"), []byte("abc")))
	if n, err := store.GetUint64([]byte("text")); err == nil {
		t.Errorf("GetUint64 of three bytes = %d, want an error", n)
	}
}

func TestDeleteRangeFindsTheNewEnds(t *testing.T) {
	const top = math.MaxUint64
	for _, c := range []struct {
		name            string
		log             []uint64
		low, high       uint64
		want            [2]uint64
		wantEntriesLeft int
	}{
		{"head", span(1, 9), 1, 4, [2]uint64{5, 9}, 5},
		{"tail", span(1, 9), 7, 9, [2]uint64{1, 6}, 6},
		{"middle", span(1, 9), 2, 8, [2]uint64{1, 9}, 2},
		{"one", span(1, 9), 9, 9, [2]uint64{1, 8}, 8},
		{"all", span(5, 3), 0, top, [2]uint64{}, 0},
		{"backwards", span(1, 9), 9, 1, [2]uint64{1, 9}, 9},
		{"before", span(5, 3), 0, 4, [2]uint64{5, 7}, 3},
		{"after", span(5, 3), 8, top, [2]uint64{5, 7}, 3},
		{"empty log", nil, 0, 0, [2]uint64{}, 0},
		{"head up to a gap", []uint64{1, 2, 500, 501}, 1, 2, [2]uint64{500, 501}, 2},
		{"tail from in a gap", []uint64{1, 2, 500, 501}, 300, 501, [2]uint64{1, 2}, 2},
		{"over a byte's carry", span(250, 10), 1, 255, [2]uint64{256, 259}, 4},
		{"the highest index", []uint64{top - 1, top}, top, top, [2]uint64{top - 1, top - 1}, 1},
		{"all but the highest", []uint64{top - 1, top}, 1, top - 1, [2]uint64{top, top}, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			store, engine := newStore(t)
			must(t, engine.Put([]byte("!raft"), nil))
			must(t, engine.Put([]byte("!raft0"), nil))
			must(t, store.Set(nil, nil))
			must(t, store.StoreLogs(entries(c.log...)))
			must(t, store.DeleteRange(c.low, c.high))
			if live, reloaded := ends(t, store), ends(t, storeOn(t, engine)); live != c.want || reloaded != c.want {
				t.Errorf("ends are %v, and %v after New, want %v", live, reloaded, c.want)
			}
			if left := len(contents(t, engine)) - 3 - placeholders; left != c.wantEntriesLeft {
				t.Errorf("%d keys are left beside the three others, want %d", left, c.wantEntriesLeft)
			}
		})
	}
}

func TestOneOperationOfTheEngineForEachCall(t *testing.T) {
	store, engine := newStore(t)
	atStart := engine.Stats().Batches
	must(t, store.StoreLogs(entries(span(1, 1000)...)))
	must(t, store.DeleteRange(1, 400))
	must(t, store.DeleteRange(600, 1000))
	before := engine.Stats()
	before.Batches -= atStart
	if before.Batches != 1 || before.RangeDeletes != 2 || before.Deletes != 0 {
		t.Errorf("%d batches, %d range deletes and %d deletes, want 1, 2 and 0", before.Batches, before.RangeDeletes, before.Deletes)
	}
	got := ends(t, store)
	if after := engine.Stats(); got != [2]uint64{401, 599} || after.Lists != before.Lists || after.Gets != before.Gets {
		t.Errorf("the ends are %v, want [401 599] with no help from the engine", got)
	}
}

func TestRefusedAppendStoresNothing(t *testing.T) {
	store, engine := newStore(t)
	must(t, store.StoreLogs(entries(1)))
	huge := make([]byte, raftstore.MaxEntrySize)
	for _, c := range []struct {
		name     string
		logs     []*raft.Log
		want     error
		wantText string
	}{
		{"index 0", entries(2, 0), nil, "index 0"},
		{"entry", append(entries(2), &raft.Log{Index: 3, Data: huge, Extensions: []byte{1}}), untorn.ErrTooLarge, "16777191"},
		{"batch", entries(span(2, int(engine.Stats().MaxBatchBytes/16))...), untorn.ErrTooLarge, "MaxAppendEntries"},
		{"full volume", append(entries(2), &raft.Log{Index: 3, Data: huge}), untorn.ErrFull, "entries 2 to 3"},
	} {
		err := store.StoreLogs(c.logs)
		if err == nil || c.want != nil && !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.wantText) {
			t.Errorf("%s: got %v, want %v with %q", c.name, err, c.want, c.wantText)
		}
		if got, keys := ends(t, store), len(contents(t, engine))-placeholders; got != [2]uint64{1, 1} || keys != 1 {
			t.Errorf("%s: the ends are %v, with %d keys, want entry 1 alone", c.name, got, keys)
		}
	}
	must(t, store.StoreLogs(entries(2)))
}

func TestLimitsAreReachable(t *testing.T) {
	store := storeOn(t, newEngine(t, 64<<20))
	want := &raft.Log{Index: 1, Data: bytes.Repeat([]byte{7}, raftstore.MaxEntrySize-1), Extensions: []byte{8}}
	must(t, store.StoreLog(want))
	var got raft.Log
	must(t, store.GetLog(1, &got))
	if !bytes.Equal(got.Data, want.Data) || !bytes.Equal(got.Extensions, want.Extensions) {
		t.Error("the largest entry came back changed")
	}
	must(t, store.Set(make([]byte, 4087), nil))
	if err := store.Set(make([]byte, 4088), nil); !errors.Is(err, untorn.ErrTooLarge) || !strings.Contains(err.Error(), "4087") {
		t.Errorf("Set of a key one byte too long = %v, want ErrTooLarge with the limit", err)
	}
}

func TestNewRefusesKeysThatItDoesNotKnow(t *testing.T) {
	for key, want := range map[string]error{
		"!raft/2/l\x00\x00\x00\x00\x00\x00\x00\x01": untorn.ErrVersion,
		"!raft/0":        untorn.ErrVersion,
		"!raft/1/lshort": untorn.ErrCorrupt,
		"!raft/1/l\x00\x00\x00\x00\x00\x00\x00\x00": untorn.ErrCorrupt,
	} {
		store, engine := newStore(t)
		must(t, store.StoreLogs(entries(1)))
		must(t, engine.Put([]byte(key), nil))
		if _, err := raftstore.New(engine); !errors.Is(err, want) {
			t.Errorf("New with the key %q = %v, want %v", key, err, want)
		}
	}
}

// Raft takes a missing entry as compacted, and a missing term as a new node.
func TestFailureIsNotTakenForMissing(t *testing.T) {
	store, engine := newStore(t)
	must(t, store.StoreLogs(entries(1, 2)))
	must(t, engine.Close())
	_, termErr := store.GetUint64([]byte("CurrentTerm"))
	for i, err := range []error{termErr, store.GetLog(1, new(raft.Log)), store.DeleteRange(1, 1), store.StoreLogs(entries(3))} {
		if !errors.Is(err, untorn.ErrClosed) {
			t.Errorf("call %d on a closed engine = %v, want ErrClosed", i, err)
		}
	}
	if got := ends(t, store); got != [2]uint64{1, 2} {
		t.Errorf("failed writes moved the ends to %v", got)
	}
}

// Raft appends on one goroutine while it compacts on another.
func TestCompactionBesideAppends(t *testing.T) {
	const total = 200
	store, engine := newStore(t)
	appended, done := make(chan uint64, total), make(chan error)
	go func() {
		var err error
		for index := range appended {
			err = errors.Join(err, store.DeleteRange(0, index-1))
		}
		done <- err
	}()
	for _, index := range span(1, total) {
		must(t, store.StoreLogs(entries(index)))
		appended <- index
	}
	close(appended)
	must(t, <-done)
	if got, keys := ends(t, store), len(contents(t, engine))-placeholders; got != [2]uint64{total, total} || keys != 1 {
		t.Errorf("the ends are %v, with %d keys, want entry %d alone", got, keys, total)
	}
}

func BenchmarkStoreLogs(b *testing.B) {
	for _, count := range []int{1, 64} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			store, logs := storeOn(b, newEngine(b, 256<<20)), entries(span(1, count)...)
			b.ReportAllocs()
			for b.Loop() {
				for _, log := range logs {
					log.Index = (log.Index+uint64(count)-1)%8192 + 1
				}
				if err := store.StoreLogs(logs); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
