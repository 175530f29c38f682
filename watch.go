package untorn

import (
	"fmt"
	"time"
)

// WatchOptions selects the changes for [Engine.Watch].
type WatchOptions struct {
	// Prefix selects the keys that start with it. An empty prefix selects every key.
	Prefix []byte
	// After is the state that the caller already has. With the zero value, the watch starts with a
	// put for each key that is stored.
	After Position
}

// A ChangeKind says what a [Change] does.
type ChangeKind uint8

// The kinds of change.
const (
	// ChangePut stores Value under Key, until Expires if that is set.
	ChangePut ChangeKind = 1 + iota
	// ChangeDelete removes Key, which need not exist.
	ChangeDelete
	// ChangeDeleteRange removes the keys from Key up to, but not including, End. A nil Key or End
	// means no bound on that side.
	ChangeDeleteRange
	// ChangeMark says that the changes so far add up to the volume's state at Position.
	ChangeMark
)

// String returns "put", "delete", "delete-range" or "mark".
func (k ChangeKind) String() string {
	if k < ChangePut || k > ChangeMark {
		return fmt.Sprintf("ChangeKind(%d)", uint8(k))
	}
	return [...]string{ChangePut: "put", ChangeDelete: "delete", ChangeDeleteRange: "delete-range", ChangeMark: "mark"}[k]
}

// A Change is one step of [Engine.Watch]. The caller owns its slices and may keep them. As with an
// [Item], small ones share an allocation.
type Change struct {
	Kind ChangeKind
	// Key is set for every kind but a mark, End for a range delete, and Value for a put.
	Key, End, Value []byte
	// Expires is when the value of a put expires, or the zero time if it never does.
	Expires time.Time
	// Position is set for a mark.
	Position Position
}
