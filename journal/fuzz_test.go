package journal

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// FuzzJournal parses records, and replays a wrapped ring after edits of three
// bytes each: a block, an offset in it, and the bits to invert.
func FuzzJournal(f *testing.F) {
	var records []byte
	for _, r := range sampleRecords {
		records = r.Append(records)
	}
	f.Add(records, []byte{}, false)
	f.Add(append(AppendNotes(nil, sampleNote.Append(nil)), records...), []byte{}, false)
	for _, field := range []byte{0, 4, 8, 24, 32, 40, 47, 48, 56, 60, 64, 68, 72} {
		f.Add(records[:field%20], []byte{field, field, 1}, true)
		f.Add([]byte{field}, []byte{1, field, 0x80}, false)
	}
	f.Fuzz(func(t *testing.T, records, edits []byte, reseal bool) {
		checkRecords(t, records)
		l := newLog(t, 8, 6)
		for _, blocks := range []int64{1, 3, 1, 2} {
			l.add(blocks, l.next-1)
		}
		for ; len(edits) >= 3; edits = edits[3:] {
			l.disk.Edit(l.block(uint64(edits[0])), func(block []byte) {
				block[edits[1]] ^= edits[2]
				if reseal {
					seal(block)
				}
			})
		}
		checkStrictReplay(t, l, reseal)
		checkLenientReplay(t, l, reseal)
	})
}

var sampleNote = Note{Seq: 300, Replaced: []byte("\x03old\x00")}

var sampleRecords = []Record{
	{Kind: Put, Key: []byte("k"), Pointer: []byte("pointer")},
	{Kind: Delete, Key: []byte("key")},
	{Kind: DeleteRange, Key: []byte("a"), Arg: []byte("b")},
	{Kind: DeleteRange, Key: []byte{}, Arg: []byte{}},
	{Kind: Move, Key: []byte("k"), Arg: []byte("old"), Pointer: []byte("new")},
	{Kind: Followed, Key: []byte("at")},
}

func checkRecords(t *testing.T, b []byte) {
	const maxKey = 16
	records, err := ParseRecords(nil, b, maxKey)
	if err != nil {
		if !errors.Is(err, fault.ErrCorrupt) {
			t.Fatal(err)
		}
		return
	}
	var encoded []byte
	for _, r := range records {
		encoded = r.Append(encoded)
		if len(r.Key) > maxKey || len(r.Key) == 0 && r.Kind != DeleteRange {
			t.Fatalf("accepted %+v", r)
		}
	}
	if again, err := ParseRecords(nil, encoded, maxKey); err != nil || !reflect.DeepEqual(again, records) {
		t.Fatalf("%+v came back as %+v, %v", records, again, err)
	}
}

func checkStrictReplay(t *testing.T, l *log, forged bool) {
	var applied []Commit
	end, err := l.replay(&applied).Run(l.disk)
	if err != nil && !errors.Is(err, fault.ErrCorrupt) {
		t.Fatal(err)
	}
	next := l.from
	for i, c := range applied {
		if c.Seq != next || c.Confirmed >= c.Seq || !forged && !reflect.DeepEqual(c, l.commits[i]) {
			t.Fatalf("commit %d, at block %d, is not the one written at block %d", i, c.Seq, next)
		}
		next = c.Last() + 1
	}
	if err == nil && (end.Next != next || next > l.from+uint64(l.ring.Blocks)) {
		t.Fatalf("the log ends at %d, and its commits at %d", end.Next, next)
	}
	for _, c := range l.commits {
		if err == nil && !forged && decode(l.disk.Block(l.block(c.Seq))).valid && next <= c.Confirmed {
			t.Fatalf("the log ends silently at %d, though block %d confirms %d", next, c.Seq, c.Confirmed)
		}
	}
}

func checkLenientReplay(t *testing.T, l *log, forged bool) {
	var applied []Commit
	r := l.replay(&applied)
	r.Damage = func(error) {}
	if _, err := r.Run(l.disk); err != nil {
		t.Fatal(err)
	}
	if found, err := Discover(l.disk, l.ring.Start, 64); err == nil {
		r.Ring, r.From, r.Epoch = found.Ring, found.From, found.Epoch
		if _, err := r.Run(l.disk); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range applied {
		if !forged && !slices.ContainsFunc(l.commits, func(written Commit) bool { return reflect.DeepEqual(c, written) }) {
			t.Fatalf("the commit at block %d was never written", c.Seq)
		}
	}
}
