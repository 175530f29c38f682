package journal

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn/internal/testkit/memdisk"
)

// A log is a short ring on a disk, and the commits that were appended to it.
type log struct {
	tb      testing.TB
	disk    *memdisk.Disk
	ring    Ring
	from    uint64
	next    uint64
	commits []Commit
}

const testEpoch = 5

func newLog(tb testing.TB, ringBlocks int64, from uint64) *log {
	ring := Ring{Start: 2, Blocks: ringBlocks, VolumeID: [16]byte{1, 2, 3}, Generation: 7}
	return &log{tb: tb, disk: memdisk.New(ring.Start + ringBlocks + 2), ring: ring, from: from, next: from}
}

// add appends a commit of this many blocks.
func (l *log) add(blocks int64, confirmed uint64) {
	c := Commit{Seq: l.next, Epoch: testEpoch, Confirmed: confirmed}
	c.Records = bytes.Repeat([]byte{byte(l.next)}, int(Capacity(blocks-1))+20)
	l.write(l.ring, c)
	l.commits, l.next = append(l.commits, c), c.Last()+1
}

// write stores a commit that is no part of the log.
func (l *log) write(ring Ring, c Commit) {
	buf := bytes.Repeat([]byte{0xEE}, int(BlocksFor(int64(len(c.Records))))*blockSize)
	if err := l.disk.Write(ring.Append(nil, buf, &c)); err != nil {
		l.tb.Fatal(err)
	}
}

func (l *log) block(seq uint64) int64 { return l.ring.Start + l.ring.position(seq) }

func (l *log) lose(seq uint64) { l.disk.SetBlock(l.block(seq), nil) }

func (l *log) rot(seq uint64) { l.disk.Flip(l.block(seq)*blockSize + headerBytes) }

// replay finds every value intact, and collects the commits in applied.
func (l *log) replay(applied *[]Commit) *Replay {
	return &Replay{
		Ring: l.ring, From: l.from, Epoch: testEpoch,
		Intact: func(*Commit) (bool, error) { return true, nil },
		Apply: func(c *Commit) error {
			*applied = append(*applied, *c)
			return nil
		},
	}
}

func seal(block []byte) { binary.LittleEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli)) }
