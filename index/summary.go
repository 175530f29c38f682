package index

import (
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// A summary has the newest version and the earliest expiry of some entries, so that a scan for recent
// or expired entries can skip the rest unread. An entry with no stamp adds nothing to it.
//
// The summary of a saved leaf, page or chunk is exact. That of a changed leaf still covers the
// entries that have been replaced or deleted, until the leaf is saved.
type summary stamp.Stamp

// lostVersion is the version in a lossy leaf's summary. What the leaf has lost may have been
// of any version, so each scan for recent entries has to visit the leaf and report the loss.
const lostVersion = 1<<62 - 1

// stampOf returns the stamp of a location. A deleted key has none.
func stampOf(loc []byte) stamp.Stamp { return stamp.Of(unmarked(loc)) }

func (a summary) plus(b summary) summary {
	return summary{Version: max(a.Version, b.Version), Expires: stamp.Earlier(a.Expires, b.Expires)}
}

// summarize returns the exact summary of a leaf with these entries.
func summarize(run []byte, lossy bool) (sum summary) {
	for off := 0; off < len(run); {
		e, ok := shortEntry(run, off)
		if !ok {
			e = entryAt(run, off)
		}
		sum, off = sum.plus(summary(stampOf(run[e.value:e.end]))), e.end
	}
	if lossy {
		sum.Version = lostVersion
	}
	return sum
}

// appendTo encodes a summary as a stamp. The zero summary takes no bytes.
func (a summary) appendTo(b []byte) []byte { return stamp.Stamp(a).Append(b) }

// cutSummary undoes appendTo. If the summary is malformed, the rest is empty.
func cutSummary(b []byte) (sum summary, rest []byte) {
	s, rest := stamp.Cut(b)
	return summary(s), rest
}
