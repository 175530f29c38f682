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

func forEachSample(t *testing.T, test func(t *testing.T, s sample, stream []byte)) {
	for name, s := range samples {
		t.Run(name, func(t *testing.T) { test(t, s, write(t, s.Header, s.records)) })
	}
}

func TestLargestRecordComesBackThroughShortReads(t *testing.T) {
	forEachSample(t, func(t *testing.T, s sample, _ []byte) {
		want := append(slices.Clone(s.records), record{key: strings.Repeat("k", testMaxKey), value: strings.Repeat("v", testMaxValue)})
		s.Totals.ValueBytes = 1 << 40
		h, got, err := read(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(write(t, s.Header, want)))))
		if err != nil || h != s.Header || !slices.Equal(got, want) {
			t.Errorf("read %+v and %d records, %v", h, len(got), err)
		}
	})
}

// wantRefused also checks that no record was returned which the sample lacks.
func wantRefused(t *testing.T, s sample, what string, in io.Reader, want error) {
	t.Helper()
	_, got, err := read(in)
	if !errors.Is(err, want) || slices.ContainsFunc(got, func(r record) bool { return !slices.Contains(s.records, r) }) {
		t.Fatalf("%s: read %+v, then %v", what, got, err)
	}
}

func TestEveryCutAndEveryFlipIsRefused(t *testing.T) {
	hangUp := fmt.Errorf("the peer hung up: %w", io.EOF)
	forEachSample(t, func(t *testing.T, s sample, stream []byte) {
		for i := range stream {
			wantRefused(t, s, fmt.Sprint("cut at ", i), bytes.NewReader(stream[:i]), fault.ErrCorrupt)
			wantRefused(t, s, fmt.Sprint("broken after ", i), io.MultiReader(bytes.NewReader(stream[:i+1]), iotest.ErrReader(hangUp)), hangUp)
			for bit := range 8 {
				bad := bytes.Clone(stream)
				bad[i] ^= 1 << bit
				wantRefused(t, s, fmt.Sprint("flipped at ", i), bytes.NewReader(bad), fault.ErrCorrupt)
			}
		}
	})
}

func TestWholeRecordsOutOfPlaceAreRefused(t *testing.T) {
	forEachSample(t, func(t *testing.T, s sample, stream []byte) {
		refused := func(what string, parts ...[][]byte) {
			t.Helper()
			wantRefused(t, s, what, bytes.NewReader(slices.Concat(slices.Concat(parts...)...)), fault.ErrCorrupt)
		}
		p, _ := split(stream)
		for i := 1; i < len(p)-1; i++ {
			refused("missing", p[:i], p[i+1:])
			refused("repeated", p[:i+1], p[i:])
			refused("swapped", p[:i], p[i+1:i+2], p[i:i+1], p[i+2:])
			refused("an early end", p[:i], p[len(p)-1:])
		}
		refused("more after the end", p, [][]byte{{0}})
	})
}

// A deduplicating store that mixes up two backups could make such a stream.
func TestPartOfAnotherBackupIsRefused(t *testing.T) {
	s := samples["full"]
	other := sample{Header{Format: Format2, Position: at(2)}, []record{{key: "a", value: "later"}}}
	others, _ := split(write(t, other.Header, other.records))
	for i := range 3 {
		parts, _ := split(write(t, s.Header, s.records))
		parts[i] = others[i]
		if _, _, err := read(bytes.NewReader(slices.Concat(parts...))); !errors.Is(err, fault.ErrCorrupt) {
			t.Errorf("with part %d of another backup: %v", i, err)
		}
	}
}

func TestImpossibleRecordsAreRefused(t *testing.T) {
	long := strings.Repeat("k", testMaxKey+1)
	for name, records := range map[string][]record{
		"format 1":    {{key: long}, {value: "v"}, {kind: Delete, key: "a"}},
		"full":        {{key: long}, {value: "v"}, {kind: Delete, key: "a"}, {kind: DeleteRange}, {kind: putUntil, key: "a"}},
		"incremental": {{kind: Delete}, {kind: Delete, key: "a", value: "v"}, {kind: DeleteRange, value: long}, {kind: DeleteRange + 1, key: "a"}},
	} {
		for _, r := range records {
			wantRefused(t, sample{}, fmt.Sprint(name, r), bytes.NewReader(write(t, samples[name].Header, []record{r})), fault.ErrCorrupt)
		}
	}
}

func TestFormat1RefusesAnExpiry(t *testing.T) {
	err := NewWriter(io.Discard, Header{Format: Format1}).Add(Record{Key: []byte("session"), Expires: 1})
	if err == nil || !strings.Contains(err.Error(), `"session" has an expiry`) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsNoBackupIsNamed(t *testing.T) {
	wantRefused(t, sample{}, "a later format", bytes.NewReader(write(t, Header{Format: Format2 + 1}, nil)), fault.ErrVersion)
	for stream, want := range map[string]string{"": "empty", superblock.Label: "is a volume", "\x1f\x8b": "compressed"} {
		if _, _, err := read(strings.NewReader(stream)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", stream, err, want)
		}
	}
}
