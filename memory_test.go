package untorn_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func scanAll(tb testing.TB, r untorn.Reader) {
	for _, err := range r.Scan(untorn.ScanOptions{}) {
		must(tb, err)
	}
}

func TestEveryReaderUsesTheCacheButVerify(t *testing.T) {
	const keys, size = 800, 1000 // These fit the segment that is being filled, which the kernel cannot take.
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	putNumbered(t, e, keys, size, 0)
	enginetest.Close(t, e)
	readers := map[string]func(untorn.Reader){
		"gets": func(r untorn.Reader) {
			for _, n := range rand.Perm(keys) {
				wantValue(t, r, numbered(n), enginetest.Value(uint64(n), size))
			}
		},
		"a scan": func(r untorn.Reader) { scanAll(t, r) },
	}
	for warmedBy, warm := range readers {
		e := enginetest.Open(t, path, untorn.Options{ReadOnly: true})
		if read := bytesRead(e, func() { warm(e) }); read < keys*size || read > 2*keys*size {
			t.Errorf("%s read %d bytes at first", warmedBy, read)
		}
		for name, read := range readers {
			bytes := bytesRead(e, func() {
				read(e)
				must(t, errors.Join(
					e.View(func(s *untorn.Snapshot) error { read(s); return nil }),
					e.Update(t.Context(), func(tx *untorn.Tx) error { read(tx); return nil })))
			})
			if bytes != 0 {
				t.Errorf("after %s, %s read %d bytes", warmedBy, name, bytes)
			}
		}
		if read := bytesRead(e, func() { enginetest.Verify(t, e) }); read < keys*size {
			t.Errorf("Verify read only %d bytes", read)
		}
	}
}

func TestWrittenValuesAreCachedOnlyForAProgramThatReads(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	putNumbered(t, e, 1000, 1000, 0)
	if cached := e.Stats().CacheBytes; cached != 0 {
		t.Errorf("writes alone took %d bytes of cache", cached)
	}
	scanAll(t, e)
	// The copy comes after the acknowledgement, so a reader can now and then be quicker.
	round := 0
	eventually(t, "a scan that reads nothing of what was just written", func() bool {
		round++
		putNumbered(t, e, 1000, 1000, round)
		return bytesRead(e, func() { scanAll(t, e) }) == 0
	})
}

func TestEvictedLeavesComeBackFromTheCache(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	putNumbered(t, e, 12_000, 32, 0) // These lie in the index.
	enginetest.Close(t, e)
	e = enginetest.Open(t, path, untorn.Options{IndexBytes: 64 << 10})
	scanAll(t, e)
	scanAll(t, e)
	if read, s := bytesRead(e, func() { scanAll(t, e) }), e.Stats(); read != 0 || s.IndexMemoryBytes > s.Space.Index/4 {
		t.Errorf("%d bytes were read, with %d of %d bytes of index in memory", read, s.IndexMemoryBytes, s.Space.Index)
	}
}

func TestEnginesOfAProcessShareOneBudget(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much memory there is")
	}
	first := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	alone := first.Stats().MemoryBudget
	second := enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	if a, b := first.Stats().MemoryBudget, second.Stats().MemoryBudget; alone == 0 || a != b || a >= alone {
		t.Errorf("one engine had %d bytes, and two have %d and %d", alone, a, b)
	}
	enginetest.Close(t, second)
	if again := first.Stats().MemoryBudget; again != alone {
		t.Errorf("the first engine has %d bytes again, not %d", again, alone)
	}
}

func TestMemoryBytesBoundsTheCacheAndTheBudgetTogether(t *testing.T) {
	const bound = 64 << 20
	e := enginetest.Open(t, enginetest.Path(t), untorn.Options{Size: 64 << 20, MemoryBytes: bound})
	putNumbered(t, e, 40, 1<<20, 0)
	scanAll(t, e)
	if s := e.Stats(); s.CacheBytes < bound/3 || s.CacheBytes+s.MemoryBudget > bound {
		t.Errorf("a cache of %d bytes, and a budget of %d", s.CacheBytes, s.MemoryBudget)
	}
	_, err := untorn.Open(enginetest.Path(t), untorn.Options{MaxSize: 1 << 30, MemoryBytes: 1000})
	wantError(t, err, nil, "1000", "64 MiB")
	_, err = untorn.Open(enginetest.Path(t), untorn.Options{MaxSize: 1 << 30, MemoryBytes: bound, CacheBytes: bound})
	wantError(t, err, nil, "CacheBytes", "raise it")
}
