package raftstore

import (
	"bytes"
	"errors"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

// Any bytes are either refused as damage or are the one encoding of an entry.
func FuzzDecodeEntry(f *testing.F) {
	whole := appendEntry(nil, &raft.Log{Term: 3, Data: []byte("data"), Extensions: []byte("extensions")})
	for size := range len(whole) + 1 {
		f.Add(whole[:size])
	}
	f.Add(bytes.Repeat([]byte{0xff}, headerBytes))
	f.Fuzz(func(t *testing.T, value []byte) {
		log, err := decodeEntry(1, value)
		if err != nil && !errors.Is(err, untorn.ErrCorrupt) {
			t.Fatalf("got %v, want ErrCorrupt", err)
		}
		if again := appendEntry(nil, &log); err == nil && !bytes.Equal(again, value) {
			t.Fatalf("%x encodes again as %x", value, again)
		}
	})
}
