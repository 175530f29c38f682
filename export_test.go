package untorn

import (
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/txn"
)

// RecheckOften makes the engines that a test opens ask about their device every millisecond.
func RecheckOften(tb testing.TB) {
	usual := volume.RecheckInterval
	volume.RecheckInterval = time.Millisecond
	tb.Cleanup(func() { volume.RecheckInterval = usual })
}

// ShortenLease makes an idle transaction lose its claim this soon, for the length of a test.
func ShortenLease(tb testing.TB, lease time.Duration) {
	usual := txn.Lease
	txn.Lease = lease
	tb.Cleanup(func() { txn.Lease = usual })
}

// Checkpoint makes one now.
func (e *Engine) Checkpoint() error { return e.checkpoints.Save(nil) }
