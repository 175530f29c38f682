package tiers

import (
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// chunkBytes is the most entries in a chunk, unless it has only one. With its tag it fills three blocks.
const chunkBytes = 3*core.BlockBytes - 1

// A runWriter cuts changes, which come in order, into chunks.
type runWriter struct {
	*compaction
	run
	// lo is the fence of the chunk that the encoder is filling.
	lo string
}

// writeRun saves the frozen buffer's changes to p, over those of p's runs, as one run.
func (m *compaction) writeRun(p *partition) (*run, error) {
	w := runWriter{compaction: m, lo: p.Lo}
	m.encoder.Reset(p.Lo)
	m.hashes = m.hashes[:0]
	err := m.eachWindow(p, merging, func(from *window) (err error) {
		if from.damage != nil {
			return from.damage // It read well a moment ago.
		}
		for i := 0; i < len(from.items) && err == nil; i++ {
			err = w.add(from.items[i])
		}
		if err != nil {
			return err
		}
		return from.reportSuperseded(m.Superseded)
	})
	if err == nil {
		err = w.endChunk(p.Hi)
	}
	if err == nil {
		w.filter, err = m.writeFilter(runBitsPerKey)
	}
	if err != nil {
		return nil, fmt.Errorf("write a run: %w", err)
	}
	w.filter.keep(&m.x.filters, m.blob)
	r := w.run
	return &r, nil
}

func (w *runWriter) add(item tree.Item) error {
	e := &w.encoder
	shared := wire.CommonPrefix(e.Last.Bytes(), item.Key)
	if len(e.Out) > 0 && len(e.Out)+tree.EntryOverheadBytes+len(item.Key)-shared+len(item.Loc) > chunkBytes {
		if err := w.endChunk(string(item.Key[:shared+1])); err != nil {
			return err
		}
	}
	e.Add(item.Key, item.Loc)
	w.weight.add(item)
	w.hashes = append(w.hashes, hashKey(item.Key))
	return nil
}

// endChunk saves what the encoder has, as the chunk that ends at hi. The chunk stays
// in memory if there is room to spare, since a merge or a push will read it.
func (w *runWriter) endChunk(hi string) error {
	entries := w.encoder.Out
	w.blob = append(append(w.blob[:0], core.TagLeaf), entries...)
	ref, err := w.w.Save(w.blob)
	if err != nil {
		return err
	}
	budget := w.t.Budget()
	keep := budget == 0 || w.x.Stats().ResidentBytes < budget/4*3
	c := w.t.NewChunk(core.Span{Lo: w.lo, Hi: hi}, entries, string(ref), keep)
	w.summary = w.summary.Plus(c.ChunkSummary())
	if keep {
		w.kept = append(w.kept, c)
	}
	w.weight.bytes += int64(len(entries))
	w.chunks, w.lo = append(w.chunks, c), hi
	w.encoder.Reset(hi)
	return nil
}

// writeFilter saves a filter of m.hashes, and leaves its blob in m.blob.
func (m *compaction) writeFilter(bitsPerKey int) (*filter, error) {
	m.blob = encodeFilter(m.blob, m.hashes, bitsPerKey)
	ref, err := m.w.Save(m.blob)
	return &filter{ref: string(ref), size: len(m.blob) - 2}, err
}

// writeLeafFilter gives p a filter of the keys that the tree has in its span, if
// there is room and they can all be read. A lookup must find out about a lossy leaf,
// so a span with one has no filter.
func (m *compaction) writeLeafFilter(p *partition) error {
	m.hashes = m.hashes[:0]
	err := m.t.EachKey(p.Span, func(key []byte) { m.hashes = append(m.hashes, hashKey(key)) })
	if p.unfiltered = errors.Is(err, core.ErrDamaged); err != nil {
		return nil
	}
	if !m.fits(m.cost(p) + worstFilterBytes(int64(len(m.hashes)), leafBitsPerKey)) {
		return nil
	}
	f, err := m.writeFilter(leafBitsPerKey)
	if err != nil {
		return err
	}
	if m.x.hasRoomFor(f) {
		f.keep(&m.x.filters, m.blob)
	}
	p.filter = f
	return nil
}
