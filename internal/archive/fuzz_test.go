package archive

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
)

const testMaxKey, testMaxValue = 16, 1 << 20

// A record is a [Record] that can be compared.
type record struct {
	kind       Kind
	key, value string
	expires    int64
}

// A sample is a small backup.
type sample struct {
	Header
	records []record
}

var (
	sampleTotals = superblock.Totals{Keys: 3, KeyBytes: 4, ValueBytes: 10}
	samplePuts   = []record{{key: "a", value: "first"}, {key: "b\x00"}, {key: "c", value: "third"}}

	samples = map[string]sample{
		"format 1": {Header{Format: Format1, Totals: sampleTotals}, samplePuts},
		"full":     {Header{Format: Format2, Totals: sampleTotals, Position: at(1)}, append(samplePuts, record{key: "d", value: "fourth", expires: 1 << 60})},
		"incremental": {Header{Format: Format2, Totals: sampleTotals, VolumeID: [16]byte{15: 1}, Since: at(1), Position: at(2)}, []record{
			{kind: DeleteRange}, {kind: DeleteRange, key: "a", value: "c"}, {kind: Delete, key: "d"}, {key: "b", value: "again", expires: -1},
		}},
	}
)

func at(version uint64) history.Position { return history.Position{Branch: 7, Version: version} }

func write(tb testing.TB, h Header, records []record) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, h)
	for _, r := range records {
		if err := w.Add(Record{Kind: r.kind, Key: []byte(r.key), Value: []byte(r.value), Expires: r.expires}); err != nil {
			tb.Fatal(err)
		}
	}
	if err := w.Finish(); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

// read returns the records that came before any error.
func read(in io.Reader) (h Header, records []record, err error) {
	r, err := NewReader(in, testMaxKey, testMaxValue)
	if err != nil {
		return h, nil, err
	}
	err = r.Each(func(r Record) error {
		records = append(records, record{r.Kind, string(r.Key), string(r.Value), r.Expires})
		return nil
	})
	return r.Header, records, err
}

// split cuts a stream into as many parts as its lengths lead to, and what is left. They refer to the stream.
func split(stream []byte) (parts [][]byte, rest []byte) {
	rest = stream
	for n := int64(headerBytes + checkBytes); n <= int64(len(rest)); {
		parts, rest = append(parts, rest[:n]), rest[n:]
		switch {
		case len(rest) < lengthsBytes:
			return parts, rest
		case len(parts) == 1 && stream[len(magic)] != Format1:
			n = spanBytes + checkBytes
		default:
			n = lengthsBytes + int64(le.Uint16(rest)) + int64(le.Uint32(rest[4:])) + checkBytes
			if Kind(le.Uint16(rest[2:])) == putUntil {
				n += expiryBytes
			}
		}
	}
	return parts, rest
}

// reseal sets the checks of a stream's parts.
func reseal(stream []byte) []byte {
	stream = bytes.Clone(stream)
	parts, _ := split(stream)
	var checks checker
	for _, part := range parts {
		checks.format = int(stream[len(magic)])
		body := part[:len(part)-checkBytes]
		le.PutUint64(part[len(body):], checks.next(body, bytes.Equal(body, make([]byte, lengthsBytes))))
	}
	return stream
}

// FuzzReader checks that a stream is either refused, or exactly what a Writer
// makes of the records that were read from it.
func FuzzReader(f *testing.F) {
	for _, sealed := range []bool{false, true} {
		for _, s := range samples {
			f.Add(write(f, s.Header, s.records), sealed)
			f.Add(write(f, s.Header, nil), sealed)
		}
		f.Add([]byte(superblock.Label), sealed)
	}
	f.Fuzz(func(t *testing.T, stream []byte, sealed bool) {
		if sealed {
			stream = reseal(stream)
		}
		h, records, err := read(bytes.NewReader(stream))
		if errors.Is(err, fault.ErrCorrupt) || errors.Is(err, fault.ErrVersion) {
			return
		}
		if err != nil || !bytes.Equal(write(t, h, records), stream) {
			t.Fatalf("read %+v, %v, which is not the stream", records, err)
		}
	})
}
