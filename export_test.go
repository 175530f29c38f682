package untorn

import (
	"testing"
	"time"
)

// RecheckOften makes the engines that a test opens ask about their device every millisecond.
func RecheckOften(tb testing.TB) {
	usual := recheckInterval
	recheckInterval = time.Millisecond
	tb.Cleanup(func() { recheckInterval = usual })
}

// Checkpoint makes one now.
func (e *Engine) Checkpoint() error { return e.checkpointNow() }

// HoldCheckpoints keeps any from starting until release is called.
func (e *Engine) HoldCheckpoints() (release func()) {
	e.checkpoints.mu.Lock()
	return e.checkpoints.mu.Unlock
}
