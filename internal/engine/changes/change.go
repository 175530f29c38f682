package changes

import "github.com/untorn-kv/untorn/internal/engine/history"

// A Kind says what a [Change] does. Package untorn exports the same numbers.
type Kind uint8

// The kinds of change.
const (
	Put Kind = 1 + iota
	Delete
	DeleteRange
	Mark
)

// A Change is one step toward a later state.
type Change struct {
	Kind Kind
	// End is for a DeleteRange, where a nil Key or End is no bound.
	Key, End, Value []byte
	// Expires is a put's expiry in nanoseconds since 1970, or zero.
	Expires int64
	// Position is a mark's.
	Position history.Position
}
