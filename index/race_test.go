//go:build race

package index

// shrink cuts the tests that use one goroutine, where the detector only costs time.
const shrink = 5
