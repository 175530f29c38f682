package enginetest

import (
	"bytes"
	"errors"
	"maps"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
)

// Must ends the test if err is not nil.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// WantError checks an error's kind, and that its text has each of the words. A nil kind accepts any error.
func WantError(tb testing.TB, err, kind error, words ...string) {
	tb.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		tb.Fatalf("got error %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			tb.Errorf("error %q does not say %q", err, word)
		}
	}
}

// WantValue checks the value of one key.
func WantValue(tb testing.TB, e untorn.Reader, key, want []byte) {
	tb.Helper()
	if got, err := e.Get(key); err != nil || !bytes.Equal(got, want) {
		tb.Fatalf("Get(%.40q) = %d bytes %.20q, %v; want %d bytes %.20q", key, len(got), got, err, len(want), want)
	}
}

// List returns the whole of a listing.
func List(tb testing.TB, e untorn.Reader, opts untorn.ListOptions) (entries []untorn.Entry) {
	tb.Helper()
	for entry, err := range e.List(opts) {
		Must(tb, err)
		entries = append(entries, entry)
	}
	return entries
}

// Everything returns every key and value.
func Everything(tb testing.TB, e *untorn.Engine) map[string]string {
	tb.Helper()
	all := map[string]string{}
	for _, entry := range List(tb, e, untorn.ListOptions{}) {
		value, err := e.Get(entry.Key)
		Must(tb, err)
		all[string(entry.Key)] = string(value)
	}
	return all
}

// WantEverything checks that an engine holds these keys and values, and no others.
func WantEverything(tb testing.TB, e *untorn.Engine, want map[string]string) {
	tb.Helper()
	if got := Everything(tb, e); !maps.Equal(got, want) {
		tb.Fatalf("the volume's %d keys and values are not the %d wanted", len(got), len(want))
	}
}

// Eventually waits for what a background goroutine does. Its time limit only keeps a failure from hanging.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// AwaitRest returns once the engine has stopped reading and writing, and fails if it first writes a whole volume's worth.
func AwaitRest(tb testing.TB, e *untorn.Engine) {
	tb.Helper()
	first := e.Stats()
	for quiet, seen := 0, first; quiet < 20; quiet++ {
		time.Sleep(10 * time.Millisecond)
		runtime.Gosched()
		if now := e.Stats(); now.BytesWritten != seen.BytesWritten || now.BytesRead != seen.BytesRead {
			quiet, seen = 0, now
		}
		if written := seen.BytesWritten - first.BytesWritten; written > uint64(first.Space.Total) {
			tb.Fatalf("the engine does not come to rest: it has written %d bytes unasked", written)
		}
	}
}
