// Package stripe spreads what many goroutines count over several cache lines, so that
// readers on different processors do not wait for each other. It imports only the standard
// library, and has no lock.
package stripe

import (
	"iter"
	"unsafe"
)

const (
	indexBits = 6
	// Count is the number of stripes.
	Count = 1 << indexBits
)

// An Index names a stripe.
type Index uint8

// Mine returns a stripe for the calling goroutine. Go does not say which processor a goroutine
// runs on, so the choice goes by the address of its stack. The result can change between
// calls, and a caller that must return to a stripe keeps the Index.
func Mine() Index {
	var onStack byte
	const smallestStackBits, golden = 11, 0x9E3779B97F4A7C15
	return Index(uint64(uintptr(unsafe.Pointer(&onStack))>>smallestStackBits) * golden >> (64 - indexBits))
}

// An Array has one T for each stripe, and no two of them share a cache line.
type Array[T any] [Count]struct {
	value T
	_     [64]byte
}

// At returns one stripe's value.
func (a *Array[T]) At(i Index) *T { return &a[i%Count].value }

// Mine returns the value of the calling goroutine's stripe.
func (a *Array[T]) Mine() *T { return a.At(Mine()) }

// All yields every stripe's value.
func (a *Array[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range a {
			if !yield(&a[i].value) {
				return
			}
		}
	}
}
