package history

import (
	"fmt"
	"slices"

	"github.com/untorn-kv/untorn/datazone"
)

// A Snapshot is a log as it was after one commit. It is safe for concurrent use. Whoever reads it must
// keep the blobs of that moment's checkpoint from being reused.
type Snapshot struct {
	branches       branches
	floor, version uint64
	saved          saved
	unsaved        []chunk
	damage         error
}

// Snapshot returns the log as it is now, when the journal block version is the last that has been applied.
func (l *Log) Snapshot(version uint64) *Snapshot {
	s := &Snapshot{branches: l.branches, floor: l.floor, version: version, saved: l.saved, unsaved: slices.Clone(l.unsaved), damage: l.damage}
	if l.open.size > 0 {
		s.unsaved = append(s.unsaved, l.open.chunk)
	}
	return s
}

// Blobs is [Log.Blobs] at the snapshot's moment.
func (s *Snapshot) Blobs() [][]byte { return s.saved.blobs() }

// Check refuses a position unless the volume has had that state, and the log has all deletes since.
func (s *Snapshot) Check(r *datazone.Reader, p Position) error {
	b := s.branches
	switch {
	case p.Branch>>branchBits != b.current>>branchBits:
		return &positionError{why: fmt.Sprintf("position %v is from another volume", p), diverged: true}
	case p.Version > s.version, p.Version >= b.start && p != b.position(p.Version):
		// This comes before the floor, because a standby copies everything again if its position is only too old.
		return diverged(p)
	case p.Version < s.floor:
		return &positionError{why: fmt.Sprintf("position %v is too old: the volume no longer knows all that has been deleted since", p)}
	case p.Version >= b.start, p.Branch == b.parent:
		return nil
	}
	// The end of a branch is logged at a later version, so the floor cannot have passed that record.
	found := false
	err := s.each(r, p.Version, func(record *Record) bool {
		found = record.kind == kindBranch && record.branch == p.Branch && p.Version <= record.ended
		return !found
	})
	if err == nil && !found {
		return diverged(p)
	}
	return err
}

func diverged(p Position) error {
	return &positionError{diverged: true, why: fmt.Sprintf("position %v is not in this volume's history: "+
		"it is from a copy that was written to separately, or the volume has been put back to an earlier state", p)}
}

// Version is the last journal block whose deletes the snapshot has.
func (s *Snapshot) Version() uint64 { return s.version }

// DeletesSince calls visit for each delete after a version, oldest first, until it returns false. The
// record is valid during the call.
func (s *Snapshot) DeletesSince(r *datazone.Reader, version uint64, visit func(*Record) bool) error {
	if version < s.floor {
		return &positionError{why: "the reader has fallen too far behind: the volume no longer knows all that has been deleted since its position"}
	}
	return s.each(r, version, func(record *Record) bool { return record.kind == kindBranch || visit(record) })
}

// each visits the records after a version. If a chunk cannot be read, it refuses.
func (s *Snapshot) each(r *datazone.Reader, version uint64, visit func(*Record) bool) error {
	var buf []byte
	more := true
	for _, c := range slices.Concat(after(s.saved.chunks, version), after(s.unsaved, version)) {
		var err error
		if c.data == nil {
			buf, err = r.ReadEncoded(c.pointer, buf)
			c.data = buf
		}
		if err == nil {
			err = decodeChunk(c.data, func(record *Record) bool {
				more = record.Version <= version || visit(record)
				return more
			})
		}
		if err != nil {
			return &positionError{why: fmt.Sprintf("the log of deletes since the position cannot be read (%v)", err)}
		}
		if !more {
			break
		}
	}
	return nil
}

// Verify reads and decodes all that was saved of the log, and returns the first fault.
func (s *Snapshot) Verify(r *datazone.Reader) error {
	if s.damage != nil {
		return s.damage
	}
	for _, root := range s.saved.roots {
		if _, err := r.ReadEncoded(root, nil); err != nil {
			return err
		}
	}
	for _, c := range s.saved.chunks {
		data, err := r.ReadEncoded(c.pointer, nil)
		if err == nil {
			err = decodeChunk(data, func(*Record) bool { return true })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
