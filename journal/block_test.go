package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

func TestCommitsOfEveryAwkwardLengthComeBack(t *testing.T) {
	for size, blocks := range map[int]uint64{0: 1, 1: 1, payloadBytes: 1, payloadBytes + 1: 2, 4 * payloadBytes: 4} {
		l := newLog(t, 4, 3) // The longer ones wrap.
		c := Commit{Seq: 3, Epoch: testEpoch, Confirmed: 2, Records: append([]byte(nil), bytes.Repeat([]byte{7}, size)...)}
		l.write(l.ring, c)
		var applied []Commit
		if end, err := l.replay(&applied).Run(l.disk); err != nil || end != (End{Next: 3 + blocks}) || !reflect.DeepEqual(applied, []Commit{c}) {
			t.Errorf("%d bytes: %d commits, %+v, %v", size, len(applied), end, err)
		}
		if last := l.disk.Block(l.block(c.Last())); bytes.Contains(last[headerBytes:], []byte{0xEE}) {
			t.Errorf("%d bytes: the buffer's old contents were stored", size)
		}
	}
}

func TestEveryByteOfABlockIsChecked(t *testing.T) {
	l := newLog(t, 4, 1)
	l.add(1, 0)
	for i := range blockSize {
		block := l.disk.Block(l.block(1))
		block[i] ^= 1 << (i % 8)
		if decode(block).valid {
			t.Fatalf("a flip in byte %d goes unseen", i)
		}
	}
}

func TestImpossibleHeadersAreRefusedDespiteTheirChecksum(t *testing.T) {
	for name, field := range map[string]struct{ offset, value uint32 }{
		"confirming itself": {48, 5}, "number zero": {40, 0}, "a huge number": {44, 1 << 30},
		"past its commit": {56, 2}, "no blocks": {60, 0}, "longer than the ring": {60, 9},
		"a short block before the last": {68, 10}, "a payload past the end": {68, payloadBytes + 1},
	} {
		l := newLog(t, 8, 5)
		l.add(2, 4)
		block := l.disk.Block(l.block(5))
		binary.LittleEndian.PutUint32(block[field.offset:], field.value)
		seal(block)
		if decode(block).valid {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestNotesComeBeforeTheRecords(t *testing.T) {
	b := sampleRecords[0].Append(AppendNotes(nil, sampleNote.Append(nil)))
	if want := "\x05\x08\xac\x02\x05\x03old\x00" + "\x01\x01k\x07pointer"; string(b) != want {
		t.Errorf("the commit is %q", b)
	}
	notes, notesErr := ParseNotes(nil, b)
	records, err := ParseRecords(nil, b, 3)
	if !reflect.DeepEqual(notes, []Note{sampleNote}) || !reflect.DeepEqual(records, sampleRecords[:1]) {
		t.Errorf("it came back as %+v, %v and %+v, %v", notes, notesErr, records, err)
	}
	for n := 1; n < 10; n++ {
		if _, err := ParseNotes(nil, b[:n]); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("its first %d bytes: %v", n, err)
		}
	}
}

func TestRecords(t *testing.T) {
	for _, r := range sampleRecords {
		b := r.Append(nil)
		if got, err := ParseRecords(nil, b, 3); err != nil || !reflect.DeepEqual(got, []Record{r}) {
			t.Errorf("%+v came back as %+v, %v", r, got, err)
		}
		for n := 1; n < len(b); n++ {
			if _, err := ParseRecords(nil, b[:n], 3); !errors.Is(err, fault.ErrCorrupt) {
				t.Errorf("%d bytes of %+v: %v", n, r, err)
			}
		}
	}
	for _, bad := range []string{"\x00\x01k", "\x05\x01k", "\x02\x00", "\x02\x04long", "\x03\x00\x04long"} {
		if _, err := ParseRecords(nil, []byte(bad), 3); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("%q: %v", bad, err)
		}
	}
	largest := Record{Kind: Move, Key: make([]byte, 4096), Arg: make([]byte, 48<<10), Pointer: make([]byte, 48<<10)}
	if overhead := len(largest.Append(nil)) - 4096 - 96<<10; overhead > RecordOverhead {
		t.Errorf("a record adds %d bytes", overhead)
	}
}
