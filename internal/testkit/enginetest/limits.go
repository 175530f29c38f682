package enginetest

import (
	"testing"

	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// LosePatience makes a reader count as stalled at once, for the length of a test.
func LosePatience(tb testing.TB) {
	usual := store.Patience
	store.Patience = 0
	tb.Cleanup(func() { store.Patience = usual })
}

// ShortenMoverList lets a sweep of the mover list only this many bytes, for the length of a test.
func ShortenMoverList(tb testing.TB, bytes int64) {
	usual := mover.ListBytes
	mover.ListBytes = bytes
	tb.Cleanup(func() { mover.ListBytes = usual })
}

// FlattenSooner has scans ask for a flat index after a few thousand keys, for the length of a test.
func FlattenSooner(tb testing.TB) {
	usual := store.MinMergedKeys
	store.MinMergedKeys = 4000
	tb.Cleanup(func() { store.MinMergedKeys = usual })
}
