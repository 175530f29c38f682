package objects

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var ctx = context.Background()

const mib = 1 << 20

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("got %v, want %v", err, want)
	}
}

func newDisk(tb testing.TB, character simdisk.Character) *simdisk.Disk {
	disk := simdisk.New(tb, simdisk.Config{Character: character})
	ok(tb, untorn.Format(ctx, disk.Path(), untorn.FormatOptions{}))
	return disk
}

// storeOn opens a store that must have leaked nothing when the test ends.
func storeOn(tb testing.TB, disk *simdisk.Disk) *Store {
	s := must(New(enginetest.Open(tb, disk.Path(), untorn.Options{}), []byte("files")))
	tb.Cleanup(func() {
		if !tb.Failed() {
			audit(tb, s)
		}
	})
	return s
}

func newStore(tb testing.TB) *Store { return storeOn(tb, newDisk(tb, simdisk.Conforming)) }

func content(seed uint64, size int) []byte { return enginetest.Value(seed, size) }

func put(tb testing.TB, s *Store, name string, data []byte) Info {
	tb.Helper()
	info, err := s.Put(ctx, name, bytes.NewReader(data), PutOptions{})
	ok(tb, err)
	return info
}

func get(s *Store, name string) ([]byte, error) {
	o, err := s.Open(name)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	_, err = o.WriteTo(&data)
	return data.Bytes(), errors.Join(err, o.Close())
}

func wantObject(tb testing.TB, s *Store, name string, want []byte) {
	tb.Helper()
	got, err := get(s, name)
	if err != nil || !bytes.Equal(got, want) {
		tb.Fatalf("%q has %d bytes that are not the %d wanted: %v", name, len(got), len(want), err)
	}
}

// audit fails the test unless the store's keys are exactly those that its objects and
// uploads need. Call it when nothing is open or being written.
func audit(tb testing.TB, s *Store) {
	tb.Helper()
	needed := map[string]bool{string(s.keys.key(kindVersion, layoutVersion)): true}
	needChunks := func(blob string, seg segment) {
		for i := int64(0); i*seg.chunkSize < seg.size; i++ {
			needed[string(s.keys.chunk(blob, seg.id, i))] = true
		}
	}
	for info, err := range s.List(ListOptions{}) {
		ok(tb, err)
		h := must(s.readHead(s.engine, info.Name))
		needed[string(s.keys.key(kindHead, info.Name))] = true
		if value, err := s.engine.Get(s.keys.key(kindSummary, info.Name)); err == nil {
			needed[string(s.keys.key(kindSummary, info.Name))] = bytes.Equal(value, h.entry(nil).summary)
		}
		for _, seg := range h.segments {
			needed[string(s.keys.key(kindLink, info.Name))] = true
			needChunks(h.blob, seg)
		}
	}
	for u, err := range s.Uploads() {
		ok(tb, err)
		needed[string(u.key())] = true
		ok(tb, s.engine.Update(ctx, func(tx *untorn.Tx) error {
			for _, p := range must(u.readParts(tx)) {
				needed[string(s.keys.part(u.blob, p.Number))] = true
				needChunks(u.blob, p.segment)
			}
			return nil
		}))
	}
	for entry, err := range s.engine.List(untorn.ListOptions{Prefix: []byte(s.keys)}) {
		ok(tb, err)
		if !needed[string(entry.Key)] {
			tb.Fatalf("the key %q has leaked, or is a stale summary", entry.Key)
		}
		delete(needed, string(entry.Key))
	}
	for key := range needed {
		tb.Fatalf("the key %q is missing", key)
	}
	holds.mu.Lock()
	defer holds.mu.Unlock()
	for hold := range holds.counts {
		if hold.engine == s.engine {
			tb.Fatalf("%q is still held", hold.key)
		}
	}
}

// then is a reader that has no bytes, and calls a function when it is reached.
type then func() error

func (f then) Read([]byte) (int, error) {
	if err := f(); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

// interrupted reads data, and calls f when it has given all but the last byte.
func interrupted(data []byte, f func() error) io.Reader {
	cut := len(data) - 1
	return io.MultiReader(bytes.NewReader(data[:cut]), then(f), bytes.NewReader(data[cut:]))
}
