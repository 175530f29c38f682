package damagetest

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/journal"
)

// The kinds of part.
const (
	label        = "label"
	copyOfSuper  = "superblock"
	confirmed    = "confirmed journal"
	unconfirmed  = "unconfirmed journal"
	sharedValue  = "shared value"
	wholeValue   = "whole value"
	leaf         = "leaf"
	innerPage    = "inner page"
	root         = "root"
	spareRoot    = "spare root"
	mapSheet     = "map sheet"
	mapDirectory = "map directory"
	logChunk     = "chunk of the log of deletes"
	logDirectory = "directory of the log of deletes"
)

// A part is one thing that a volume stores.
type part struct {
	kind string
	// It has size bytes, from skip bytes into the first of its blocks.
	blocks     []int64
	skip, size int64
	hash       uint64
	// key is a value's, and under holds the keys below a blob of the index.
	key   string
	under *index.DamageError
}

// offset is where on the disk a part's i-th byte lies.
func (p *part) offset(i int64) int64 {
	return p.blocks[(p.skip+i)/blockSize]*blockSize + (p.skip+i)%blockSize
}

func (p *part) read(disk *simdisk.Disk) (data []byte) {
	for _, n := range p.blocks {
		data = append(data, disk.Peek(n*blockSize, blockSize)...)
	}
	return data[p.skip:][:p.size]
}

func (p *part) write(disk *simdisk.Disk, data []byte) {
	for i := int64(0); i < p.size; {
		n := min(p.size-i, blockSize-p.offset(i)%blockSize)
		disk.Poke(p.offset(i), data[i:i+n])
		i += n
	}
}

func (p *part) rot(disk *simdisk.Disk) { disk.FlipBit(p.offset(p.size/2), 3) }

func inRange(key string, start, end []byte) bool {
	return key >= string(start) && (end == nil || key < string(end))
}

// covers says that a key depends on the part.
func (p *part) covers(key string) bool {
	return key == p.key || p.under != nil && inRange(key, p.under.Start, p.under.End)
}

func journalBlock(seq uint64) int64 { return superblock.JournalStart + int64(seq%journalBlocks) }

// A survey reads a sound volume with the building blocks, to find its parts.
type survey struct {
	tb     testing.TB
	sb     superblock.Superblock
	reader *datazone.Reader
	// refuse is a blob to call damaged, to learn what lies under it.
	refuse []byte
	parts  []part
}

// newSurvey locks the disk until its reader's device is closed.
func newSurvey(tb testing.TB, disk *simdisk.Disk) *survey {
	dev, err := disk.Open(blockdev.Options{ReadOnly: true})
	must(tb, err)
	sb := enginetest.Superblock(tb, dev)
	zone := datazone.Zone{Start: sb.DataStart(), Blocks: sb.DataBlocks()}
	return &survey{tb: tb, sb: sb, reader: &datazone.Reader{Dev: dev, Zone: zone, Mishaps: &datazone.Mishaps{}}}
}

func (s *survey) Load(ref, buf []byte) ([]byte, error) {
	if bytes.Equal(ref, s.refuse) {
		return nil, index.ErrDamaged
	}
	return s.reader.ReadEncoded(ref, buf)
}

func (s *survey) blob(ref []byte) []byte {
	blob, err := s.Load(ref, nil)
	must(s.tb, err)
	return blob
}

func (s *survey) addBlock(kind string, n int64) {
	s.parts = append(s.parts, part{kind: kind, blocks: []int64{n}, size: blockSize})
}

func (s *survey) add(kind string, pointer []byte) *part {
	p, err := s.reader.Zone.Parse(pointer)
	must(s.tb, err)
	found := part{kind: kind, skip: p.Address() % blockSize, size: p.Size, hash: p.Hash}
	if p.Shared() {
		found.kind = sharedValue
	}
	for run := range p.Runs() {
		for i := range run.Blocks {
			found.blocks = append(found.blocks, s.reader.Zone.Start+run.Start+i)
		}
	}
	if len(found.blocks) == 0 {
		return &found // An inline value is part of its leaf, or of its commit.
	}
	s.parts = append(s.parts, found)
	return &s.parts[len(s.parts)-1]
}

func (s *survey) commits() (commits []*journal.Commit) {
	r := journal.Replay{
		Ring: journal.Ring{Start: superblock.JournalStart, Blocks: journalBlocks, VolumeID: s.sb.VolumeID, Generation: s.sb.Generation},
		From: s.sb.JournalSeq, Epoch: s.sb.Epoch,
		Intact: func(*journal.Commit) (bool, error) { return true, nil },
		Apply: func(c *journal.Commit) error {
			commits = append(commits, c)
			return nil
		},
	}
	_, err := r.Run(s.reader.Dev)
	must(s.tb, err)
	return commits
}

func journalOf(tb testing.TB, disk *simdisk.Disk) []*journal.Commit {
	s := newSurvey(tb, disk)
	defer s.reader.Dev.Close()
	return s.commits()
}

// addIndex returns the checkpoint's pointers.
func (s *survey) addIndex() map[string][]byte {
	pointers := map[string][]byte{}
	var refs [][]byte
	must(s.tb, index.Walk(s, s.sb.IndexRoot, index.Visitor{
		Blob: func(ref []byte) error {
			refs = append(refs, bytes.Clone(ref))
			return nil
		},
		Entry: func(key, pointer []byte) error {
			pointers[string(key)] = bytes.Clone(pointer)
			return nil
		},
	}))
	for _, ref := range slices.Backward(refs[1:]) {
		p := s.add(map[byte]string{'L': leaf, 'P': innerPage}[s.blob(ref)[0]], ref)
		s.refuse = ref
		must(s.tb, index.Walk(s, s.sb.IndexRoot, index.Visitor{Damage: func(d *index.DamageError) error {
			p.under = d
			return nil
		}}))
		s.refuse = nil
	}
	s.add(root, s.sb.IndexRoot)
	s.add(spareRoot, s.sb.SpareRoot)
	return pointers
}

func (s *survey) addMap() {
	directory := wire.NewReader(s.blob(s.sb.MapRoot[1:]))
	directory.Uvarint()
	s.add(mapSheet, directory.Field())
	s.add(mapDirectory, s.sb.MapRoot[1:])
}

func (s *survey) addLog() {
	log, err := history.Open(s.reader, &s.sb)
	must(s.tb, err)
	for _, pointer := range log.Blobs() {
		if bytes.Equal(pointer, s.sb.History.LogRoot) {
			s.add(logDirectory, pointer)
		} else {
			s.add(logChunk, pointer)
		}
	}
}

// addJournal brings pointers up to date.
func (s *survey) addJournal(pointers map[string][]byte) {
	commits := s.commits()
	for _, c := range commits {
		for seq := c.Seq; seq <= c.Last(); seq++ {
			if seq <= commits[len(commits)-1].Confirmed {
				s.addBlock(confirmed, journalBlock(seq))
			} else {
				s.addBlock(unconfirmed, journalBlock(seq))
			}
		}
		records, err := journal.ParseRecords(nil, c.Records, untorn.MaxKeySize)
		must(s.tb, err)
		for _, r := range records {
			if r.Kind == journal.Put || r.Kind == journal.Move && bytes.Equal(stamp.Skip(pointers[string(r.Key)]), stamp.Skip(r.Arg)) {
				pointers[string(r.Key)] = r.Pointer
			}
		}
	}
}

// parts lists all that the volume needs. A blob comes before whatever holds its hash.
func (v *volume) parts(tb testing.TB) []part {
	s := newSurvey(tb, v.image.disk(tb))
	defer s.reader.Dev.Close()
	pointers := s.addIndex()
	s.addMap()
	s.addLog()
	s.addJournal(pointers)
	for _, key := range slices.Sorted(maps.Keys(pointers)) {
		if len(v.want[key]) > 0 {
			s.add(wholeValue, pointers[key]).key = key
		}
	}
	s.addBlock(label, 0)
	for _, n := range superblock.CopyBlocks {
		s.addBlock(copyOfSuper, n)
	}
	return s.parts
}

func ofKind(parts []part, kinds ...string) []part {
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !slices.Contains(kinds, p.kind) })
}

// find returns the part of a kind that a key depends on.
func find(tb testing.TB, parts []part, kind, key string) *part {
	tb.Helper()
	i := slices.IndexFunc(parts, func(p part) bool { return p.kind == kind && p.covers(key) })
	if i < 0 {
		tb.Fatalf("no %s has key %.20q", kind, key)
	}
	return &parts[i]
}

func decodeCopy(disk *simdisk.Disk, block int64) (superblock.Superblock, error) {
	return superblock.Decode(disk.Peek(block*blockSize, blockSize))
}
