package untorn

import (
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/txn"
)

// RecheckOften makes the engines that a test opens ask about their device every millisecond.
func RecheckOften(tb testing.TB) {
	usual := volume.RecheckInterval
	volume.RecheckInterval = time.Millisecond
	tb.Cleanup(func() { volume.RecheckInterval = usual })
}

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

// ShortenLease makes an idle transaction lose its turn this soon, for the length of a test.
func ShortenLease(tb testing.TB, lease time.Duration) {
	usual := txn.Lease
	txn.Lease = lease
	tb.Cleanup(func() { txn.Lease = usual })
}

// Checkpoint makes one now.
func (e *Engine) Checkpoint() error { return e.checkpoints.Save(nil) }

// NearlyBlocked says that a few more commits would have to wait for a checkpoint.
func (e *Engine) NearlyBlocked() bool {
	b := e.intake.Backlog()
	return b.Ring-b.Used < 128 || b.Dirty > 95
}

// HoldCheckpoints keeps any from starting until release is called.
func (e *Engine) HoldCheckpoints() (release func()) { return e.checkpoints.Pause() }
