package core

import (
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// A Summary has the newest version and the earliest expiry of some entries, so that a scan for recent
// or expired entries can skip the rest unread. An entry with no stamp adds nothing to it.
//
// The summary of a saved leaf, page or chunk is exact. That of a changed leaf still covers the
// entries that have been replaced or deleted, until the leaf is saved.
type Summary stamp.Stamp

// LostVersion is the version in a lossy leaf's summary. What the leaf has lost may have been
// of any version, so each scan for recent entries has to visit the leaf and report the loss.
const LostVersion = 1<<62 - 1

// StampOf returns the stamp of a location. A deleted key has none.
func StampOf(loc []byte) stamp.Stamp { return stamp.Of(Unmarked(loc)) }

// Plus returns the summary of the entries of both.
func (a Summary) Plus(b Summary) Summary {
	return Summary{Version: max(a.Version, b.Version), Expires: stamp.Earlier(a.Expires, b.Expires)}
}

// Summarize returns the exact summary of a leaf with these entries.
func Summarize(run []byte, lossy bool) (sum Summary) {
	for off := 0; off < len(run); {
		e, ok := ShortEntry(run, off)
		if !ok {
			e = EntryAt(run, off)
		}
		sum, off = sum.Plus(Summary(StampOf(run[e.Value:e.End]))), e.End
	}
	if lossy {
		sum.Version = LostVersion
	}
	return sum
}

// AppendTo encodes a summary as a stamp. The zero summary takes no bytes.
func (a Summary) AppendTo(b []byte) []byte { return stamp.Stamp(a).Append(b) }

// CutSummary undoes AppendTo. If the summary is malformed, the rest is empty.
func CutSummary(b []byte) (sum Summary, rest []byte) {
	s, rest := stamp.Cut(b)
	return Summary(s), rest
}
