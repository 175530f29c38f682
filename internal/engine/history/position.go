package history

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Position names one state of one volume. The zero value comes before every state.
type Position struct {
	// Branch is the id of the writable Open that wrote journal block Version. It is never zero.
	Branch uint64
	// Version is the last journal block that the state includes.
	Version uint64
}

// PositionBytes is the length of a position's binary form, which is Branch and then Version.
const PositionBytes = 16

// startText is the text form of the zero position.
const startText = "start"

// Append encodes p in its binary form.
func (p Position) Append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, p.Branch), p.Version)
}

// DecodePosition reads what [Position.Append] wrote.
func DecodePosition(b []byte) (Position, error) {
	if len(b) != PositionBytes {
		return Position{}, fmt.Errorf("a position has %d bytes, not %d", PositionBytes, len(b))
	}
	p := Position{Branch: binary.LittleEndian.Uint64(b), Version: binary.LittleEndian.Uint64(b[8:])}
	if p.Branch == 0 && p.Version != 0 {
		return Position{}, errors.New("the position names no history")
	}
	return p, nil
}

// String returns the text form: the branch in hexadecimal, the version in decimal, and a checksum
// of both, joined by hyphens. Without the checksum, a mistyped version would skip changes.
func (p Position) String() string {
	if p == (Position{}) {
		return startText
	}
	return fmt.Sprintf("%016x-%d-%08x", p.Branch, p.Version, uint32(xxh3.Hash(p.Append(nil))))
}

// ParsePosition reads the text form. It ignores case, a byte order mark, and the white space and
// quotes around the text, such as those of a position that was taken from JSON.
func ParsePosition(text string) (Position, error) {
	text = strings.Trim(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), `"'`)
	if text == "" {
		return Position{}, fmt.Errorf("the position is empty: use %q to begin with all that is stored", startText)
	}
	if strings.EqualFold(text, startText) {
		return Position{}, nil
	}
	branchText, rest, _ := strings.Cut(text, "-")
	versionText, _, _ := strings.Cut(rest, "-")
	branch, branchErr := strconv.ParseUint(branchText, 16, 64)
	version, versionErr := strconv.ParseUint(versionText, 10, 64)
	if branchErr != nil || versionErr != nil || branch == 0 {
		example := Position{Branch: 0x5f0c2a9e41d7b386, Version: 1042}
		return Position{}, fmt.Errorf("%s is not a position: one looks like %v, or is %q", fault.QuoteKey([]byte(text)), example, startText)
	}
	p := Position{Branch: branch, Version: version}
	if !strings.EqualFold(text, p.String()) {
		return Position{}, fmt.Errorf("the position %s fails its checksum: it was cut short, changed or joined to other text", fault.QuoteKey([]byte(text)))
	}
	return p, nil
}

// A positionError says why the changes since a position cannot be given. It matches
// [fault.ErrExpired], but leaves out that error's text, which is about snapshots.
type positionError struct {
	why      string
	diverged bool
}

func (e *positionError) Error() string {
	return fmt.Sprintf("%s; start again with a full copy", e.why)
}

func (e *positionError) Unwrap() []error {
	if e.diverged {
		return []error{fault.ErrExpired, fault.ErrDiverged}
	}
	return []error{fault.ErrExpired}
}

// Refused says that err is about a position, and not about a view that has expired.
func Refused(err error) bool {
	_, refused := errors.AsType[*positionError](err)
	return refused
}
