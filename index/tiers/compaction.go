package tiers

import (
	"errors"
	"slices"
	"sync"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// rootRoomBlocks is the room for what a root with tiers takes besides its
// partitions: the root and a spare copy, and the last block of each directory.
const rootRoomBlocks = 8

// A workspace is the memory for encoding and decoding the tiers' blobs.
type workspace struct {
	encoder   core.Encoder
	key       core.KeyBuffer
	blob, ref []byte
}

var workspacePool = sync.Pool{New: func() any { return new(workspace) }}

// A compaction is one call of [Checkpoint.Save] that has borrowed the tree. It takes the
// partitions in key order, and moves the changes to each into a run or into the tree.
type compaction struct {
	*Checkpoint
	SaveOptions
	*workspace
	w tree.Saver
	t *tree.Tree

	// The result so far.
	partitions []*partition
	directory  []byte
	changed    bool
	// spentBytes is how much of the room the result takes.
	spentBytes int64

	// unspilledBytes is what stayed dirty at the last spill.
	unspilledBytes int64
	hashes         []uint64
	// packFrom is the key before which the step under way has packed its leaves.
	packFrom string
	limit
}

func (m *compaction) hurry() bool { return m.Hurry != nil && m.Hurry() }

// must calls do, which may be repeated, and insists if a read fails.
func (m *compaction) must(do func() error) error {
	err := do()
	if err != nil && m.Insist != nil {
		return m.Insist(err, do)
	}
	return err
}

func (m *compaction) moveAll() error {
	m.spentBytes = rootRoomBlocks * core.BlockBytes
	steps := m.plan()
	reach := m.planRewrite(steps)
	if err := m.discard(m.layers.loan.erased); err != nil {
		return err
	}
	for _, s := range steps {
		if err := m.take(s); err != nil {
			return err
		}
	}
	m.rewriteTree(reach)
	return nil
}

// discard removes deleted ranges from the tree.
func (m *compaction) discard(erased core.Spans) error {
	for _, r := range erased {
		if err := m.settle(r); err != nil {
			return err
		}
		if err := m.must(func() error { return m.t.Discard(r) }); err != nil {
			return err
		}
	}
	return nil
}

// only returns the frozen buffer with the runs of p, which may be nil.
func (m *compaction) only(p *partition) *layers {
	l := m.layers
	var partitions []*partition
	if p != nil {
		partitions = []*partition{p}
	}
	l.stack = &stack{loan: l.loan, runSet: newRunSet(partitions)}
	return &l
}

func (m *compaction) take(s *step) error {
	if merged := m.decide(s); s.action <= refilter {
		return m.addRun(s, merged)
	}
	return m.push(s)
}

// decide changes the step's action if that cannot be afforded now, and returns how many runs to merge if it adds a run.
func (m *compaction) decide(s *step) (merged int) {
	if s.optional && (m.hurry() || m.preload(s) != nil) || !s.optional && m.awaitsSector(s) {
		s.action = addRun
	}
	if s.action <= refilter {
		merged = m.chooseMerge(s)
	}
	if s.action <= refilter && (merged < 0 || !m.fits(m.cost(s.partition)+worstRunBytes(s.changes, s.runs[:merged]))) {
		s.action = dissolve
	}
	return merged
}

// chooseMerge returns how many of the step's runs to merge with its changes. It
// returns -1 if a merge is needed and cannot be read, which only a push deals with.
func (m *compaction) chooseMerge(s *step) int {
	crowded := len(s.runs) >= crowdedRuns
	count := runsToMerge(s.runs, s.changes.bytes)
	if s.changes.entries == 0 || !crowded && m.hurry() {
		return 0
	}
	switch err := m.t.PreloadLeaves(chunksOf(s.runs[:count])); {
	case err == nil:
		return count
	case crowded || errors.Is(err, core.ErrDamaged):
		return -1
	}
	return 0
}

func chunksOf(runs []*run) (chunks []*tree.Leaf) {
	for _, r := range runs {
		chunks = append(chunks, r.chunks...)
	}
	return chunks
}

// preload reads what a step's action will, many blobs at once. It fails if one of
// them cannot be read just now, so that the action can wait rather than give that up.
// A checkpoint that only serves scans does not give up a damaged one either.
func (m *compaction) preload(s *step) error {
	if m.t.AllResident() {
		return nil
	}
	var leaves []*tree.Leaf
	if s.action >= push {
		leaves = chunksOf(s.runs)
	}
	for at := s.Lo; at < s.Hi; {
		l, extent, err := m.t.LeafAt(core.View(at))
		switch at = extent.Hi; {
		case err == nil:
			leaves = append(leaves, l)
		case errors.Is(err, core.ErrDamaged) && !m.flattening:
		default:
			return err
		}
	}
	if err := m.t.PreloadLeaves(leaves); !errors.Is(err, core.ErrDamaged) || m.flattening {
		return err
	}
	return nil
}

func (m *compaction) fits(bytes int64) bool {
	return m.spentBytes+bytes <= m.RoomBlocks*core.BlockBytes && len(m.directory) < maxDirectoryBytes && m.affords(bytes)
}

// directoryCopies is what a byte of the directory takes: its two copies, and its share of their references.
const directoryCopies = 3

// cost returns how much of the room a partition takes. The bound has counted its
// puts as if they were in the tree, so their bytes need none.
func (m *compaction) cost(p *partition) (bytes int64) {
	p.eachBlob(func(_ string, size int) { bytes += core.WholeBlocks(size) })
	w := p.weight()
	m.blob = appendPartition(m.blob[:0], p, &m.encoder)
	return max(0, bytes-w.putBytes-w.puts*tree.EntryOverheadBytes) + directoryCopies*int64(len(m.blob))
}

// worstFilterBytes bounds what a filter takes of the room.
func worstFilterBytes(keys int64, bitsPerKey int) int64 {
	size := core.WholeBlocks(filterBytes(keys, bitsPerKey) + 2)
	return size + directoryCopies*(tree.LeafOverheadBytes+size/256)
}

// worstRunBytes bounds what a run of some changes and older runs adds to a partition's cost.
func worstRunBytes(changes weight, older []*run) int64 {
	if changes.entries == 0 {
		return 0
	}
	for _, r := range older {
		changes = changes.plus(r.weight)
	}
	// A weight's bytes leave out the longer lengths. Two chunks in a row are more than
	// one could hold, and each may waste a block and spell out its first key and its fence.
	bytes := changes.bytes + changes.entries*tree.EntryOverheadBytes
	chunks := 2*bytes/(chunkBytes-core.MaxKeyBytes) + 1
	perChunk := int64(core.BlockBytes + core.MaxKeyBytes + directoryCopies*(core.MaxKeyBytes+tree.LeafOverheadBytes))
	return bytes + bytes/64 + chunks*perChunk + worstFilterBytes(changes.entries, runBitsPerKey)
}

// keep adds a partition to the result.
func (m *compaction) keep(p *partition) {
	m.spentBytes += m.cost(p)
	m.partitions, m.directory = append(m.partitions, p), appendPartition(m.directory, p, &m.encoder)
}

func (m *compaction) drop(p *partition) {
	m.changed = true
	p.eachBlob(func(ref string, _ int) {
		m.ref = append(m.ref[:0], ref...)
		m.w.Drop(m.ref)
	})
}

// addRun saves the step's changes, and this many of its newest runs, as one run.
func (m *compaction) addRun(s *step, merged int) error {
	if s.changes.entries == 0 && s.action == addRun {
		m.keep(s.partition)
		return nil
	}
	next := &partition{Span: s.Span, leafBytes: s.leafBytes, filter: s.filter, runs: s.runs[merged:], unfiltered: s.unfiltered}
	next.urged.Store(s.urged.Load())
	replaced := &partition{Span: s.Span, runs: s.runs[:merged]}
	if s.changes.entries > 0 {
		r, err := m.writeRun(replaced)
		if err != nil {
			return err
		}
		next.runs = slices.Concat([]*run{r}, next.runs)
	}
	if s.action == refilter {
		if err := m.writeLeafFilter(next); err != nil {
			return err
		}
	}
	m.drop(replaced)
	m.keep(next)
	return nil
}

// push moves all of the step's changes into the tree.
func (m *compaction) push(s *step) error {
	if !s.optional && (len(s.runs) > 0 || s.filter != nil) && !m.layers.loan.erased.Overlap(s.Span) {
		_ = m.preload(s) // It only saves time.
	}
	m.packFrom = s.Lo
	if err := m.settleUnerased(s.Span); err != nil {
		return err
	}
	if err := m.eachWindow(s.partition, reading, m.moveDown); err != nil {
		return err
	}
	m.pack(s.Hi)
	m.drop(s.partition)
	if s.action == push {
		for _, p := range m.cut(s.Span) {
			if err := m.writeLeafFilter(p); err != nil {
				return err
			}
			if p.filter != nil {
				m.keep(p)
			}
		}
	}
	return m.spillIfLarge(core.View(s.Hi), 1)
}
