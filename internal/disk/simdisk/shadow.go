package simdisk

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/klauspost/crc32"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/journal"
)

// A shadow follows the durable journal from one checkpoint on. It shares the
// engine's decoders for records and pointers, and none of its decisions.
type shadow struct {
	image  *image
	sb     *superblock.Superblock
	reader *datazone.Reader

	// next is the first journal block that is not part of a whole commit.
	next uint64
	// settled is the highest `confirmed` in the ring at the start.
	settled uint64
	// confirmed is the highest `confirmed` of the blocks followed, and the second highest.
	confirmed [2]uint64

	pointers map[string][]byte
	// users counts the values in each block, the freed ones too.
	users []int32
	freed []freedValue
	// outside is set once a commit has used blocks that the volume would lack after a crash.
	outside error
}

type freedValue struct {
	seq     uint64
	pointer []byte
}

// A journalBlock is decoded by the layout in package journal's comment.
type journalBlock struct {
	seq, confirmed uint64
	index, count   uint32
	payload        []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newShadow(m *image, sb *superblock.Superblock) *shadow {
	s := &shadow{
		image: m, sb: sb, reader: reader(imageDevice{image: m}, sb), next: sb.JournalSeq,
		pointers: map[string][]byte{}, users: make([]int32, sb.Blocks),
	}
	for seq := range uint64(sb.JournalBlocks) {
		s.settled = max(s.settled, s.block(seq).confirmed)
	}
	return s
}

// block returns what lies in seq's place, or zero if that is not of this generation.
func (s *shadow) block(seq uint64) journalBlock {
	b, le := contents(s.image.get(s.sb.RingStart()+int64(seq%uint64(s.sb.JournalBlocks)))), binary.LittleEndian
	if [16]byte(b[8:]) != s.sb.VolumeID || le.Uint64(b[24:]) != s.sb.Generation || le.Uint32(b) != crc32.Checksum(b[4:], castagnoli) {
		return journalBlock{}
	}
	return journalBlock{le.Uint64(b[40:]), le.Uint64(b[48:]), le.Uint32(b[56:]), le.Uint32(b[60:]), b[72:][:le.Uint32(b[68:])]}
}

// commit returns the next commit, or no blocks if it is not durable with its values.
func (s *shadow) commit() (blocks []journalBlock, records []journal.Record) {
	var payload []byte
	for i := uint32(0); i == 0 || i < blocks[0].count; i++ {
		b := s.block(s.next + uint64(i))
		if b.seq != s.next+uint64(i) || b.index != i {
			return nil, nil
		}
		blocks, payload = append(blocks, b), append(payload, b.payload...)
	}
	records, err := journal.ParseRecords(nil, payload, len(payload))
	for i := 0; i < len(records) && err == nil; i++ {
		if _, outside := s.reader.Zone.Parse(records[i].Pointer); records[i].Kind.HasValue() && outside != nil {
			s.outside = fmt.Errorf("journal block %d has a value past the %d blocks that a superblock copy names", s.next, s.sb.Blocks)
		}
		if records[i].Kind.HasValue() && s.next > s.settled {
			_, err = s.reader.ReadEncoded(records[i].Pointer, nil)
		}
	}
	if err != nil {
		return nil, nil
	}
	return blocks, records
}

func (s *shadow) advance() {
	if s.sb.Clean {
		return // Recovery would replay nothing.
	}
	for blocks, records := s.commit(); blocks != nil; blocks, records = s.commit() {
		s.next += uint64(len(blocks))
		for i := range records {
			s.apply(&records[i])
		}
		for _, b := range blocks {
			s.confirmed = [2]uint64{max(s.confirmed[0], b.confirmed), max(s.confirmed[1], min(s.confirmed[0], b.confirmed))}
		}
	}
	for ; len(s.freed) > 0 && s.freed[0].seq <= s.confirmed[1]; s.freed = s.freed[1:] {
		s.use(s.freed[0].pointer, -1)
	}
}

func (s *shadow) apply(r *journal.Record) {
	switch {
	case r.Kind == journal.Followed:
	case r.Kind == journal.DeleteRange:
		for key := range s.pointers {
			if key >= string(r.Key) && (len(r.Arg) == 0 || key < string(r.Arg)) {
				s.remove(key)
			}
		}
	case r.Kind == journal.Delete:
		s.remove(string(r.Key))
	case r.Kind == journal.Put || bytes.Equal(stamp.Skip(s.pointers[string(r.Key)]), stamp.Skip(r.Arg)):
		_ = s.put(r.Key, r.Pointer)
	default: // A move that came too late. Recovery checks its copy all the same.
		s.use(r.Pointer, +1)
		s.freed = append(s.freed, freedValue{s.next - 1, r.Pointer})
	}
}

// put returns an error only to suit an index walk.
func (s *shadow) put(key, pointer []byte) error {
	s.remove(string(key))
	s.pointers[string(key)] = bytes.Clone(pointer)
	s.use(pointer, +1)
	return nil
}

func (s *shadow) remove(key string) {
	if pointer, ok := s.pointers[key]; ok {
		s.freed = append(s.freed, freedValue{s.next - 1, pointer})
		delete(s.pointers, key)
	}
}

func (s *shadow) use(pointer []byte, sign int32) {
	p, _ := s.reader.Zone.Parse(pointer) // One that does not parse names no block.
	for run := range p.Runs() {
		for n := range run.Blocks {
			s.users[s.reader.Zone.Start+run.Start+n] += sign
		}
	}
}

func (s *shadow) holds(n int64) string {
	if at := n - s.sb.RingStart(); at >= 0 && at < s.sb.JournalBlocks {
		if b := s.block(uint64(at)); b.seq >= s.sb.JournalSeq && b.seq < s.next {
			return fmt.Sprintf("journal block %d, past the checkpoint at %d", b.seq, s.sb.JournalSeq-1)
		}
	}
	if n < s.sb.Blocks && s.users[n] > 0 {
		return "a value that is live, or whose freeing two journal blocks do not confirm"
	}
	return ""
}
