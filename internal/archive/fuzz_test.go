package archive

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

const testMaxKey, testMaxValue = 16, 1 << 20

type record struct{ key, value string }

var sampleRecords = []record{{"a", "first"}, {"b\x00", ""}, {"c", "third"}}

func write(tb testing.TB, totals superblock.Totals, records []record) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, totals)
	for _, r := range records {
		if err := w.Add([]byte(r.key), []byte(r.value)); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Finish(); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

func sample(tb testing.TB) []byte {
	return write(tb, superblock.Totals{Keys: 3, KeyBytes: 4, ValueBytes: 10}, sampleRecords)
}

// read returns the records that came before any error.
func read(in io.Reader) (totals superblock.Totals, records []record, err error) {
	r, err := NewReader(in, testMaxKey, testMaxValue)
	if err != nil {
		return totals, nil, err
	}
	for {
		key, value, err := r.Next()
		if key == nil {
			return r.Totals, records, err
		}
		records = append(records, record{string(key), string(value)})
	}
}

// reseal sets the checks of as many parts as the lengths lead to.
func reseal(stream []byte) []byte {
	stream = bytes.Clone(stream)
	rest, check := stream, uint64(0)
	for n := int64(headerBytes); n+checkBytes <= int64(len(rest)); {
		check = xxh3.HashSeed(rest[:n], check)
		le.PutUint64(rest[n:], check)
		rest = rest[n+checkBytes:]
		if len(rest) < 8 {
			break
		}
		n = 8 + int64(le.Uint32(rest)) + int64(le.Uint32(rest[4:]))
	}
	return stream
}

// FuzzReader checks that a stream is either refused, or exactly what a Writer
// makes of the records that were read from it.
func FuzzReader(f *testing.F) {
	for _, sealed := range []bool{false, true} {
		f.Add(sample(f), sealed)
		f.Add(write(f, superblock.Totals{}, nil), sealed)
		f.Add([]byte(superblock.Label), sealed)
	}
	f.Fuzz(func(t *testing.T, stream []byte, sealed bool) {
		if sealed {
			stream = reseal(stream)
		}
		totals, records, err := read(bytes.NewReader(stream))
		if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, fault.ErrVersion) {
			return
		}
		if err != nil || !bytes.Equal(write(t, totals, records), stream) {
			t.Fatalf("read %q, %v, which is not the stream", records, err)
		}
	})
}
