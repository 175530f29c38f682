package tiers

import (
	"slices"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tree"
)

// A checkpoint with a limit begins with a tree that has no unsaved change. It can then always save the whole buffer as
// its leftover, in [Bound.LeastBlocks]. All else is optional: before each step it works out the most that the step may
// write, and it stops at the first step that the rest of its limit does not cover. The next checkpoint goes on from there.

const (
	// clipBlocks covers what the leftover's ranges gain when they are cut at both ends of the span that was moved.
	clipBlocks = 4*core.MaxKeyBytes/core.BlockBytes + 1
	// A checkpoint stops when this part of its limit is left, since steps would become tiny.
	lastShare = 16
	// A piece of a gap between partitions has at most maxPieceBytes of leaves, and ends after
	// idlePieceBytes of leaves that have no changes.
	maxPieceBytes  = 32 << 20
	idlePieceBytes = 4 * tree.PackWindowBytes
)

// progress is how far checkpoints with a limit have come. Only Save changes it.
type progress struct {
	// resumeAt is the key at which the next checkpoint begins. Checkpoints that flatten keep their place in
	// flattenAt, so that they come to each partition in turn, when it has gathered the most changes.
	resumeAt, flattenAt string
	// packedUpTo is a key. No leaf before it has been saved unpacked since checkpoints that tidy passed it.
	packedUpTo string
}

// A countingSaver counts the blocks that it saves.
type countingSaver struct {
	tree.Saver
	blocks int64
}

func (w *countingSaver) Save(blob []byte) ([]byte, error) {
	w.blocks += core.BlocksFor(int64(len(blob)))
	return w.Saver.Save(blob)
}

// limit is what a compaction knows of its [SaveOptions.LimitBlocks].
type limit struct {
	// optionalBlocks is the limit less what the checkpoint cannot do without.
	optionalBlocks int64
	written        *countingSaver
	// UnsavedBlocks bounds what the tree's changes so far will take, besides those that have been written.
	unsavedBlocks int64
}

// left returns how many blocks further steps may take.
func (m *compaction) left() int64 {
	return m.optionalBlocks - m.written.blocks - m.unsavedBlocks - core.BlocksFor(tree.TopCopies*int64(len(m.directory)))
}

// moveSome is moveAll for a checkpoint with a limit.
func (m *compaction) moveSome() error {
	l, runSet := m.layers.loan, m.layers.runSet
	bound := l.bound.with(runSet, nil, l.frozen)
	m.written = &countingSaver{Saver: m.w}
	m.w, m.optionalBlocks = m.written, m.LimitBlocks-bound.LeastBlocks(0, 0)-clipBlocks
	m.unsavedBlocks = m.t.UnsavedBlocks(core.Span{})
	cursor := &m.x.progress.flattenAt
	if m.spentBytes = rootRoomBlocks * core.BlockBytes; m.RoomBlocks > 0 {
		cursor, m.spentBytes = &m.x.progress.resumeAt, 0
		for _, p := range runSet.partitions {
			m.spentBytes -= m.cost(p) // The tiers have these blocks already.
		}
	}
	if p := runSet.find(core.View(*cursor)); p != nil {
		*cursor = p.Lo
	}
	steps := m.plan()
	reach := m.planRewrite(steps)
	if r := m.rewrite; r != nil {
		// rewriteTree resets the count. Every third try goes on from the cursor, so that the other keys get their turn.
		if r.idleSteps++; r.idleSteps%stepKinds != 1 {
			return m.catchUp(reach, steps, r.idleSteps%stepKinds == 2)
		}
	}
	moved, resumeAt, err := m.takeFrom(*cursor, steps)
	if err != nil {
		return err
	}
	if moved.Lo <= reach.Lo {
		m.rewritePieces(core.Span{Lo: reach.Lo, Hi: min(reach.Hi, moved.Hi)})
	}
	if p := &m.x.progress; m.Tidy && moved.Lo <= p.packedUpTo {
		p.packedUpTo = max(p.packedUpTo, moved.Hi)
	}
	m.startedAt, m.resumeAt, *cursor = moved.Lo, storedEnd(resumeAt), storedEnd(resumeAt)
	m.leftover = m.leaveOver(moved)
	return nil
}

// catchUp is for a rewrite whose last step came to nothing. The cursor had passed its keys, or the pushes had used up the
// limit. Under steady writes the rewrite would then gain one piece for each lap of the cursor. So this checkpoint
// begins at the rewrite's keys and leaves the cursor alone. With sparing, its pushes leave half of the limit.
func (m *compaction) catchUp(reach core.Span, steps []*step, sparing bool) error {
	from, all := reach.Lo, m.optionalBlocks
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.Hi >= from }); i >= 0 && steps[i].saved() {
		from = min(from, steps[i].Lo)
	}
	if sparing {
		m.optionalBlocks /= 2
	}
	moved, _, err := m.takeFrom(from, steps)
	if err != nil {
		return err
	}
	m.optionalBlocks = all
	m.rewritePieces(core.Span{Lo: reach.Lo, Hi: min(reach.Hi, moved.Hi)})
	m.startedAt, m.resumeAt = core.Beyond, core.Beyond // It is no part of a lap.
	m.leftover = m.leaveOver(moved)
	return nil
}

// takeFrom takes the steps from a key on, as far as the limit goes, and keeps the other partitions as they
// are. It returns the span whose changes it has moved, and the key at which the next checkpoint should begin.
func (m *compaction) takeFrom(from string, steps []*step) (moved core.Span, resumeAt string, err error) {
	for ; len(steps) > 0 && steps[0].Hi <= from; steps = steps[1:] {
		m.keepIfSaved(steps[0])
	}
	moved = core.Span{Lo: from, Hi: from}
	for resumeAt == "" && moved.Hi < core.Beyond {
		s := &step{partition: &partition{Span: core.Span{Lo: moved.Hi, Hi: core.Beyond}}, action: dissolve}
		switch {
		case len(steps) == 0:
		case steps[0].Lo > moved.Hi:
			s.Hi = steps[0].Lo // The gap may have ranges to delete and leaves to pack.
		case steps[0].Lo < moved.Hi:
			s.Hi, steps = steps[0].Hi, steps[1:] // The last checkpoint stopped within this gap.
		default:
			s, steps = steps[0], steps[1:]
		}
		if moved.Hi, err = m.takeWithinLimit(s); err != nil {
			return moved, "", err
		}
		if moved.Hi < s.Hi {
			if resumeAt = moved.Hi; moved.Hi == from && !m.changed {
				resumeAt = s.Hi // One step that is too large must not hold up the others.
			}
			break
		}
	}
	for _, s := range steps {
		m.keepIfSaved(s)
	}
	if moved.Hi == core.Beyond {
		resumeAt = core.Beyond
	}
	return moved, resumeAt, nil
}

// saved says that the step's partition has blobs. Otherwise its keys are only in the buffer and the tree.
func (s *step) saved() bool { return len(s.runs) > 0 || s.filter != nil }

func (m *compaction) keepIfSaved(s *step) {
	if s.saved() {
		m.keep(s.partition)
	}
}

// takeWithinLimit is take, as far as the limit goes. It returns the key up to which it has moved the buffer's changes.
func (m *compaction) takeWithinLimit(s *step) (reached string, err error) {
	pending := s.weight().plus(s.changes)
	// A push that was asked for waits for the next checkpoint. Any other optional push gives way to a run.
	if s.optional && s.action >= push && !m.flattening && !m.settling && !m.affordsPush(s.Span, pending) {
		s.action, s.optional = addRun, false
	}
	switch merged := m.decide(s); {
	case s.action <= refilter:
		return s.Hi, m.addRun(s, merged)
	case !s.saved():
		return m.pushPieces(s.Span)
	case m.affordsPush(s.Span, pending):
		return s.Hi, m.discardAndPush(s)
	case m.affordsPush(s.Span, s.weight()):
		// The runs go down alone. The next checkpoint finds no partition here, and can take the buffer's changes in pieces.
		all := m.layers
		defer func() { m.layers = all }()
		m.layers, s.action = layers{x: m.x, stack: &stack{runSet: all.runSet, loan: &loan{base: all.loan.base}}}, dissolve
		return s.Lo, m.push(s)
	}
	m.keep(s.partition)
	return s.Lo, nil
}

func (m *compaction) discardAndPush(s *step) error {
	if err := m.discard(m.layers.loan.erased.Clip(s.Span)); err != nil {
		return err
	}
	return m.push(s)
}

// pushPieces moves the buffer's changes to a span without runs into the tree, and returns how far it has come.
func (m *compaction) pushPieces(r core.Span) (reached string, err error) {
	for {
		if r.Lo = min(m.nextWork(r.Lo), r.Hi); r.Lo == r.Hi {
			return r.Hi, nil
		}
		piece, ok := m.affordablePiece(r, m.nextWork)
		if !ok {
			return r.Lo, nil
		}
		if err := m.discardAndPush(&step{partition: &partition{Span: piece}, action: dissolve}); err != nil {
			return r.Lo, err
		}
		r.Lo = piece.Hi
	}
}

// rewritePieces is rewriteTree, as far as the limit goes.
func (m *compaction) rewritePieces(reach core.Span) {
	for reach.Lo < reach.Hi {
		piece, ok := m.affordablePiece(reach, func(at string) string { return at })
		if !ok {
			return
		}
		m.rewriteTree(piece)
		reach.Lo = piece.Hi
	}
}

// nextWork returns the first key from at on that has a change, lies in a deleted range, or is to be tidied.
func (m *compaction) nextWork(at string) (next string) {
	if at == core.Beyond {
		return core.Beyond
	}
	erased, extent := m.layers.loan.erased.Around(core.View(at), core.Holding)
	if next = extent.Hi; erased {
		return at
	}
	if m.Tidy {
		next = min(next, max(at, m.x.progress.packedUpTo))
	}
	for m.layers.inFrozen.Exists() && at < next {
		l := m.layers.inFrozen.LockResident(core.View(at), core.Holding)
		next = l.FirstKey(core.View(at), next)
		l.Unlock()
		at = l.Bounds().Hi
	}
	return next
}

// affordablePiece returns a start of r whose push the limit covers, and counts that push as made.
func (m *compaction) affordablePiece(r core.Span, nextWork func(at string) string) (piece core.Span, ok bool) {
	m.unsavedBlocks = m.t.UnsavedBlocks(core.Span{})
	if m.left() < m.optionalBlocks/lastShare {
		return piece, false
	}
	least := int64(1)
	if m.Pack && m.changed {
		least = tree.PackWindowBytes // The next checkpoint has room for a whole window.
	}
	for bytes := min(max(m.left()*core.BlockBytes/4, tree.PackWindowBytes), maxPieceBytes); bytes >= least; bytes = bytes / 4 &^ (core.BlockBytes - 1) {
		piece = core.Span{Lo: r.Lo, Hi: r.Lo}
		for taken, idle := int64(0), int64(0); piece.Hi < r.Hi && taken < bytes && idle < idlePieceBytes; {
			extent, size := m.t.Extent(core.View(piece.Hi))
			if idle += size; nextWork(piece.Hi) < extent.Hi {
				idle = 0
			}
			piece.Hi, taken = min(extent.Hi, r.Hi), taken+core.WholeBlocks(int(size))
		}
		var changes weight
		if piece.Hi, changes = m.firstChanges(piece, bytes/8); m.affordsPush(piece, changes) {
			return piece, true
		}
	}
	return piece, false
}

// firstChanges weighs the buffer's changes to r, and ends r once their puts have so many bytes.
func (m *compaction) firstChanges(r core.Span, putBytes int64) (end string, sum weight) {
	end = r.Hi
	_ = m.only(nil).each(core.View(r.Lo), core.View(r.Hi), reading, func(w *window) (more bool) { // A buffer reads nothing.
		i := slices.IndexFunc(w.items, func(item tree.Item) bool {
			if sum.putBytes > putBytes {
				return true
			}
			sum.add(item)
			return false
		})
		if i >= 0 {
			end = string(w.items[i].Key)
		}
		return i < 0
	})
	return end, sum
}

// affordsPush says whether the limit covers a push of some changes to a span, even if that rewrites and packs
// all of the span's leaves. If so, it counts the push as made.
func (m *compaction) affordsPush(r core.Span, changes weight) bool {
	blocks := m.t.UnsavedBlocksAfter(r, changes.puts, changes.putBytes)
	if blocks-m.unsavedBlocks > m.left() {
		return false
	}
	m.unsavedBlocks = blocks
	return true
}

// affords says whether the limit, if there is one, covers so many bytes of runs or filters.
func (m *compaction) affords(bytes int64) bool {
	if m.LimitBlocks == 0 || core.BlocksFor(bytes) <= m.left() {
		return true
	}
	m.unsavedBlocks = m.t.UnsavedBlocks(core.Span{}) // The last push may have taken far less than its bound.
	return core.BlocksFor(bytes) <= m.left()
}
