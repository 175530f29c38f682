package journal

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// standardLog wraps, and has commits at 6, 7 to 9, 10 and 11 to 12. The last two
// were in flight together, so all up to 9 is confirmed, by each of them.
func standardLog(t *testing.T) *log {
	l := newLog(t, 8, 6)
	l.add(1, 5)
	l.add(3, 6)
	l.add(1, 9)
	l.add(2, 9)
	return l
}

func numbers(commits []Commit) (seqs []uint64) {
	for _, c := range commits {
		seqs = append(seqs, c.Seq)
	}
	return seqs
}

func unreadable(l *log, seq uint64) {
	l.disk.AfterRead = func(block int64, _ []byte) error {
		if block == l.block(seq) {
			return io.ErrNoProgress
		}
		return nil
	}
}

func badValues(seq uint64) func(*log, *Replay) {
	return func(_ *log, r *Replay) { r.Intact = func(c *Commit) (bool, error) { return c.Seq != seq, nil } }
}

// stray writes a commit where the log ends, after change has made it foreign.
func stray(change func(*Ring, *Commit)) func(*log, *Replay) {
	return func(l *log, _ *Replay) {
		ring, c := l.ring, Commit{Seq: 13, Epoch: testEpoch, Confirmed: 12}
		change(&ring, &c)
		l.write(ring, c)
	}
}

var all = []uint64{6, 7, 10, 11}

var recoveryCases = map[string]struct {
	spoil   func(*log, *Replay)
	applied []uint64
	end     End
	err     error
}{
	"all whole":                    {func(*log, *Replay) {}, all, End{Next: 13}, nil},
	"confirmed values are unasked": {badValues(7), all, End{Next: 13}, nil},
	"unconfirmed values are torn":  {badValues(10), all[:2], End{10, true}, nil},
	"values cannot be read": {func(_ *log, r *Replay) {
		r.Intact = func(*Commit) (bool, error) { return false, io.ErrNoProgress }
	}, all[:2], End{}, io.ErrNoProgress},

	"the last commit is half there": {func(l *log, _ *Replay) { l.lose(12) }, all[:3], End{11, true}, nil},
	"a later commit is no witness":  {func(l *log, _ *Replay) { l.lose(10) }, all[:2], End{10, true}, nil},
	"a confirmed block has rotted":  {func(l *log, _ *Replay) { l.rot(8) }, all[:1], End{}, fault.ErrCorrupt},
	"the last confirmed block is lost": {func(l *log, _ *Replay) {
		l.write(l.ring, Commit{Seq: 13, Epoch: testEpoch, Confirmed: 10})
		l.lose(10)
	}, all[:2], End{}, fault.ErrCorrupt},
	"the witness is part of a torn commit": {func(l *log, _ *Replay) { l.lose(9); l.lose(10); l.lose(11) }, all[:1], End{}, fault.ErrCorrupt},
	"a misdirected block":                  {func(l *log, _ *Replay) { l.disk.SetBlock(l.block(6), l.disk.Block(l.block(10))) }, nil, End{}, fault.ErrCorrupt},
	"the tail cannot be read":              {func(l *log, _ *Replay) { unreadable(l, 13) }, nil, End{}, io.ErrNoProgress},
	"one read returns zeros": {func(l *log, _ *Replay) {
		reads := 0
		l.disk.AfterRead = func(_ int64, data []byte) error {
			reads++
			if reads <= int(l.ring.Blocks) {
				clear(data)
			}
			return nil
		}
	}, all, End{Next: 13}, nil},

	"an earlier lap":        {stray(func(_ *Ring, c *Commit) { c.Seq, c.Confirmed = 5, 4 }), all, End{Next: 13}, nil},
	"an earlier generation": {stray(func(r *Ring, _ *Commit) { r.Generation-- }), all, End{Next: 13}, nil},
	"an earlier format":     {stray(func(r *Ring, c *Commit) { r.VolumeID[0]++; c.Epoch += 9 }), all, End{Next: 13}, nil},
	"a later checkpoint":    {stray(func(r *Ring, c *Commit) { r.Generation++; c.Epoch++ }), nil, End{}, fault.ErrCorrupt},
	"a later lap":           {stray(func(_ *Ring, c *Commit) { c.Seq += 8 }), nil, End{}, fault.ErrCorrupt},

	"up to a known end":   {func(_ *log, r *Replay) { r.Durable = 10 }, all[:3], End{Next: 11}, nil},
	"a known end is lost": {func(l *log, r *Replay) { r.Durable = 12; l.lose(12) }, all[:3], End{}, fault.ErrCorrupt},
}

func TestRecoveryCaseByCase(t *testing.T) {
	for name, c := range recoveryCases {
		l := standardLog(t)
		var applied []Commit
		r := l.replay(&applied)
		c.spoil(l, r)
		if end, err := r.Run(l.disk); !errors.Is(err, c.err) || end != c.end || !slices.Equal(numbers(applied), c.applied) {
			t.Errorf("%s: applied %v, then %+v, %v; want %v, then %+v, %v", name, numbers(applied), end, err, c.applied, c.end, c.err)
		}
	}
}

func TestLenientReplaySkipsWhatItReports(t *testing.T) {
	for reports, spoil := range map[int]func(*log, uint64){1: (*log).rot, 2: unreadable} {
		l := standardLog(t)
		spoil(l, 8)
		var applied []Commit
		var damage []error
		r := l.replay(&applied)
		r.Damage = func(err error) { damage = append(damage, err) }
		if _, err := r.Run(l.disk); err != nil || len(damage) != reports || !slices.Equal(numbers(applied), []uint64{6, 10, 11}) {
			t.Errorf("applied %v, reported %v, and returned %v", numbers(applied), damage, err)
		}
	}
}

func TestRingOfSeveralWindowsIsFilledAndDiscovered(t *testing.T) {
	const blocks = 2*windowBlocks + 7
	l := newLog(t, blocks, 1000)
	for range blocks / 3 {
		l.add(3, l.next-1)
	}
	found, err := Discover(l.disk, l.ring.Start, 1<<20)
	if err != nil || found.Ring != l.ring || found.From != l.from || found.Epoch != testEpoch {
		t.Errorf("discovered %+v, %v", found, err)
	}
	var applied []Commit
	if end, err := l.replay(&applied).Run(l.disk); err != nil || end.Next != l.from+blocks || !slices.Equal(numbers(applied), numbers(l.commits)) {
		t.Errorf("applied %d commits, then %+v, %v", len(applied), end, err)
	}
}

func TestDiscoverTakesTheLatestGeneration(t *testing.T) {
	l := standardLog(t)
	l.ring.Generation++
	l.add(1, 12)
	if found, err := Discover(l.disk, l.ring.Start, 64); err != nil || found.Ring != l.ring || found.From != 13 {
		t.Errorf("discovered %+v, %v", found, err)
	}
	if _, err := Discover(newLog(t, 8, 1).disk, 2, 64); !errors.Is(err, fault.ErrCorrupt) {
		t.Errorf("an empty ring: %v", err)
	}
}

func TestOutdates(t *testing.T) {
	l := standardLog(t)
	if !l.ring.Outdates(l.disk, 6, testEpoch-1) || l.ring.Outdates(l.disk, 6, testEpoch) || l.ring.Outdates(l.disk, 13, 0) {
		t.Error("only a valid block of a later epoch outdates a superblock")
	}
}
