// Package wake has the signal with which one goroutine tells another to look for work. It imports nothing.
package wake

// A Signal receives once it has been raised. Several raises before its listener receives count as one.
type Signal chan struct{}

// New returns a signal that has not been raised.
func New() Signal { return make(Signal, 1) }

// Raise never blocks. It does nothing to a nil signal.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
