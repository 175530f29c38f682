//go:build race

package indextest

// Shrink cuts the tests that use one goroutine, where the detector only costs time.
const Shrink = 5
