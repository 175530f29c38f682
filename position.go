package untorn

import (
	"cmp"
	"context"

	"github.com/untorn-kv/untorn/internal/engine/history"
)

// A Position names one state in the history of one volume. Get one from [Snapshot.Position] or from
// a mark of [Engine.Watch], and use it to ask for the changes since that state. The zero value comes
// before everything that is stored.
//
// A position stays valid across restarts and crashes. Positions can be compared with ==, and stored
// as text or as 16 bytes. A copy of a volume's file shares the positions from before the copy was
// made, and no later ones. A volume that was restored from a backup shares none.
type Position struct{ at history.Position }

// Position returns the position of the volume's latest state, which includes every write that has been
// acknowledged. It does no I/O. The context is there so that an Engine is a [Primary].
func (e *Engine) Position(ctx context.Context) (Position, error) {
	at, err := e.store.Position()
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return Position{}, pathError("position", e.path, err)
	}
	return Position{at}, nil
}

// ParsePosition reads the text that [Position.String] returns. The text has a checksum, so a
// position that was mistyped or cut short is refused.
func ParsePosition(text string) (Position, error) {
	at, err := history.ParsePosition(text)
	return Position{at}, err
}

// String returns the position as one word of ASCII letters, digits and hyphens. The zero value is "start".
func (p Position) String() string { return p.at.String() }

// IsZero reports whether p is the zero value.
func (p Position) IsZero() bool { return p == Position{} }

// Compare returns -1 if p is earlier than other, 0 if it is the same, and +1 if it is later. The
// result means something only for two positions that one volume has given out.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.at.Version, other.at.Version), cmp.Compare(p.at.Branch, other.at.Branch))
}

// MarshalText implements [encoding.TextMarshaler], with the text of [Position.String].
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. It leaves p unchanged if it fails.
func (p *Position) UnmarshalText(text []byte) error {
	return p.set(history.ParsePosition(string(text)))
}

// MarshalBinary implements [encoding.BinaryMarshaler]. The result has 16 bytes, and no checksum.
func (p Position) MarshalBinary() ([]byte, error) { return p.at.Append(nil), nil }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. It leaves p unchanged if it fails.
func (p *Position) UnmarshalBinary(data []byte) error { return p.set(history.DecodePosition(data)) }

func (p *Position) set(at history.Position, err error) error {
	if err == nil {
		p.at = at
	}
	return err
}
