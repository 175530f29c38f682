package untorn_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// wantError checks an error's kind, and that its text has each of the words.
func wantError(tb testing.TB, err, kind error, words ...string) {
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

func wantValue(tb testing.TB, e untorn.Reader, key, want []byte) {
	tb.Helper()
	if got, err := e.Get(key); err != nil || !bytes.Equal(got, want) {
		tb.Fatalf("Get(%.40q) = %d bytes %.20q, %v; want %d bytes %.20q", key, len(got), got, err, len(want), want)
	}
}

func list(tb testing.TB, e untorn.Reader, opts untorn.ListOptions) (entries []untorn.Entry) {
	tb.Helper()
	for entry, err := range e.List(opts) {
		must(tb, err)
		entries = append(entries, entry)
	}
	return entries
}

func numbered(n int) []byte { return fmt.Appendf(nil, "key/%08d", n) }
