package objects

import (
	"crypto/rand"
	"encoding/binary"
)

// This file and record.go are the stored layout, which no release may change under the
// same version. Each key is the store's prefix, a zero byte, one of the kinds below, and a suffix:
//
//	kind  suffix               value
//	v     the version, "2"     the store's clock: see clock.go
//	h     name                 a head: the object's description, then its bytes or where they are
//	s     name                 a summary: the description alone, for an object whose head is long
//	l     name                 a link: the blob of an object that has one
//	c     blob segment index   a chunk of an object's bytes
//	w     blob segment         none: marks a segment that is being written
//	g     blob                 none: marks a blob whose object is gone
//	u     blob                 an upload in parts
//	p     blob number          a part of that upload
//
// A blob is all the chunks of one object, and a segment is those of one put or one part.
// Their names are random, of 16 and 8 bytes, and are never used again. So a chunk never
// changes, and one range delete frees a segment or a blob. An index has 8 bytes and a
// number 2, both big-endian.
//
// Every commit keeps this true: each chunk belongs to a head, a part or a mark, and a
// summary describes the head of the same name.
//
// Version 1 has no summaries, no clock and none of the optional fields of record.go. Its keys
// are all valid in version 2, so the upgrade changes only the version. A release that knows
// only version 1 must not write afterwards, because it would leave stale summaries behind.
const (
	kindVersion = 'v'
	kindHead    = 'h'
	kindSummary = 's'
	kindLink    = 'l'
	kindChunk   = 'c'
	kindWriting = 'w'
	kindGarbage = 'g'
	kindUpload  = 'u'
	kindPart    = 'p'

	layoutVersion, firstVersion = "2", "1"

	blobIDSize    = 16
	segmentIDSize = 8
)

// These are the writer's choice, and a reader takes what it finds.
const (
	// inlineSize is the most bytes to keep in a head.
	inlineSize = 64 << 10
	// summaryGain is how many bytes shorter than its head a summary must be to be worth storing.
	summaryGain = 256
	// chunkSize is the length of each chunk but the last of a segment.
	chunkSize = 256 << 10
)

// A layout is what all keys of a store begin with.
type layout string

// layoutAt ends the prefix with a zero byte, so that stores "a" and "ah" share no key.
func layoutAt(prefix []byte) layout { return layout(string(prefix) + "\x00") }

func (l layout) key(kind byte, suffix string) []byte {
	key := make([]byte, 0, len(l)+1+len(suffix))
	return append(append(append(key, l...), kind), suffix...)
}

func (l layout) suffix(key []byte) string { return string(key[len(l)+1:]) }

func (l layout) chunk(blob, segment string, index int64) []byte {
	return binary.BigEndian.AppendUint64(l.key(kindChunk, blob+segment), uint64(index))
}

func (l layout) part(blob string, number int) []byte {
	return binary.BigEndian.AppendUint16(l.key(kindPart, blob), uint16(number))
}

// under returns the range of the keys of a kind whose suffixes begin with stem.
func (l layout) under(kind byte, stem string) (start, end []byte) {
	start, end = l.key(kind, stem), l.key(kind, stem)
	for end[len(end)-1] == 0xff { // No kind is 0xff, so this ends.
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return start, end
}

func randomID(size int) string {
	id := make([]byte, size)
	rand.Read(id)
	return string(id)
}
