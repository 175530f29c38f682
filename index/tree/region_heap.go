//go:build !(linux || darwin) || race

package tree

// mapRegion leaves regions to the Go heap, the only memory that the race
// detector watches.
func mapRegion(bool) []byte { return nil }

func unmapRegion([]byte) {}
