package superblock

import "github.com/untorn-kv/untorn/internal/base/wire"

// Followed is the position of the primary whose keys a standby's checkpoint holds, or zeros
// if the volume is no standby. It is one of the fields of [Stamps].
type Followed [16]byte

func (s *Superblock) appendFollowed(b []byte) []byte {
	if s.Features&Stamps == 0 {
		return b
	}
	return append(b, s.Followed[:]...)
}

func (s *Superblock) readFollowed(r *wire.Reader) {
	if s.Features&Stamps != 0 {
		copy(s.Followed[:], r.Bytes(uint64(len(s.Followed))))
	}
}
