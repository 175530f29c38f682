package enginetest

import (
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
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

// SettleSooner has all engines write blind without waiting for a burst, and settle after a pause of 40 ms. It is for an init function.
func SettleSooner() { state.BlindAfterWrites, checkpoint.SettleAfter = 0, 40*time.Millisecond }

// SettledStats returns an engine's statistics once it has settled its writes by itself, or has failed to for a minute.
func SettledStats(e *untorn.Engine) untorn.Stats {
	s := e.Stats()
	for tries := 0; s.Unsettled > 0 && tries < 6000; tries++ {
		time.Sleep(10 * time.Millisecond)
		s = e.Stats()
	}
	return s
}
