// Package archive owns the format of a backup: a stream that is written and read
// once, from start to end, and in which any change or cut shows.
//
//	header   16  "untorn backup\n", then two zeros
//	          4  format version
//	         24  keys, their bytes, their values' bytes: for sizing a volume
//	          8  check
//	span     16  the volume's id
//	         16  the position that the backup starts from, or zeros for a full backup
//	         16  the position that it leads to
//	          8  check
//	record    2  key length
//	          2  kind: 0 put, 1 put with an expiry, 2 delete, 3 range delete
//	          4  value length
//	          8  only for kind 1: the expiry, in nanoseconds since 1970
//	          …  key, value; for a range delete, its start and its end
//	          8  check
//	end       8  zero
//	          8  check
//
// A check is the XXH3-64 of its part's other bytes. Only the end's check has a seed, which is
// the digest of all the checks before it: the digest starts at 0, and each check in turn is hashed
// with the digest as the seed. So a record has the same bytes in every backup that holds it, which
// lets other tools deduplicate backups. A record that is missing, repeated or out of place fails
// the end's check. Nothing follows the end.
//
// That is format 2. Format 1 has no span and only records of kind 0. Each of its checks is seeded
// with the check before it, or with 0 for the header. The header keeps its layout and its check
// in every format, so that a release can tell a format that is too new from damage.
package archive

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
)

// The formats.
const (
	Format1 = 1
	Format2 = 2
)

const (
	magic       = "untorn backup\n\x00\x00"
	headerBytes = len(magic) + 4 + 24
	spanBytes   = 16 + 2*history.PositionBytes
	// lengthsBytes is the fixed start of a record.
	lengthsBytes = 8
	expiryBytes  = 8
	checkBytes   = 8
	bufferBytes  = 256 << 10
)

var le = binary.LittleEndian

// A Header is what a backup says of itself before its first record.
type Header struct {
	Format int
	// Totals is no less than what the volume held when the backup was made. It is only for sizing.
	Totals superblock.Totals
	// Format 1 has none of the rest. Since is zero for a full backup.
	VolumeID        [16]byte
	Since, Position history.Position
}

// Incremental says that the backup holds only the changes since an earlier one.
func (h *Header) Incremental() bool { return h.Since != history.Position{} }

// A Kind is what a record does.
type Kind uint16

// The kinds of record. A full backup has only puts.
const (
	Put         Kind = 0
	Delete      Kind = 2
	DeleteRange Kind = 3

	// putUntil is how a Put with an expiry is stored.
	putUntil Kind = 1
)

// A Record is one change.
type Record struct {
	Kind Kind
	// For a range delete, Key is the start and Value the end. An empty end is no bound.
	Key, Value []byte
	// Expires is in nanoseconds since 1970. Zero means never.
	Expires int64
}

// A checker works out the checks of one backup's parts, in their order.
type checker struct {
	format int
	digest uint64
}

// next returns the check of a part. last says that the part is the end.
func (c *checker) next(part []byte, last bool) uint64 {
	if c.format == Format1 || last {
		c.digest = xxh3.HashSeed(part, c.digest)
		return c.digest
	}
	var encoded [checkBytes]byte
	check := xxh3.Hash(part)
	le.PutUint64(encoded[:], check)
	c.digest = xxh3.HashSeed(encoded[:], c.digest)
	return check
}
