//go:build !linux

package frombolt

// Other systems are left to manage the mapping's pages by themselves.

func readAhead([]byte) {}

func unmapPages([]byte) {}
