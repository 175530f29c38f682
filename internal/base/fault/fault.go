// Package fault holds the errors that arise in the building blocks and that
// package untorn hands to its users, where they are documented. It imports no
// other package of the module, so that any may import it.
package fault

import (
	"errors"
	"fmt"
)

// The sentinels, which package untorn exports under the same names.
var (
	ErrCorrupt      = errors.New("damaged data")
	ErrLocked       = errors.New("volume is in use")
	ErrNotFormatted = errors.New("not an untorn volume")
	ErrNotBlank     = errors.New("target is not blank")
	ErrVersion      = errors.New("format is newer than this release")
	ErrBrokenChain  = errors.New("the backups do not form a chain")

	ErrNotFound       = errors.New("key not found")
	ErrFull           = errors.New("volume is full")
	ErrClosed         = errors.New("engine is closed")
	ErrReadOnly       = errors.New("engine is read-only")
	ErrTooLarge       = errors.New("too large")
	ErrEmptyKey       = errors.New("key is empty")
	ErrContractNotMet = errors.New("device contract not met")
	ErrEnded          = errors.New("the transaction or snapshot has ended")
	ErrStalled        = errors.New("transaction is stalled")
	ErrConflict       = errors.New("transaction conflict")
	ErrExpired        = errors.New("snapshot has expired")
	ErrDiverged       = errors.New("position is from another history")
	ErrFailed         = errors.New("writing has stopped")
)

// Corrupt wraps [ErrCorrupt] with where and what.
func Corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// QuoteKey makes a key fit for a message. It copies the key, so that a caller's
// slice need not live on the heap for the sake of the error path.
func QuoteKey(key []byte) string {
	const shown = 120
	if len(key) > shown {
		return fmt.Sprintf("%q... (%d bytes)", string(key[:shown]), len(key))
	}
	return fmt.Sprintf("%q", string(key))
}
