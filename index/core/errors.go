package core

import (
	"errors"
	"fmt"
)

// ErrDamaged means that a blob's bytes are bad. A Loader wraps it to say so.
// Any other error from a Loader is taken to be transient.
var ErrDamaged = errors.New("index blob is damaged")

// DamageError says that keys in [Start, End) may be lost. It matches
// ErrDamaged.
type DamageError struct {
	Start []byte // never nil
	End   []byte // nil means no bound
	Err   error

	// Recorded is set if the range was lost earlier and the tree remembers it,
	// and clear if a blob cannot be read now.
	Recorded bool
}

func (e *DamageError) Error() string {
	if e.End == nil {
		return fmt.Sprintf("keys from %.64q on may be lost: %v", e.Start, e.Err)
	}
	return fmt.Sprintf("keys from %.64q up to %.64q may be lost: %v", e.Start, e.End, e.Err)
}

// Unwrap returns the cause.
func (e *DamageError) Unwrap() error { return e.Err }

// Is reports whether target is ErrDamaged.
func (e *DamageError) Is(target error) bool { return target == ErrDamaged }

var errLostEarlier = fmt.Errorf("%w and was replaced; delete the whole range to accept the loss", ErrDamaged)

// Malformed returns the damage error for a blob whose bytes make no sense.
func Malformed(what string) error { return fmt.Errorf("%w: %s", ErrDamaged, what) }

// Blame names the keys that err costs, if it is damage.
func (r Span) Blame(err error) error {
	if !errors.Is(err, ErrDamaged) {
		return err
	}
	return r.Damage(err)
}

// Damage returns the error which says that err may have cost the keys of r.
func (r Span) Damage(err error) *DamageError {
	e := &DamageError{Start: append([]byte{}, r.Lo...), Err: err}
	if r.Hi != Beyond {
		e.End = []byte(r.Hi)
	}
	return e
}

// RecordedLoss returns the damage of a span that was lost earlier.
func (r Span) RecordedLoss() *DamageError {
	e := r.Damage(errLostEarlier)
	e.Recorded = true
	return e
}

// Span returns the keys that may be lost.
func (e *DamageError) Span() Span {
	if e.End == nil {
		return Span{string(e.Start), Beyond}
	}
	return Span{string(e.Start), string(e.End)}
}

// Join returns the damage that covers both e, which may be nil, and an overlapping one.
func (e *DamageError) Join(other *DamageError) *DamageError {
	if e == nil {
		return other
	}
	a, b := e.Span(), other.Span()
	if e.Recorded {
		e = other
	}
	return e.Over(Span{min(a.Lo, b.Lo), max(a.Hi, b.Hi)})
}

// Over returns the same damage for another span.
func (e *DamageError) Over(r Span) *DamageError {
	moved := r.Damage(e.Err)
	moved.Recorded = e.Recorded
	return moved
}
