package index

import (
	"cmp"
	"encoding/binary"
	"slices"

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
const leftoverBlobBytes = 256 * blockBytes

// ChangeBytes bounds what one put, delete or range delete adds to a leftover, given the length of its
// key and location or of its two bounds.
func ChangeBytes(fieldBytes int64) int64 {
	return fieldBytes + entryOverheadBytes + int64(len(unsettledMark))
}

func rangeBytes(r span) int64 { return ChangeBytes(int64(len(r.lo) + len(storedEnd(r.hi)))) }

func storedEnd(hi string) string {
	if hi == beyond {
		return ""
	}
	return hi
}

// A leftover is the frozen buffer's changes that a checkpoint has not moved.
type leftover struct {
	// keys are the spans that it covers, and ranges the parts of those that have been deleted.
	keys, ranges spans
	// encoded is nil if it has no changes.
	encoded []byte
}

// leaveOver returns the changes outside the span that has been moved.
func (m *carrier) leaveOver(moved span) (l leftover) {
	deleted := slices.Clone(m.layers.loan.erased)
	if frozen := m.layers.frozen(); frozen != nil {
		deleted = append(deleted, frozen.cleared...)
	}
	deleted, l.keys = union(deleted), union([]span{{"", moved.lo}, {moved.hi, beyond}})
	for _, r := range l.keys {
		l.ranges = append(l.ranges, deleted.clip(r)...)
	}
	e := &encoder{out: binary.AppendUvarint(nil, uint64(len(l.ranges)))}
	for _, r := range l.ranges {
		e.out = wire.AppendField(wire.AppendField(e.out, view(r.lo)), view(storedEnd(r.hi)))
	}
	m.eachLeftOver(&l, func(item Item) {
		if !l.implies(item) {
			e.add(item.Key, item.Loc)
		}
	})
	if len(e.out) > 1 {
		l.encoded = e.out
	}
	return l
}

// implies says that an entry is a settled tombstone in one of the ranges, which need not be stored.
func (l *leftover) implies(item Item) bool { return len(item.Loc) == 0 && l.ranges.has(item.Key) }

// eachLeftOver visits the frozen buffer's entries in l's spans, with their marks.
func (c *Checkpoint) eachLeftOver(l *leftover, visit func(Item)) {
	frozen := layers{x: c.x, stack: &stack{shelf: newShelf(nil)}, inFrozen: c.layers.inFrozen}
	for _, r := range l.keys {
		_ = frozen.each(view(r.lo), view(r.hi), merging, func(w *window) (more bool) { // A buffer reads nothing.
			for _, item := range w.items {
				visit(item)
			}
			return true
		})
	}
}

// saveLeftover drops the last checkpoint's leftover, and saves this one's. It returns the new blobs.
func (m *carrier) saveLeftover() (refs []string, err error) {
	for _, ref := range m.layers.shelf.leftover {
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
		return append([]byte{tagDirectory}, partitions...)
	}
	var refs []byte
	for _, ref := range leftover {
		refs = wire.AppendField(refs, view(ref))
	}
	return append(wire.AppendField([]byte{tagLeftover}, refs), partitions...)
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
func readLeftover(l Loader, refs []string, s *workspace) (leftover []byte, err error) {
	if len(refs) == 0 {
		return nil, nil
	}
	for i, ref := range refs {
		if s.blob, err = l.Load([]byte(ref), s.blob); err != nil {
			return nil, err
		}
		if len(s.blob) > leftoverBlobBytes || len(s.blob) < leftoverBlobBytes && i < len(refs)-1 || slices.Contains(refs[:i], ref) {
			return nil, malformed("a blob of the saved buffer is out of place")
		}
		leftover = append(leftover, s.blob...)
	}
	_, err = decodeLeftover(leftover, &s.key, func(_, _ []byte) {})
	return leftover, err
}

// decodeLeftover passes each entry to visit, and returns the ranges.
func decodeLeftover(leftover []byte, k *keyBuffer, visit func(key, loc []byte)) (ranges spans, err error) {
	r := wire.NewReader(leftover)
	for n := r.Uvarint(); n > 0 && r.OK(); n-- {
		lo, hi := string(r.Field()), string(r.Field())
		last := len(ranges) - 1
		if lo >= beyond || hi != "" && lo >= hi || last >= 0 && lo <= ranges[last].hi {
			return nil, malformed("a range of the saved buffer is wrong")
		}
		ranges = append(ranges, span{lo, cmp.Or(hi, beyond)})
	}
	if !r.OK() {
		return nil, malformed("the saved buffer is cut short")
	}
	return ranges, eachEntry(r.Rest(), "", maxLocBytes, k, func(key, loc []byte) error {
		if len(key) == 0 {
			return malformed("the saved buffer has an empty key")
		}
		visit(key, loc)
		return nil
	})
}

// reload puts a leftover that readLeftover has checked into the buffer of an index that has just been opened.
func (x *Tiered) reload(encoded []byte) {
	b := x.freshBuffer()
	ranges, _ := decodeLeftover(encoded, new(keyBuffer), func(key, loc []byte) {
		x.spare, _ = b.put(key, unmarked(loc), x.spare, hashKey(key), isUnsettled(loc))
	})
	s := x.now.Load().clone()
	s.erased = b.takeRanges(ranges, nil)
	x.publish(s)
}

// takeRanges counts the ranges of a leftover, and returns them together with those that the buffer had.
func (b *buffer) takeRanges(ranges, had spans) spans {
	for _, r := range ranges {
		b.changeBytes.Add(rangeBytes(r))
	}
	return union(slices.Concat(ranges, had))
}

// restore puts the leftover under the changes that the fresh buffer has taken since the checkpoint began. No
// reader sees a difference, since the frozen buffer has the same entries. It returns the ranges that the next
// stack must hide, and the entries of the leftover that blind writes have superseded meanwhile.
func (c *Checkpoint) restore() (erased spans, superseded []Item) {
	x, b := c.x, c.x.freshBuffer()
	erased, counted, wasEmpty := x.now.Load().erased, b.countedBytes(), b.entries.Load() == 0
	var met window
	var newer []byte
	c.eachLeftOver(&c.leftover, func(item Item) {
		loc, buffered := item.Loc, false
		if !c.leftover.implies(item) {
			counted += ChangeBytes(int64(len(item.Key) + len(unmarked(loc)))) // Replay would count it, even if it is hidden.
		}
		if !wasEmpty {
			newer, buffered, _ = b.Get(item.Key, newer) // A buffer reads nothing.
		}
		switch {
		case buffered:
			loc = met.meet(Item{item.Key, newer}, item)
			x.spare, _, _ = b.Put(item.Key, loc, x.spare) // This put, unlike the buffer's own, changes the mark.
			b.count(item.Key, newer, -1)
			b.count(item.Key, loc, +1)
			return
		case erased.has(item.Key) && isUnsettled(loc):
			loc = loc[:len(unsettledMark)]
		case erased.has(item.Key) || c.leftover.implies(item):
			return
		}
		x.spare, _ = b.put(item.Key, unmarked(loc), x.spare, hashKey(item.Key), isUnsettled(loc))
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
		r := span{string(start), beyond}
		if string(end) != beyond {
			r.hi = string(end)
		}
		b.cleared = append(b.cleared, r)
		b.changeBytes.Store(counted + rangeBytes(r))
	}
}
