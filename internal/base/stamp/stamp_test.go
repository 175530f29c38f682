package stamp_test

import (
	"bytes"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/stamp"
)

func TestAStampComesBackWithItsPointer(t *testing.T) {
	pointer := []byte{1, 3, 0x80}
	for _, s := range []stamp.Stamp{{}, {Version: 1}, {Expires: -5}, {Version: 1<<62 - 1, Expires: 1 << 62}} {
		entry := append(s.Append(nil), pointer...)
		got, rest := stamp.Cut(entry)
		if got != s || !bytes.Equal(rest, pointer) || len(entry) > stamp.MaxBytes+len(pointer) {
			t.Errorf("%+v came back as %+v and %x", s, got, rest)
		}
	}
}

// FuzzStamp holds the quick decoders to the full one.
func FuzzStamp(f *testing.F) {
	f.Add(append(stamp.Stamp{Version: 300, Expires: 7}.Append(nil), 0))
	f.Add([]byte{3, 0x80})
	f.Add([]byte{3, 2, 0})
	f.Fuzz(func(t *testing.T, entry []byte) {
		s, pointer := stamp.Cut(entry)
		if len(pointer) == 0 {
			return
		}
		if !bytes.Equal(stamp.Skip(entry), pointer) || s.Expires != 0 && !stamp.Expires(entry) {
			t.Errorf("%x is %+v and %x, but Skip gives %x", entry, s, pointer, stamp.Skip(entry))
		}
	})
}
