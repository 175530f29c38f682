package tree

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"sort"
	"strings"

	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/internal/base/stamp"
)

// This file has the selective scan, which lists only the entries that are recent or have expired.
//
// A finder for each tier yields the keys whose entries in that tier match, and reads only the pages, leaves
// and chunks whose summaries match. A newer tier may have replaced or deleted such a key, so a get
// confirms each one. The filters answer most of a get, so the cost follows the number of matches.

var errReverseSelection = errors.New("scan the index: a scan by version or expiry cannot be in reverse")

// Selective says that q lists only recent or expired entries.
func (q *Query) Selective() bool { return q.MinVersion != 0 || q.ExpiredAt != 0 }

// Admits says whether an entry with this stamp matches, or whether an entry under this summary may.
// It keeps the page's NextExpiry up to date with what it turns away.
func (s *Scanner) Admits(sum core.Summary) bool {
	if s.ExpiredAt != 0 && sum.Expires > s.ExpiredAt {
		s.Page.NextExpiry = stamp.Earlier(s.Page.NextExpiry, sum.Expires)
	}
	return s.MinVersion != 0 && sum.Version >= s.MinVersion || s.ExpiredAt != 0 && stamp.Stamp(sum).ExpiredAt(s.ExpiredAt)
}

// AdmitsLeaf is admits for a leaf with this summary.
func (s *Scanner) AdmitsLeaf(l *Leaf, sum core.Summary) bool {
	if from := s.unshadowed(l); from == never {
		sum.Expires = 0
	} else if from != 0 {
		sum.Expires = from
	}
	return s.Admits(sum)
}

// never stands for no expiry where zero means something else.
const never = math.MaxInt64

// unshadowed returns a time before which all of l's entries that expire are shadowed, or zero.
func (s *Scanner) unshadowed(l *Leaf) int64 {
	if !s.Reaping {
		return 0
	}
	return l.unshadowed.Load()
}

// A Selectable is one tier, as a selective scan reads it.
type Selectable interface {
	// Skip returns the first key from this one on whose leaf may match, or a key at or past the scan's end.
	Skip(s *Scanner, from string) string
	Lock(key []byte, at core.Side) (LockedLeaf, error)
	// End returns the end of key's leaf, or of the page above it that cannot be read.
	End(key []byte) string
}

// A finder yields the matching entries of one tier, in order.
type finder struct {
	tier Selectable
	// erased is what range deletes have removed from the tier.
	erased core.Spans
	// found is what is left of the matches in the leaf that was read last, and list holds their bytes.
	found []Item
	list  Page
	// unread is where the leaves start that have not been read. skipped says that the leaf there may match.
	unread  string
	skipped bool
	// whole is the leaf that was read last, if all of it was read and it can no longer change.
	// unshadowed is the earliest expiry among its entries so far, but for those that a newer tier shadows.
	whole      *Leaf
	unshadowed int64
}

// remember notes on a leaf, once each of its matches has been looked up, which of its entries are shadowed.
//
// The deletes of expired keys often wait in a newer tier for long, and the leaf's summary is out of date meanwhile.
// Without the note, each scan for expired keys would read the leaves of all the keys that earlier scans have found.
// An entry that is shadowed in the live tiers stays so for good. A snapshot may be older, and ignores the note.
func (f *finder) remember() {
	if f.whole != nil && len(f.found) == 0 {
		f.whole.unshadowed.Store(cmp.Or(f.unshadowed, never))
	}
}

// pass moves past the first match, whose key has this stamp in the newest tier.
func (f *finder) pass(latest stamp.Stamp) {
	if own := core.StampOf(f.found[0].Loc); own == latest {
		f.unshadowed = stamp.Earlier(f.unshadowed, own.Expires)
	}
	f.found = f.found[1:]
	f.remember()
}

// head returns the lowest key at which the finder may have a match.
func (f *finder) head(s *Scanner) []byte {
	if len(f.found) > 0 {
		return f.found[0].Key
	}
	for !f.skipped && f.unread < string(s.Hi) {
		f.unread = f.tier.Skip(s, f.unread)
		erased, extent := f.erased.Around(core.View(f.unread), core.Holding)
		if f.skipped = !erased; erased {
			f.unread = extent.Hi
		}
	}
	return core.View(f.unread)
}

// read finds the matches in the leaf at the finder's head, and moves past it even if it is damaged.
func (f *finder) read(s *Scanner) (damage *core.DamageError, err error) {
	from := core.View(f.unread)
	l, err := f.tier.Lock(from, core.Holding)
	if errors.As(err, &damage) {
		f.unread, f.skipped = damage.Span().Hi, false
		return damage, nil
	} else if err != nil {
		return nil, s.giveUpOn(f.tier.End(from), err)
	}
	defer l.Unlock()
	f.list.Reset()
	c, end := &s.cursor, endWithin(l.Leaf, s.Hi)
	if f.whole, f.unshadowed = nil, 0; s.Reaping && l.clean && end == nil && f.unread == l.Lo {
		f.whole = l.Leaf
	}
	known := s.unshadowed(l.Leaf)
	for c.seek(l.Leaf, from); c.next() && (end == nil || bytes.Compare(c.key, end) < 0); {
		switch own := core.StampOf(c.loc); {
		case known != 0 && own.Expires < known:
		case s.Admits(core.Summary(own)):
			f.list.Add(c.key, c.loc)
		default:
			f.unshadowed = stamp.Earlier(f.unshadowed, own.Expires)
		}
	}
	f.found, f.unread, f.skipped = f.list.Items, l.Hi, false
	f.remember()
	if l.lossy {
		return l.RecordedLoss(), nil
	}
	return nil, nil
}

// giveUpOn has what is left of the scan start at a key, past a blob that cannot be read, and returns err.
func (s *Scanner) giveUpOn(next string, err error) error {
	s.Lo, s.gaveUp = core.View(next), true
	return err
}

func (t Source) topNode() *node {
	if t.frozen != nil {
		return t.frozen
	}
	return t.top.Load()
}

// End implements selectable for a tree.
func (t Source) End(key []byte) string {
	l, page, err := t.find(t.topNode(), key, core.Holding)
	if err != nil {
		return page.stub.Hi
	}
	return l.Hi
}

// Skip implements selectable for a tree.
func (t Source) Skip(s *Scanner, from string) string {
	if at, found := t.firstMatch(s, child{node: t.topNode()}, from); found {
		return max(at, from)
	}
	return core.Beyond
}

// firstMatch returns the fence of the first leaf below c that ends after from, and that either may match or
// lies past the scan's end. A page that cannot be read counts as such a leaf, so that locking it gives the error.
func (t *Tree) firstMatch(s *Scanner, c child, from string) (fence string, found bool) {
	if c == (child{}) {
		return "", false
	}
	if path := c.path(); path >= string(s.Hi) {
		return path, true
	}
	if l := c.leaf; l != nil {
		return l.Lo, l.Hi > from && s.AdmitsLeaf(l, l.currentSummary())
	}
	if stub := c.node.stub; stub != nil && stub.Hi <= from {
		return "", false
	}
	if page := c.node.page.Load(); page != nil && !s.Admits(page.summary) {
		return "", false
	}
	n, err := t.expand(c.node)
	if err != nil {
		return c.node.stub.Lo, true
	}
	// The last child whose path is at most from may hold it. If that path starts from, so may the child before.
	i := max(0, sort.Search(len(n.links), func(i int) bool { return n.links[i].get().path() > from })-1)
	if i > 0 && strings.HasPrefix(from, n.links[i].get().path()) {
		i--
	}
	fence, found = t.firstMatch(s, n.exact.get(), from)
	for ; i < len(n.links) && !found; i++ {
		fence, found = t.firstMatch(s, n.links[i].get(), from)
	}
	return fence, found
}

// AddFinder starts a finder where the scan stands. It keeps the memory of an earlier one.
func (s *Scanner) AddFinder(tier Selectable, erased core.Spans) {
	var list Page
	if n := len(s.finders); n < cap(s.finders) {
		list = s.finders[:n+1][n].list
	}
	s.finders = append(s.finders, finder{tier: tier, erased: erased, list: list, unread: string(s.Lo)})
}

// dropFinders lets go of the tiers, since the scanner goes back to its pool.
func (s *Scanner) dropFinders() {
	for i := range s.finders {
		s.finders[i] = finder{list: s.finders[i].list}
	}
	s.finders = s.finders[:0]
}

// selectInTree is a selective scan of a tree with no tiers above it.
func (s *Scanner) selectInTree(from Source) (full bool, err error) {
	s.AddFinder(from, nil)
	return s.ListMatches(func(item Item) ([]byte, error) { return item.Loc, nil }, func() bool { return true })
}

// ErrRearranged ends a selective scan of the live tiers once they have been rearranged. The scan goes on in the new ones.
var ErrRearranged = errors.New("the tiers were rearranged")

// ListMatches merges the finders. latest returns the location that a key has in the newest tier, which is empty
// if the key is deleted. current says whether all that has been read so far still holds.
func (s *Scanner) ListMatches(latest func(Item) ([]byte, error), current func() bool) (full bool, err error) {
	defer s.dropFinders()
	if s.Reverse {
		return false, errReverseSelection
	}
	var damage *core.DamageError
	// last is the stamp, in the newest tier, of the key that was looked up last.
	var last stamp.Stamp
	// stopAt ends the call before key. Damage before key is reported now, as the next call may not meet it.
	stopAt := func(key []byte, full bool, err error) (bool, error) {
		if damage == nil || bytes.Compare(damage.Start, key) >= 0 || bytes.Equal(key, s.Start) {
			s.Lo = s.keep(key)
			return full, err
		}
		return false, damage.Over(core.Span{Lo: string(damage.Start), Hi: min(string(key), damage.Span().Hi)})
	}
	for {
		f := s.lowestFinder()
		key := f.head(s)
		switch {
		case !current():
			return stopAt(s.Lo, false, ErrRearranged)
		case damage != nil && string(key) >= min(damage.Span().Hi, string(s.Hi)):
			return false, damage
		case bytes.Compare(key, s.Hi) >= 0:
			return false, nil
		case len(f.found) == 0:
			met, err := f.read(s)
			if err != nil {
				return false, err
			} else if met != nil {
				damage = damage.Join(met)
			}
			continue
		}
		if bytes.Compare(key, s.Lo) < 0 { // Another tier has had the key.
			f.pass(last)
			continue
		}
		loc, err := latest(f.found[0])
		if last = core.StampOf(loc); err != nil {
			for i := range s.finders {
				s.finders[i].whole = nil // It is not known which entries of the key are shadowed.
			}
		}
		var met *core.DamageError
		switch {
		case !current():
			continue
		case errors.As(err, &met):
			damage = damage.Join(met.Over(core.Span{Lo: string(key), Hi: string(key) + "\x00"}))
		case err != nil:
			return false, s.giveUpOn(string(key)+"\x00", err)
		case !s.Admits(core.Summary(last)):
		case s.Room() == 0:
			return stopAt(key, true, nil)
		case s.CountOnly:
			s.Page.Counted++
		default:
			s.Page.Add(key, loc)
		}
		f.pass(last)
		s.edge = append(s.keep(key), 0)
		s.Lo = s.edge
	}
}

// lowestFinder returns the finder with the lowest head. Among equals it prefers one that has yet to read
// its leaf, so that damage at a key is known before the key is listed.
func (s *Scanner) lowestFinder() *finder {
	lowest := &s.finders[0]
	for i := 1; i < len(s.finders); i++ {
		f := &s.finders[i]
		if order := bytes.Compare(f.head(s), lowest.head(s)); order < 0 || order == 0 && len(f.found) == 0 {
			lowest = f
		}
	}
	return lowest
}
