package superblock

import (
	"encoding/binary"

	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/base/wire"
)

// appendClock encodes the fields of [Stamps] that lie between Followed and History:
//
//	8  [clock.Saved.Trusted]
//	8  [clock.Saved.Doubted]
func (s *Superblock) appendClock(b []byte) []byte {
	if s.Features&Stamps == 0 {
		return b
	}
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(b, uint64(s.Clock.Trusted)), uint64(s.Clock.Doubted))
}

func (s *Superblock) readClock(r *wire.Reader) {
	if s.Features&Stamps != 0 {
		s.Clock = clock.Saved{Trusted: int64(r.Uint64()), Doubted: int64(r.Uint64())}
	}
}
