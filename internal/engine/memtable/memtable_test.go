package memtable_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/memtable"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/untorn-kv/untorn/journal"
)

const keyCount = 60

// Some keys are so long that their length takes two bytes.
func key(n int) []byte { return fmt.Appendf(nil, "%02d%s", n, bytes.Repeat([]byte{'-'}, n%5*50)) }

// entries is a model of the index.
type entries map[string][]byte

func (e entries) apply(r *journal.Record, version uint64) {
	switch was := e[string(r.Key)]; {
	case r.Kind == journal.DeleteRange:
		keys := keyrange.Range{Start: r.Key, End: keyrange.End(r.Arg)}
		maps.DeleteFunc(e, func(key string, _ []byte) bool { return keys.Has([]byte(key)) })
	case r.Kind == journal.Delete:
		delete(e, string(r.Key))
	case r.Kind == journal.Put:
		e[string(r.Key)] = append(stamp.Stamp{Version: version}.Append(nil), r.Pointer...)
	case was != nil && bytes.Equal(was, r.Arg):
		e[string(r.Key)] = append(stamp.Of(was).Append(nil), r.Pointer...)
	}
}

func (e entries) within(keys keyrange.Range) (items []index.Item) {
	for _, key := range slices.Sorted(maps.Keys(e)) {
		if keys.Has([]byte(key)) {
			items = append(items, index.Item{Key: []byte(key), Loc: e[key]})
		}
	}
	return items
}

func randomRecord(rng *rand.Rand, now, earlier entries) journal.Record {
	n := rng.IntN(keyCount)
	r := journal.Record{Kind: journal.Put, Key: key(n), Pointer: fmt.Appendf(nil, "p%d", rng.Uint64())}
	switch dice := rng.IntN(20); {
	case dice == 0:
		return journal.Record{Kind: journal.DeleteRange, Key: r.Key, Arg: key(n + rng.IntN(9))}
	case dice < 4:
		return journal.Record{Kind: journal.Delete, Key: r.Key}
	case dice < 8 && now[string(r.Key)] != nil:
		r.Kind, r.Arg = journal.Move, now[string(r.Key)]
	case dice < 10 && earlier[string(r.Key)] != nil: // This move may come too late.
		r.Kind, r.Arg = journal.Move, earlier[string(r.Key)]
	}
	return r
}

type versioned struct {
	journal.Record
	version uint64
}

func TestATableOverAnyPartOfItsCommitsGivesItsMoment(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	var builder memtable.Builder
	var unapplied []versioned
	now, applied, appliedSeq := entries{}, entries{}, uint64(0)
	for seq := uint64(1); seq <= uint64(testenv.Scale(600)); seq++ {
		c, ranges := &journal.Commit{Seq: seq}, false
		var keys [][]byte
		for range rng.IntN(7) {
			r := randomRecord(rng, now, applied)
			now.apply(&r, seq)
			c.Records, keys, ranges = r.Append(c.Records), append(keys, r.Key), ranges || r.Kind == journal.DeleteRange
			unapplied = append(unapplied, versioned{r, seq})
		}
		_, table := builder.Add(c, keys, ranges, appliedSeq)
		// The index may stop in the middle of a commit.
		for n := rng.IntN(len(unapplied)+1) * (rng.IntN(25) / 24); n > 0; n-- {
			applied.apply(&unapplied[0].Record, unapplied[0].version)
			appliedSeq, unapplied = unapplied[0].version-1, unapplied[1:]
		}
		if rng.IntN(3) == 0 { // Otherwise later commits merge runs that nobody has sorted.
			checkGets(t, table.Since(appliedSeq), applied, now)
			checkScan(t, rng, table.Since(appliedSeq), applied, now)
		}
	}
}

func checkGets(t *testing.T, table memtable.Table, applied, want entries) {
	for n := range keyCount {
		found := table.Find(key(n))
		var inIndex []byte
		if !found.Decided {
			inIndex = bytes.Clone(applied[string(key(n))])
		}
		if got := found.Over(key(n), inIndex); !bytes.Equal(got, want[string(key(n))]) {
			t.Fatalf("key %d has %q, want %q", n, got, want[string(key(n))])
		}
	}
}

func checkScan(t *testing.T, rng *rand.Rand, table memtable.Table, applied, want entries) {
	var merger memtable.Merger
	reverse, rest := rng.IntN(2) == 0, keyrange.Range{Start: key(rng.IntN(keyCount / 2))}
	if rng.IntN(2) == 0 {
		rest.End = key(keyCount/2 + rng.IntN(keyCount/2))
	}
	for !rest.Empty() {
		part, hidden := table.Narrow(rest, reverse, 1+rng.IntN(5))
		var items []index.Item
		if !hidden {
			items = applied.within(part)
		}
		if got, want := fmt.Sprint(merger.Over(table, part, items)), fmt.Sprint(want.within(part)); got != want || part.Empty() {
			t.Fatalf("from %.2s up to %.2s there are %s, want %s", part.Start, part.End, got, want)
		}
		_, rest = rest.Split(part, reverse)
	}
}
