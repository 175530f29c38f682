package tiers

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// The leftover is the part of the buffer that a checkpoint with a limit had no room to move into
// runs or into the tree. It is saved as it is, so its size is known before the checkpoint begins, and
// both Finish and Open put it back into the buffer. Numbers are uvarints, and a field is bytes after their length.
//
//	leftover | count of ranges | range ... | entries
//	range    | field: lo | field: hi, empty for no bound
//
// The ranges have been deleted from the runs and the tree. They are in order and do not touch. The entries
// are newer than the ranges, and follow the empty key. The leftover is cut into blobs, which have no tag. A
// directory with a leftover has its own tag, and lists the blobs before its partitions:
//
//	directory | 'B' | field: (field: ref) ... | partition | partition | ...

// leftoverBlobBytes is the length of each blob of a leftover but the last.
const leftoverBlobBytes = 256 * core.BlockBytes

// ChangeBytes bounds what one put, delete or range delete adds to a leftover, given the length of its
// key and location or of its two bounds.
func ChangeBytes(fieldBytes int64) int64 {
	return fieldBytes + tree.EntryOverheadBytes + int64(len(core.UnsettledMark))
}

func rangeBytes(r core.Span) int64 { return ChangeBytes(int64(len(r.Lo) + len(storedEnd(r.Hi)))) }

func storedEnd(hi string) string {
	if hi == core.Beyond {
		return ""
	}
	return hi
}

// A leftover is the frozen buffer's changes that a checkpoint has not moved.
type leftover struct {
	// keys are the spans that it covers, and ranges the parts of those that have been deleted.
	keys, ranges core.Spans
	// encoded is nil if it has no changes.
	encoded []byte
}

// leaveOver returns the changes outside the span that has been moved.
func (m *compaction) leaveOver(moved core.Span) (l leftover) {
	deleted := slices.Clone(m.layers.loan.erased)
	if frozen := m.layers.frozen(); frozen != nil {
		deleted = append(deleted, frozen.cleared...)
	}
	deleted, l.keys = core.Union(deleted), core.Union([]core.Span{{Lo: "", Hi: moved.Lo}, {Lo: moved.Hi, Hi: core.Beyond}})
	for _, r := range l.keys {
		l.ranges = append(l.ranges, deleted.Clip(r)...)
	}
	e := &core.Encoder{Out: binary.AppendUvarint(nil, uint64(len(l.ranges)))}
	for _, r := range l.ranges {
		e.Out = wire.AppendField(wire.AppendField(e.Out, core.View(r.Lo)), core.View(storedEnd(r.Hi)))
	}
	m.eachLeftOver(&l, func(item tree.Item) {
		if !l.implies(item) {
			e.Add(item.Key, item.Loc)
		}
	})
	if len(e.Out) > 1 {
		l.encoded = e.Out
	}
	return l
}

// implies says that an entry is a settled tombstone in one of the ranges, which need not be stored.
func (l *leftover) implies(item tree.Item) bool { return len(item.Loc) == 0 && l.ranges.Has(item.Key) }

// eachLeftOver visits the frozen buffer's entries in l's spans, with their marks.
func (c *Checkpoint) eachLeftOver(l *leftover, visit func(tree.Item)) {
	frozen := layers{x: c.x, stack: &stack{runSet: newRunSet(nil)}, inFrozen: c.layers.inFrozen}
	for _, r := range l.keys {
		_ = frozen.each(core.View(r.Lo), core.View(r.Hi), merging, func(w *window) (more bool) { // A buffer reads nothing.
			for _, item := range w.items {
				visit(item)
			}
			return true
		})
	}
}

// saveLeftover drops the last checkpoint's leftover, and saves this one's. It returns the new blobs.
func (m *compaction) saveLeftover() (refs []string, err error) {
	for _, ref := range m.layers.runSet.leftover {
		m.w.Drop([]byte(ref))
		m.changed = true
	}
	for blob := range slices.Chunk(m.leftover.encoded, leftoverBlobBytes) {
		ref, err := m.w.Save(blob)
		if err != nil {
			return nil, err
		}
		refs, m.changed = append(refs, string(ref)), true
	}
	return refs, nil
}

// directoryBlob returns the directory of some encoded partitions and a leftover, or nil if there are neither.
func directoryBlob(partitions []byte, leftover []string) []byte {
	if len(leftover) == 0 {
		if len(partitions) == 0 {
			return nil
		}
		return append([]byte{core.TagDirectory}, partitions...)
	}
	var refs []byte
	for _, ref := range leftover {
		refs = wire.AppendField(refs, core.View(ref))
	}
	return append(wire.AppendField([]byte{core.TagLeftover}, refs), partitions...)
}

func (d *directoryDecoder) leftover() (refs []string) {
	r := wire.NewReader(d.Field())
	for len(r.Rest()) > 0 && r.OK() {
		refs = append(refs, string(r.Field()))
	}
	d.require(d.OK() && r.OK() && len(refs) > 0 && !slices.Contains(refs, ""))
	return refs
}

// readLeftover loads and checks the blobs of a leftover.
func readLeftover(l tree.Loader, refs []string, s *workspace) (leftover []byte, err error) {
	if len(refs) == 0 {
		return nil, nil
	}
	for i, ref := range refs {
		if s.blob, err = l.Load([]byte(ref), s.blob); err != nil {
			return nil, err
		}
		if len(s.blob) > leftoverBlobBytes || len(s.blob) < leftoverBlobBytes && i < len(refs)-1 || slices.Contains(refs[:i], ref) {
			return nil, core.Malformed("a blob of the saved buffer is out of place")
		}
		leftover = append(leftover, s.blob...)
	}
	_, err = decodeLeftover(leftover, &s.key, func(_, _ []byte) {})
	return leftover, err
}

// decodeLeftover passes each entry to visit, and returns the ranges.
func decodeLeftover(leftover []byte, k *core.KeyBuffer, visit func(key, loc []byte)) (ranges core.Spans, err error) {
	r := wire.NewReader(leftover)
	for n := r.Uvarint(); n > 0 && r.OK(); n-- {
		lo, hi := string(r.Field()), string(r.Field())
		last := len(ranges) - 1
		if lo >= core.Beyond || hi != "" && lo >= hi || last >= 0 && lo <= ranges[last].Hi {
			return nil, core.Malformed("a range of the saved buffer is wrong")
		}
		ranges = append(ranges, core.Span{Lo: lo, Hi: cmp.Or(hi, core.Beyond)})
	}
	if !r.OK() {
		return nil, core.Malformed("the saved buffer is cut short")
	}
	return ranges, core.EachEntry(r.Rest(), "", core.MaxLocBytes, k, func(key, loc []byte) error {
		if len(key) == 0 {
			return core.Malformed("the saved buffer has an empty key")
		}
		visit(key, loc)
		return nil
	})
}

// reload puts a leftover that readLeftover has checked into the buffer of an index that has just been opened.
func (x *Tiered) reload(encoded []byte) {
	b := x.freshBuffer()
	ranges, _ := decodeLeftover(encoded, new(core.KeyBuffer), func(key, loc []byte) {
		x.spare, _ = b.put(key, core.Unmarked(loc), x.spare, hashKey(key), core.IsUnsettled(loc))
	})
	s := x.now.Load().clone()
	s.erased = b.takeRanges(ranges, nil)
	x.publish(s)
}

// takeRanges counts the ranges of a leftover, and returns them together with those that the buffer had.
func (b *buffer) takeRanges(ranges, had core.Spans) core.Spans {
	for _, r := range ranges {
		b.changeBytes.Add(rangeBytes(r))
	}
	return core.Union(slices.Concat(ranges, had))
}

// restore puts the leftover under the changes that the fresh buffer has taken since the checkpoint began. No
// reader sees a difference, since the frozen buffer has the same entries. It returns the ranges that the next
// stack must hide, and the entries of the leftover that blind writes have superseded meanwhile.
func (c *Checkpoint) restore() (erased core.Spans, superseded []tree.Item) {
	x, b := c.x, c.x.freshBuffer()
	erased, counted, wasEmpty := x.now.Load().erased, b.countedBytes(), b.entries.Load() == 0
	var met window
	var newer []byte
	c.eachLeftOver(&c.leftover, func(item tree.Item) {
		loc, buffered := item.Loc, false
		if !c.leftover.implies(item) {
			counted += ChangeBytes(int64(len(item.Key) + len(core.Unmarked(loc)))) // Replay would count it, even if it is hidden.
		}
		if !wasEmpty {
			newer, buffered, _ = b.Get(item.Key, newer) // A buffer reads nothing.
		}
		switch {
		case buffered:
			loc = met.meet(tree.Item{Key: item.Key, Loc: newer}, item)
			x.spare, _, _ = b.Put(item.Key, loc, x.spare) // This put, unlike the buffer's own, changes the mark.
			b.count(item.Key, newer, -1)
			b.count(item.Key, loc, +1)
			return
		case erased.Has(item.Key) && core.IsUnsettled(loc):
			loc = loc[:len(core.UnsettledMark)]
		case erased.Has(item.Key) || c.leftover.implies(item):
			return
		}
		x.spare, _ = b.put(item.Key, core.Unmarked(loc), x.spare, hashKey(item.Key), core.IsUnsettled(loc))
	})
	b.changeBytes.Store(counted)
	return b.takeRanges(c.leftover.ranges, erased), met.superseded.Items
}

// countedBytes returns the changeBytes of a buffer, which may be nil.
func (b *buffer) countedBytes() int64 {
	if b == nil {
		return 0
	}
	return b.changeBytes.Load()
}

// noteCleared has a range stand for the deletes of its keys, before which the buffer had counted so many bytes.
func (b *buffer) noteCleared(start, end []byte, counted int64) {
	if b.countedBytes() > counted {
		r := core.Span{Lo: string(start), Hi: core.Beyond}
		if string(end) != core.Beyond {
			r.Hi = string(end)
		}
		b.cleared = append(b.cleared, r)
		b.changeBytes.Store(counted + rangeBytes(r))
	}
}
