package enginetest

import (
	"testing"

	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// LosePatience makes a reader count as stalled at once, for the length of a test.
func LosePatience(tb testing.TB) {
	usual := view.Patience
	view.Patience = 0
	tb.Cleanup(func() { view.Patience = usual })
}

// ShortenMoverList lets a sweep of the mover list only this many bytes, for the length of a test.
func ShortenMoverList(tb testing.TB, bytes int64) {
	usual := mover.ListBytes
	mover.ListBytes = bytes
	tb.Cleanup(func() { mover.ListBytes = usual })
}

// FlattenSooner has scans ask for a flat index after a few thousand keys, for the length of a test.
func FlattenSooner(tb testing.TB) {
	usual := state.MinMergedKeys
	state.MinMergedKeys = 4000
	tb.Cleanup(func() { state.MinMergedKeys = usual })
}
