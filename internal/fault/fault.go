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
)

// Corrupt wraps [ErrCorrupt] with where and what.
func Corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}
