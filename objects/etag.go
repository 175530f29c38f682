package objects

import (
	"crypto/md5"
	"encoding/hex"
	"hash"

	"github.com/zeebo/xxh3"
)

// sumSize is the length of either hash.
const sumSize = 16

// A hasher makes the hash behind an ETag: MD5 on request, and otherwise XXH3-128, which
// keeps up with a drive.
type hasher struct {
	useMD5 bool
	// running is nil until there is more than one piece, as a lone piece needs no state.
	running hash.Hash
}

// add takes the next piece.
func (h *hasher) add(piece []byte) {
	switch {
	case h.running != nil:
	case h.useMD5:
		h.running = md5.New()
	default:
		h.running = xxh3.New()
	}
	h.running.Write(piece)
}

// sum takes the last piece, which may be empty, and returns the hash of all.
func (h *hasher) sum(last []byte) string {
	var sum [sumSize]byte
	switch {
	case h.useMD5:
		h.add(last)
		return string(h.running.Sum(nil))
	case h.running == nil:
		sum = xxh3.Hash128(last).Bytes()
	default:
		h.add(last)
		sum = h.running.(*xxh3.Hasher).Sum128().Bytes()
	}
	return string(sum[:])
}

func etagOf(sum string) string { return hex.EncodeToString([]byte(sum)) }
