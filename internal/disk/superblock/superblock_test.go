package superblock

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
)

func changed(change func(*Superblock)) []byte {
	s := sample()
	change(&s)
	return encoded(s)
}

func withByte(offset int, value byte) []byte {
	block := encoded(sample())
	block[offset] = value
	Seal(block)
	return block
}

func TestLargestCopyComesBack(t *testing.T) {
	s, root := sample(), bytes.Repeat([]byte{9}, MaxRootBytes)
	s.IndexRoot, s.SpareRoot, s.MapRoot, s.Recount, s.Blocks = root, root, root[:MaxMapRootBytes], true, MaxBlocks
	s.Features, s.Followed = Written, Followed(root)
	s.History = History{Branch: 1, LogRoot: root[:MaxLogRootBytes]}
	if got, err := Decode(encoded(s)); err != nil || !reflect.DeepEqual(got, s) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// The first release reads a copy only if these eight bytes are version 1 and no feature.
func TestOnlyAVolumeWithoutFeaturesHasFormat1(t *testing.T) {
	for features, want := range map[Features]string{0: "\x01\x00\x00\x00\x00\x00\x00\x00", Tiers: "\x02\x00\x00\x00\x01\x00\x00\x00"} {
		block := changed(func(s *Superblock) { s.Features = features })
		if string(block[8:16]) != want {
			t.Errorf("features %#x are stored as %x", features, block[8:16])
		}
	}
}

func TestEveryByteOfACopyIsChecked(t *testing.T) {
	for i := range encoded(sample()) {
		block, want := encoded(sample()), fault.ErrCorrupt
		block[i] ^= 1 << (i % 8)
		if i < len(magic) {
			want = fault.ErrNotFormatted
		}
		if _, err := Decode(block); !errors.Is(err, want) {
			t.Fatalf("a flip in byte %d: %v", i, err)
		}
	}
}

func TestDecodeDespiteARightChecksum(t *testing.T) {
	for name, c := range map[string]struct {
		block []byte
		want  error
	}{
		"a later version":     {withByte(8, 3), fault.ErrVersion},
		"a required feature":  {withByte(15, 0x80), fault.ErrVersion},
		"an unknown feature":  {changed(func(s *Superblock) { s.Features = knownFeatures | 1<<31 }), fault.ErrVersion},
		"every known feature": {changed(func(s *Superblock) { s.MoveJournal(1000, 512); s.Features = knownFeatures }), nil},
		"format 1 with one":   {withByte(12, byte(Tiers)), fault.ErrVersion},
		"an optional feature": {withByte(16, 1), nil},
		"a later field":       {withByte(2000, 1), nil},
		"no state":            {withByte(20, 0), fault.ErrCorrupt},
		"a pointer too long":  {withByte(104, 0xFF), fault.ErrCorrupt},
		"sequence number 0":   {changed(func(s *Superblock) { s.JournalSeq = 0 }), fault.ErrCorrupt},
		"too few blocks":      {changed(func(s *Superblock) { s.Blocks-- }), fault.ErrCorrupt},
		"too many blocks":     {changed(func(s *Superblock) { s.Blocks = MaxBlocks + 1 }), fault.ErrCorrupt},
		"a journal too long":  {changed(func(s *Superblock) { s.JournalBlocks = MinBlocks/4 + 1 }), fault.ErrCorrupt},
	} {
		if _, err := Decode(c.block); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestDefaultJournalIsValidAtEverySize(t *testing.T) {
	for blocks := int64(MinBlocks); blocks <= MaxBlocks; blocks += blocks / 3 {
		if err := CheckLayout(blocks, DefaultJournalBlocks(blocks)); err != nil {
			t.Error(err)
		}
	}
}

func TestWhichCopyCounts(t *testing.T) {
	now, older := encoded(sample()), changed(func(s *Superblock) { s.Epoch-- })
	stranger := changed(func(s *Superblock) { s.VolumeID[0]++ })
	formatting := changed(func(s *Superblock) { s.VolumeID[0], s.State, s.Epoch = 9, Formatting, 0 })
	for name, c := range map[string]struct {
		winner, loser []byte
		want          error
	}{
		"the newer":              {now, older, nil},
		"the only one":           {older, nil, nil},
		"a format that began":    {formatting, now, nil},
		"never an older version": {withByte(8, 3), now, fault.ErrVersion},
		"neither of two volumes": {now, stranger, fault.ErrCorrupt},
		"both bad":               {now[:100], nil, fault.ErrCorrupt},
		"none":                   {nil, nil, fault.ErrNotFormatted},
	} {
		for loser := range 2 {
			disk := memdisk.New(JournalStart)
			disk.SetBlock(CopyBlocks[1-loser], c.winner)
			disk.SetBlock(CopyBlocks[loser], c.loser)
			h, _ := ReadHeader(disk)
			s, err := h.Newest()
			if !errors.Is(err, c.want) || h.Agree() || err == nil && (!bytes.Equal(encoded(s), c.winner) || h.Stale() != loser) {
				t.Errorf("%s: got %+v, %v, with copy %d stale", name, s, err, h.Stale())
			}
		}
	}
}

func TestWriteMakesOneCopyDurableBeforeTheOther(t *testing.T) {
	for first, want := range []string{"flush 1 flush 8 4095 flush", "flush 8 flush 1 4095 flush"} {
		var steps []string
		disk, s := memdisk.New(MinBlocks), sample()
		disk.OnFlush = func() error { steps = append(steps, "flush"); return nil }
		disk.BeforeWrite = func(block int64) error { steps = append(steps, fmt.Sprint(block)); return nil }
		if err := Write(disk, &s, first); err != nil || strings.Join(steps, " ") != want {
			t.Errorf("did %v, %v; want %s", steps, err, want)
		}
		if last, found := ReadLast(disk); !found || !reflect.DeepEqual(last, s) {
			t.Errorf("the third copy is %+v", last)
		}
	}
}

func TestReadErrorMattersOnlyIfNoCopyIsLeft(t *testing.T) {
	disk, s := memdisk.New(MinBlocks), sample()
	if err := errors.Join(WriteLabel(disk), Write(disk, &s, 0)); err != nil {
		t.Fatal(err)
	}
	for badUpTo, want := range map[int64]error{-1: nil, CopyBlocks[0]: nil, CopyBlocks[1]: io.ErrNoProgress} {
		disk.AfterRead = func(block int64, _ []byte) error {
			if block <= badUpTo {
				return io.ErrNoProgress
			}
			return nil
		}
		if h, err := ReadHeader(disk); !errors.Is(err, want) || h.LabelOK != (badUpTo < 0) {
			t.Errorf("unreadable up to block %d: %v, and the label is right: %v", badUpTo, err, h.LabelOK)
		}
	}
}
