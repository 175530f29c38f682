//go:build !linux

package cache

// On these systems the cache lies in Go's heap, and keeps what it has taken until it is closed.

func mapPages(bytes int64, _ bool) (mem []byte, unmap func()) { return make([]byte, bytes), func() {} }

func offerPages([]byte) bool { return false }

func dropPages([]byte) {}

// Reclaimable says whether the kernel can take the cache's memory back.
func Reclaimable() bool { return false }
