package datazone

import (
	"errors"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// FuzzPointerAndMap decodes a pointer, and loads saved maps whose hashes are right
// but whose root, directory and sheet are arbitrary. A sheet is a short bitmap, put
// at the start or across the zone's end, and its counts.
func FuzzPointerAndMap(f *testing.F) {
	f.Add([]byte{0}, []byte{0}, []byte{0xFF}, []byte{0, 0x80, 0x10}, false)
	f.Add(appendPointer(nil, Pointer{Size: 9000}, []Run{{7, 1}, {2, 2}}), []byte{1, 0}, []byte{3, 0, 1}, []byte{1}, true)
	f.Add(appendPointer(nil, Pointer{Size: 200, shared: true, skip: 4000}, []Run{{5, 2}}), []byte{}, []byte{}, []byte{}, false)
	f.Add(AppendInline(nil, []byte("value")), []byte{}, []byte{}, []byte{}, false)
	f.Add(AppendLost(nil, 9000), []byte{}, []byte{}, []byte{}, false)
	f.Fuzz(func(t *testing.T, pointer, directory, bitmap, counts []byte, last bool) {
		b := newBench(t, sheetBlocks+20)
		checkPointer(b, pointer)
		checkMap(b, pointer)
		checkMap(b, append([]byte{0}, b.store(directory)...))
		checkMap(b, append([]byte{1}, b.store(pointer)...))

		sheet := make([]byte, bitmapBytes)
		copy(sheet, bitmap)
		head := directory[:min(1, len(directory))]
		if last {
			head = slices.Concat(head, []byte{0})
		}
		checkMap(b, append([]byte{0}, b.store(wire.AppendField(slices.Clone(head), b.store(append(sheet, counts...))))...))
	})
}

// refused says that err is damage, which is the one error allowed.
func (b *bench) refused(err error) bool {
	b.Helper()
	if !errors.Is(err, fault.ErrCorrupt) {
		b.must(err)
	}
	return err != nil
}

func checkPointer(b *bench, encoded []byte) {
	p, err := b.zone.Parse(encoded)
	if b.refused(err) {
		return
	}
	runs := slices.Collect(p.Runs())
	for _, run := range runs {
		if run.Start < 0 || run.Blocks <= 0 || run.End() > b.zone.Blocks {
			b.Fatalf("accepted run %+v", run)
		}
	}
	reencoded := appendPointer(nil, p, runs)
	if p.inline {
		value, err := b.reader.Read(&p, nil)
		b.must(err)
		reencoded = AppendInline(nil, value)
	}
	if p.lost {
		reencoded = AppendLost(nil, p.Size)
	}
	if again := b.parse(reencoded); CountBlocks(runs) != p.Blocks() || again.Size != p.Size ||
		again.Hash != p.Hash || again.Address() != p.Address() || !slices.Equal(slices.Collect(again.Runs()), runs) {
		b.Fatalf("%+v came back as %+v", p, again)
	}
	if l := NewLedger(b.zone); !b.refused(l.Claim(&p)) {
		freed, err := l.Release(&p, nil)
		b.must(err)
		if l.Usage() != (Usage{}) || CountBlocks(freed) > p.Blocks() {
			b.Fatalf("a claim and a release leave %+v, and free %v", l.Usage(), freed)
		}
	}
	if p.Blocks() <= 2*roundBlocks {
		b.must(b.reader.ReadEach([]Pointer{p, p}, func(_ int, value []byte, err error) error {
			if !b.refused(err) && (int64(len(value)) != p.Size || p.Blocks() > 0 && Hash(value) != p.Hash) {
				b.Fatalf("read %d bytes that are not those of %+v", len(value), p)
			}
			return nil
		}))
	}
}

func checkMap(b *bench, root []byte) {
	m, l, err := LoadMap(b.reader, root)
	if b.refused(err) {
		return
	}
	if space, err := NewSpace(l, m); !b.refused(err) {
		if sum := space.Free() + l.Usage().Blocks + CountBlocks(m.Runs(b.zone)); sum != b.zone.Blocks {
			b.Fatalf("the blocks add up to %d of %d", sum, b.zone.Blocks)
		}
	}
	b.saveAndLoad(&SavedMap{}, l)
}
