package superblock

import (
	"bytes"
	"encoding/binary"

	"github.com/untorn-kv/untorn/internal/base/wire"
)

// MaxLogRootBytes is the length of the longest pointer to less than one block.
const MaxLogRootBytes = 15

const (
	floorBytes = 8
	flagStale  = 0x80
)

// A History is what positions are checked against. It is the last of the fields of [Stamps],
// and is all zeros until the first writable Open:
//
//	8        Branch
//	8        Parent
//	8        Start
//	1        the length of what follows, plus 128 with LogStale
//	8 to 15  LogRoot or, if the length is 8, which no such pointer has, Floor
type History struct {
	// Branch is the id of the last writable Open, which wrote the journal blocks after Start.
	// Parent is the id of the one that wrote block Start.
	Branch, Parent, Start uint64
	// LogRoot points to the saved log of deletes. If it is empty, there has been no delete after version Floor.
	LogRoot []byte
	Floor   uint64
	// LogStale says that the checkpoint had no room for the latest deletes. The log then only names its own blocks.
	LogStale bool
}

func (s *Superblock) appendHistory(b []byte) []byte {
	if s.Features&Stamps == 0 {
		return b
	}
	h, le := &s.History, binary.LittleEndian
	b = le.AppendUint64(le.AppendUint64(le.AppendUint64(b, h.Branch), h.Parent), h.Start)
	field := h.LogRoot
	if len(field) == 0 {
		field = le.AppendUint64(nil, h.Floor)
	}
	head := byte(len(field))
	if h.LogStale {
		head |= flagStale
	}
	return append(append(b, head), field...)
}

func (s *Superblock) readHistory(r *wire.Reader) {
	if s.Features&Stamps == 0 {
		return
	}
	s.History = History{Branch: r.Uint64(), Parent: r.Uint64(), Start: r.Uint64()}
	head := r.Byte()
	s.History.LogStale = head&flagStale != 0
	if field := r.Bytes(uint64(head &^ flagStale)); len(field) == floorBytes {
		s.History.Floor = binary.LittleEndian.Uint64(field)
	} else if len(field) > 0 {
		s.History.LogRoot = bytes.Clone(field)
	}
}
