package datazone

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

const (
	bitmapBytes = sheetBlocks / 8
	// maxRootBytes keeps the map's root short enough for the superblock.
	maxRootBytes = 1024
	maxRootDepth = 4
)

// A SavedMap is a ledger as a checkpoint stored it. The zero value is that of an
// empty zone, whose root is empty.
//
//	root       1 byte n, then a pointer. Following it n times gives a pointer to
//	           the directory; n is 0 unless the directory is badly scattered.
//	directory  varint: the blocks that index blobs own. Then for each 16,384
//	           blocks a sheet's pointer after its varint length, 0 if all are free.
//	sheet      2,048 bytes with a bit for each used block, lowest first. Then, for
//	           each used block up to the last that is partly dead, its dead bytes
//	           as a varint.
//
// The map's own blocks are those that the root and the directory name.
type SavedMap struct {
	root   []byte
	sheets []savedSheet
	// top points to the directory and to the blobs that lead to it.
	top         [][]byte
	indexBlocks int64
	// selected, if set, picks the blobs that Save writes again although they have not changed.
	selected func(pointer []byte) bool
}

type savedSheet struct {
	sheet   *sheet
	pointer []byte
}

// Root is what the superblock keeps.
func (m *SavedMap) Root() []byte { return m.root }

// Runs returns the map's own blocks.
func (m *SavedMap) Runs(z Zone) (runs []Run) {
	for _, pointer := range m.top {
		runs = z.appendRuns(runs, pointer)
	}
	for _, p := range m.sheets {
		runs = z.appendRuns(runs, p.pointer)
	}
	return runs
}

// appendRuns takes a pointer that has been parsed before, or none.
func (z Zone) appendRuns(runs []Run, pointer []byte) []Run {
	if len(pointer) == 0 {
		return runs
	}
	p, _ := z.Parse(pointer)
	for run := range p.Runs() {
		runs = appendRun(runs, run)
	}
	return runs
}

// MaxMapBlocks bounds the blocks that the zone's map takes when it is written whole and scattered.
func MaxMapBlocks(z Zone) int64 {
	sheets := int64(sheetCount(z))
	sheetBytes := bitmapBytes + 2*min(z.Blocks, sheetBlocks)
	directory := binary.MaxVarintLen64 + sheets*(1+MaxPointerBytes(sheetBytes))
	return sheets*BlocksFor(sheetBytes) + BlocksFor(directory) + BlocksFor(MaxPointerBytes(directory)) + maxRootDepth
}

// Rewriting returns a copy of m whose Save also writes the directory and the selected sheets again.
func (m *SavedMap) Rewriting(selected func(pointer []byte) bool) *SavedMap {
	rewriting := *m
	rewriting.selected = selected
	return &rewriting
}

// Save writes the sheets of l that differ from m's. It returns the new map, and
// the blocks of m that the new one does not use. l must not change afterwards.
func (m *SavedMap) Save(l *Ledger, w *BlobWriter) (next *SavedMap, dropped []Run, err error) {
	next = &SavedMap{sheets: make([]savedSheet, len(l.sheets)), indexBlocks: l.usage.IndexBlocks}
	copy(next.sheets, m.sheets)
	changed := next.indexBlocks != m.indexBlocks || m.selected != nil
	directory := binary.AppendUvarint(nil, uint64(next.indexBlocks))
	var blob []byte
	for n, p := range l.sheets {
		saved := &next.sheets[n]
		if !sameSheet(p, saved.sheet) || m.selected != nil && len(saved.pointer) > 0 && m.selected(saved.pointer) {
			changed, dropped, saved.pointer = true, l.zone.appendRuns(dropped, saved.pointer), nil
			blob = p.encode(blob[:0])
			if len(blob) > 0 {
				saved.pointer, err = w.Write(blob)
				if err != nil {
					return nil, nil, err
				}
			}
		}
		saved.sheet = p
		directory = wire.AppendField(directory, saved.pointer)
	}
	if !changed {
		next.root, next.top = m.root, m.top
		return next, nil, nil
	}
	for _, pointer := range m.top {
		dropped = l.zone.appendRuns(dropped, pointer)
	}
	for blob = directory; len(next.top) == 0 || len(blob) > maxRootBytes; next.top = append(next.top, blob) {
		blob, err = w.Write(blob)
		if err != nil {
			return nil, nil, err
		}
	}
	next.root = append([]byte{byte(len(next.top) - 1)}, blob...)
	return next, dropped, nil
}

// encode appends nothing for a sheet with no used block.
func (p *sheet) encode(dst []byte) []byte {
	if p == nil || p.used == [len(p.used)]uint64{} {
		return dst
	}
	for _, word := range p.used {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	for i, left := int64(0), p.partial; left > 0; i++ {
		if live := p.live(i); live > 0 {
			dst = binary.AppendUvarint(dst, uint64(blockSize-live))
			if live < blockSize {
				left--
			}
		}
	}
	return dst
}

// LoadMap reads the map at root. If it is damaged the error wraps ErrCorrupt.
func LoadMap(r *Reader, root []byte) (*SavedMap, *Ledger, error) {
	l := NewLedger(r.Zone)
	m := &SavedMap{root: root, sheets: make([]savedSheet, len(l.sheets))}
	if len(root) == 0 {
		return m, l, nil
	}
	if root[0] > maxRootDepth {
		return nil, nil, fault.Corrupt("the space map's root is malformed")
	}
	blob := root[1:]
	for range root[0] + 1 {
		var err error
		m.top = append(m.top, blob)
		blob, err = r.ReadEncoded(blob, nil)
		if err != nil {
			return nil, nil, err
		}
	}
	if err := m.loadSheets(r, l, blob); err != nil {
		return nil, nil, err
	}
	return m, l.Clone(), nil // The clone leaves m's sheets as they were saved.
}

// loadSheets takes the sheets past the directory's end as free: the zone has grown. If the zone
// has shrunk, the directory may go on past its end, with sheets that are all free.
func (m *SavedMap) loadSheets(r *Reader, l *Ledger, directory []byte) error {
	d := wire.NewReader(directory)
	indexBlocks := d.Uvarint()
	var pointers []Pointer
	var numbers []int64
	for n := 0; n < len(m.sheets) && len(d.Rest()) > 0; n++ {
		m.sheets[n].pointer = d.Field()
		if len(m.sheets[n].pointer) > 0 {
			p, err := r.Zone.Parse(m.sheets[n].pointer)
			if err != nil {
				return err
			}
			pointers, numbers = append(pointers, p), append(numbers, int64(n))
		}
	}
	err := r.ReadEach(pointers, func(i int, blob []byte, err error) error {
		if err == nil {
			err = l.decodeSheet(numbers[i], blob)
			m.sheets[numbers[i]].sheet = l.sheets[numbers[i]]
		}
		return err
	})
	if err == nil && (!d.OK() || len(bytes.Trim(d.Rest(), "\x00")) > 0 || indexBlocks > uint64(l.usage.Blocks)) {
		err = fault.Corrupt("the space map's directory is malformed")
	}
	m.indexBlocks, l.usage.IndexBlocks = int64(indexBlocks), int64(indexBlocks)
	return err
}

func (l *Ledger) decodeSheet(n int64, blob []byte) error {
	r, p := wire.NewReader(blob), l.own(n)
	for i := range p.used {
		p.used[i] = r.Uint64()
		l.usage.Blocks += int64(bits.OnesCount64(p.used[i]))
	}
	ok := true
	for i := max(0, l.zone.Blocks-n*sheetBlocks); i < sheetBlocks; i++ {
		ok = ok && p.live(i) == 0
	}
	for i := int64(0); ok && i < sheetBlocks && len(r.Rest()) > 0; i++ {
		if p.live(i) > 0 {
			dead := r.Uvarint()
			ok = dead < blockSize
			if ok && dead > 0 {
				l.set(n*sheetBlocks+i, blockSize, blockSize-int(dead))
			}
		}
	}
	if !ok || !r.OK() || len(r.Rest()) > 0 {
		return fault.Corrupt("sheet %d of the space map is malformed", n)
	}
	return nil
}
