package history

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// The low bits of a branch's id tell it from the volume's other branches. The bits above them come
// from the volume's id, so that a position of another volume is not mistaken for an old one.
const branchBits = 40

// branches is the part of a volume's history that its superblock holds.
type branches struct {
	// current wrote the journal blocks after start, and parent wrote block start.
	current, parent, start uint64
}

func (b branches) position(version uint64) Position {
	if version <= b.start {
		return Position{Branch: b.parent, Version: version}
	}
	return Position{Branch: b.current, Version: version}
}

// branchID returns an id for a branch of sb's volume, which is never zero.
func branchID(sb *superblock.Superblock, unique uint64) uint64 {
	const low = 1<<branchBits - 1
	return xxh3.Hash(sb.VolumeID[:])&^low | max(1, unique&low)
}

// Position names the state after a journal block, which must not be older than the current branch.
// It reads only what Open has set, so any goroutine may call it.
func (l *Log) Position(version uint64) Position { return l.branches.position(version) }

// Recovered tells the log that replay has ended at a journal block. With salvaged, replay may have
// skipped commits, so the state need not be one that the volume ever had.
//
// A volume that no writable Open of format 3 has met has no branch, and its entries have no
// versions. Its history starts here, under an id that stands for its contents. The index's root
// has a hash of them all, unless commits were replayed on top of it.
func (l *Log) Recovered(sb *superblock.Superblock, seq uint64, salvaged bool) {
	if l.branches.current != 0 && !salvaged {
		return
	}
	unique := rand.Uint64()
	if seq < sb.JournalSeq && !salvaged {
		unique = xxh3.Hash(append(binary.LittleEndian.AppendUint64(nil, sb.Generation), sb.IndexRoot...))
	}
	id := branchID(sb, unique)
	l.branches = branches{current: id, parent: id, start: seq}
	l.raiseFloor(seq)
}

// StartBranch is for a writable Open whose replay has ended at a journal block. The next checkpoint
// saves the branch, and must come before any commit. A branch that has no commit is replaced, so
// an Open that writes nothing leaves no trace.
func (l *Log) StartBranch(sb *superblock.Superblock, seq uint64) {
	b := &l.branches
	if seq > b.start {
		l.add(&Record{Version: seq, kind: kindBranch, branch: b.parent, ended: b.start})
		b.parent, b.start = b.current, seq
	}
	b.current = branchID(sb, rand.Uint64())
}
