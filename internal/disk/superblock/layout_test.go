package superblock

import (
	"errors"
	"reflect"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

const mib = 256

func TestTheJournalMovesWhenThatIsWorthIt(t *testing.T) {
	for name, c := range map[string]struct {
		// The volume is formatted with the first size and the journal, and grows to the others.
		sizes                 []int64
		journal               int64
		wantStart, wantBlocks int64
	}{
		"it would gain under a quarter":    {[]int64{16 * mib, 39 * mib}, mib, JournalStart, mib},
		"it gets the default":              {[]int64{16 * mib, 1024 * mib}, mib, 16 * mib, 32 * mib},
		"it is larger than the default":    {[]int64{16 * mib, 64 * mib}, 4 * mib, JournalStart, 4 * mib},
		"the data gets half":               {[]int64{1024 * mib, 1032 * mib}, mib, 1024 * mib, 4 * mib},
		"what it leaves counts as data":    {[]int64{1024 * mib, 1032 * mib, 1044 * mib}, mib, 1032 * mib, 10 * mib},
		"it ends before the third copy":    {[]int64{1024 * mib, 1032 * mib, 1038 * mib}, mib, 1032 * mib, 6*mib - 1},
		"one block is too little":          {[]int64{1024 * mib, 1024*mib + 1}, mib, JournalStart, mib},
		"it stays where it has been moved": {[]int64{16 * mib, 64 * mib, 70 * mib}, mib, 16 * mib, 2 * mib},
	} {
		s := sample()
		s.Blocks, s.JournalBlocks = c.sizes[0], c.journal
		for _, size := range c.sizes[1:] {
			s = s.Grown(size)
		}
		if s.RingStart() != c.wantStart || s.JournalBlocks != c.wantBlocks || s.DataStart() != JournalStart+c.journal {
			t.Errorf("%s: the journal has %d blocks from %d, and the data starts at %d", name, s.JournalBlocks, s.RingStart(), s.DataStart())
		}
		if moved := c.wantStart != JournalStart; moved != (s.Version() == 2) {
			t.Errorf("%s: format %d", name, s.Version())
		}
		if got, err := Decode(encoded(s)); err != nil || !reflect.DeepEqual(got, s) {
			t.Errorf("%s: it comes back as %+v, %v", name, got, err)
		}
	}
}

func TestAMovedJournalLiesInTheDataZone(t *testing.T) {
	const first, last = JournalStart + MinJournalBlocks, MinBlocks - 1 - mib
	for moved, want := range map[Moved]error{
		{first, first}: nil, {first, last}: nil,
		{first, first - 1}: fault.ErrCorrupt, {first, last + 1}: fault.ErrCorrupt, {first, 1<<63 - 1}: fault.ErrCorrupt,
		{first - 1, last}: fault.ErrCorrupt, {-1 << 63, last}: fault.ErrCorrupt, {last, last}: fault.ErrCorrupt,
	} {
		block := changed(func(s *Superblock) { s.Features, s.JournalBlocks, s.Moved = MovedJournal, mib, moved })
		if _, err := Decode(block); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", moved, err, want)
		}
	}
}
