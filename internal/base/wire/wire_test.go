package wire

import (
	"bytes"
	"testing"
)

func TestFieldsAndEveryCutOfThem(t *testing.T) {
	b := AppendField([]byte("\x01\x02\x01\x03\x00\x00\x01\x04\x00\x00\x00\x00\x00\x00\x01\x80\x01"), []byte("field"))
	for n := range len(b) + 1 {
		r := NewReader(b[:n])
		got := [...]uint64{uint64(r.Byte()), uint64(r.Uint16()), uint64(r.Uint32()), r.Uint64(), r.Uvarint()}
		field := r.Field()
		right := got == [...]uint64{1, 1<<8 + 2, 1<<24 + 3, 1<<56 + 4, 128} && string(field) == "field"
		if whole := n == len(b); r.OK() != whole || right != whole || len(r.Rest()) > 0 {
			t.Errorf("%d bytes: read %v and %q, OK %v", n, got, field, r.OK())
		}
	}
}

func TestHugeLengthsFail(t *testing.T) {
	for _, n := range []int{8, 9, 10} {
		r := NewReader(append(bytes.Repeat([]byte{0xFF}, n), 1, 7, 7))
		if r.Field() != nil || r.Byte() != 0 || r.OK() {
			t.Errorf("a length of %d bytes was accepted", n+1)
		}
	}
}

func TestAppendingToAFieldLeavesTheRest(t *testing.T) {
	r := NewReader([]byte("ab"))
	if first := append(r.Bytes(1), 'x'); string(first) != "ax" || r.Byte() != 'b' {
		t.Error("the next byte was overwritten")
	}
}
