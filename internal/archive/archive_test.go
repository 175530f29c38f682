package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

func TestLargestRecordComesBackThroughShortReads(t *testing.T) {
	want := append(slices.Clone(sampleRecords), record{strings.Repeat("k", testMaxKey), strings.Repeat("v", testMaxValue)})
	wantTotals := superblock.Totals{Keys: 1, KeyBytes: 2, ValueBytes: 1 << 40}
	totals, got, err := read(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(write(t, wantTotals, want)))))
	if err != nil || totals != wantTotals || !slices.Equal(got, want) {
		t.Errorf("read %+v and %d records, %v", totals, len(got), err)
	}
}

func wantRefused(t *testing.T, what string, in io.Reader, want error) {
	t.Helper()
	if _, got, err := read(in); !errors.Is(err, want) || len(got) > len(sampleRecords) || !slices.Equal(got, sampleRecords[:len(got)]) {
		t.Fatalf("%s: read %q, then %v", what, got, err)
	}
}

func TestEveryCutAndEveryFlipIsRefused(t *testing.T) {
	stream, hangUp := sample(t), fmt.Errorf("the peer hung up: %w", io.EOF)
	for i := range stream {
		wantRefused(t, fmt.Sprint("cut at ", i), bytes.NewReader(stream[:i]), fault.ErrCorrupt)
		wantRefused(t, fmt.Sprint("broken after ", i), io.MultiReader(bytes.NewReader(stream[:i+1]), iotest.ErrReader(hangUp)), hangUp)
		for bit := range 8 {
			bad := bytes.Clone(stream)
			bad[i] ^= 1 << bit
			wantRefused(t, fmt.Sprint("flipped at ", i), bytes.NewReader(bad), fault.ErrCorrupt)
		}
	}
}

func TestWholeRecordsOutOfPlaceAreRefused(t *testing.T) {
	const first, second, third = headerBytes + checkBytes, headerBytes + checkBytes + 22, headerBytes + checkBytes + 22 + 18
	s := sample(t)
	for name, stream := range map[string][]byte{
		"missing":       slices.Concat(s[:second], s[third:]),
		"repeated":      slices.Concat(s[:second], s[first:]),
		"swapped":       slices.Concat(s[:first], s[second:third], s[first:second], s[third:]),
		"an early end":  slices.Concat(s[:second], s[len(s)-16:]),
		"after the end": slices.Concat(s, []byte{0}),
		"a long key":    write(t, superblock.Totals{}, []record{{strings.Repeat("k", testMaxKey+1), ""}}),
		"no key":        write(t, superblock.Totals{}, []record{{"", "v"}}),
	} {
		wantRefused(t, name, bytes.NewReader(stream), fault.ErrCorrupt)
	}
}

func TestWhatIsNoBackupIsNamed(t *testing.T) {
	later := sample(t)
	later[len(magic)]++
	wantRefused(t, "a later version", bytes.NewReader(reseal(later)), fault.ErrVersion)
	for stream, want := range map[string]string{"": "empty", superblock.Label: "is a volume", "\x1f\x8b": "compressed"} {
		if _, _, err := read(strings.NewReader(stream)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
}
