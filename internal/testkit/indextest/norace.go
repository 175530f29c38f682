//go:build !race

package indextest

// Shrink divides the length of the tests that use one goroutine. It is larger under the race detector.
const Shrink = 1
