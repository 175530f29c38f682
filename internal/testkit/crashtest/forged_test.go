package crashtest

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/journal"
)

var deleteAll = journal.Record{Kind: journal.DeleteRange}

// forge puts a commit of one record on a crashed disk, gap blocks past the end of
// the log. edit, if set, changes its block, which gets a right checksum all the same.
func forge(t *testing.T, disk *simdisk.Disk, gap uint64, record journal.Record, edit func(block []byte)) {
	t.Helper()
	dev, err := disk.Open(blockdev.Options{})
	must(t, err)
	defer dev.Close()
	sb := enginetest.Superblock(t, dev)
	replay := journal.Replay{
		Ring: journal.Ring{Start: superblock.JournalStart, Blocks: sb.JournalBlocks, VolumeID: sb.VolumeID, Generation: sb.Generation},
		From: sb.JournalSeq, Epoch: sb.Epoch,
		Intact: func(*journal.Commit) (bool, error) { return true, nil }, Apply: func(*journal.Commit) error { return nil },
	}
	end, err := replay.Run(dev)
	must(t, err)
	commit := journal.Commit{Seq: end.Next + gap, Epoch: sb.Epoch, Confirmed: end.Next - 1, Records: record.Append(nil)}
	req := replay.Ring.Append(nil, make([]byte, blockdev.BlockSize), &commit)[0]
	if edit != nil {
		edit(req.Buf)
		binary.LittleEndian.PutUint32(req.Buf, crc32.Checksum(req.Buf[4:], crc32.MakeTable(crc32.Castagnoli)))
	}
	disk.Poke(req.Offset, req.Buf)
}

// A checksum shows only that a block is as it was written, not that it makes sense.
func TestForgedJournalBlockWithImpossibleFieldsIsABadOne(t *testing.T) {
	r, held := syncOnVolatile, sample("held", 3, 100)
	crashed := r.crashAfter(t, r.format(t, 0), held.store)
	for name, c := range map[string]struct {
		at    int
		value uint32
		want  model
	}{
		"none: the forgery itself works": {56, 0, model{}},
		"confirms the future":            {48, math.MaxUint32, held},
		"is one of no blocks":            {60, 0, held},
		"is one of too many":             {60, math.MaxUint32, held},
		"is in a ring of no blocks":      {64, 0, held},
		"has more payload than room":     {68, math.MaxUint32, held},
	} {
		disk := crashed.Crash(0)
		forge(t, disk, 0, deleteAll, func(block []byte) { binary.LittleEndian.PutUint32(block[c.at:], c.value) })
		if err := with(disk, r.options(), oneOf(c.want)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestForgedPointerOutOfTheDataZoneIsDamage(t *testing.T) {
	r := syncOnVolatile
	crashed := r.crashAfter(t, r.format(t, 0), sample("held", 3, 100).store)
	for _, block := range []uint64{superblock.MinBlocks, 1 << 40, math.MaxUint64} {
		// The size with two flag bits below it, a hash, and the block.
		pointer := binary.AppendUvarint(append(binary.AppendUvarint(nil, 4096<<2), noise[:8]...), block)
		disk := crashed.Crash(0)
		forge(t, disk, 0, journal.Record{Kind: journal.Put, Key: []byte("key"), Pointer: pointer}, nil)
		if err := with(disk, r.options(), verify); !errors.Is(err, untorn.ErrCorrupt) {
			t.Errorf("block %d: got %v, want ErrCorrupt", block, err)
		}
	}
}
