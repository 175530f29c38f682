// Package stamp encodes what the index knows of a value besides its place: when it was written,
// and when it expires. An entry of the index is a stamp followed by a pointer:
//
//	1       the byte 3, with which no pointer starts
//	varint  version<<2 | codec<<1 | expires
//	8       only with expires: the time, in nanoseconds since 1970
//
// The codec bit is kept for a codec and a logical size, which would follow the time. No release sets it yet.
// Entries that formats 1 and 2 wrote have no stamp, and count as version zero with no expiry. A put in the
// journal has a stamp only if it expires, and that stamp has version zero: the commit gives the version.
package stamp

import "encoding/binary"

const (
	head = 3

	flagExpires = 1
	flagCodec   = 2
	flagBits    = 2

	// A version is padded to this length. So for a volume's first 67 million journal blocks, an
	// overwrite leaves its entry as long as it was, and the index can change the entry in place.
	minVersionBytes = 4

	// MaxBytes bounds a stamp.
	MaxBytes = 1 + binary.MaxVarintLen64 + 8
	// ExpiryBytes is the length of a stamp that has only an expiry.
	ExpiryBytes = 1 + 1 + 8
)

// A Stamp is the version and the expiry of one value. The zero value is encoded as no bytes.
type Stamp struct {
	// Version is the sequence number of the last journal block of the commit that put the value. A move keeps it.
	Version uint64
	// Expires is the time, in nanoseconds since 1970, from which the value no longer exists. Zero means never.
	Expires int64
}

// ExpiredAt says whether the value has expired at a time, in nanoseconds since 1970.
func (s Stamp) ExpiredAt(now int64) bool { return s.Expires != 0 && s.Expires <= now }

// Earlier returns the earlier of two expiries, of which zero means never.
func Earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Append encodes s. The caller appends the pointer.
func (s Stamp) Append(dst []byte) []byte {
	if s == (Stamp{}) {
		return dst
	}
	word := s.Version << flagBits
	if s.Expires != 0 {
		word |= flagExpires
	}
	dst = append(dst, head)
	for i := 1; s.Version != 0 && i < minVersionBytes; i++ {
		dst, word = append(dst, byte(word)|0x80), word>>7
	}
	if dst = binary.AppendUvarint(dst, word); s.Expires != 0 {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(s.Expires))
	}
	return dst
}

// Cut splits an entry into its stamp and its pointer. If the stamp is malformed, the pointer is
// empty, which no decoder of pointers accepts.
func Cut(entry []byte) (s Stamp, pointer []byte) {
	if len(entry) == 0 || entry[0] != head {
		return s, entry
	}
	word, n := binary.Uvarint(entry[1:])
	if n <= 0 || word&flagCodec != 0 {
		return s, nil
	}
	s.Version, pointer = word>>flagBits, entry[1+n:]
	if word&flagExpires == 0 {
		return s, pointer
	}
	if len(pointer) < 8 {
		return Stamp{}, nil
	}
	s.Expires = int64(binary.LittleEndian.Uint64(pointer))
	return s, pointer[8:]
}

// Of returns the stamp of an entry.
func Of(entry []byte) Stamp {
	s, _ := Cut(entry)
	return s
}

// Expires says whether an entry has an expiry. It is quicker than decoding the stamp.
func Expires(entry []byte) bool {
	return len(entry) > 1 && entry[0] == head && entry[1]&flagExpires != 0
}

// ExpiryOf returns the expiry of an entry. It is quick for an entry that has none.
func ExpiryOf(entry []byte) int64 {
	if !Expires(entry) {
		return 0
	}
	return Of(entry).Expires
}

// Skip returns the pointer of an entry, as [Cut] does. It is quicker than decoding the stamp.
func Skip(entry []byte) (pointer []byte) {
	if len(entry) < 2 || entry[0] != head {
		return entry
	}
	// This is the usual stamp: a version of the least length, and no flag.
	if len(entry) > minVersionBytes && binary.LittleEndian.Uint32(entry[1:])&0x80808083 == 0x00808080 {
		return entry[1+minVersionBytes:]
	}
	end := 1
	for end < len(entry) && entry[end] >= 0x80 {
		end++
	}
	if end += 1 + 8*int(entry[1]&flagExpires); end > len(entry) || entry[1]&flagCodec != 0 {
		return nil
	}
	return entry[end:]
}
