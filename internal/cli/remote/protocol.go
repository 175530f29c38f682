package remote

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/untorn-kv/untorn"
)

// A connection carries one request:
//
//	service  a line: "untorn admin", and each version that it speaks, after a space
//	service  a reply with the volume's path, or with an error if it is busy
//	client   a part with the request, in JSON, which names one of those versions
//	client   for a put or a delete, a part for each key, and after a put's key one for its value
//	service  replies, the last of them with End set
//
// A part is a length of 4 bytes, little-endian, and that many bytes. Replies are a gob
// stream, which carries any bytes as they are. Gob is not made for hostile input, so the
// service never reads it. The service speaks first, so that a command which was given some
// other program's socket sends it nothing. A client cancels by closing the connection.
//
// An old service and a new command will meet, and the other way round. The first line
// keeps its form for ever. Within a version, a client ignores the fields of a reply that it
// does not know, and a service refuses an operation or a field that it does not know. So
// both may be added, if a new field is left out while it is not used. Any other change
// takes a new version.
const (
	greeting = "untorn admin"
	version  = 1
)

// The limits, which docs/cli.md and package admin state for users.
const (
	maxClients      = 16
	maxRequestBytes = 1 << 20
	// maxWrites is for one put or delete, and maxEntries for one list. A client that has
	// more makes several requests.
	maxWrites  = 8192
	maxEntries = 4096
	maxSlices  = 4096
)

// Only tests change these.
var (
	// requestPatience is how long each part of a request may take to arrive, and how long
	// a client tries to be let in.
	requestPatience = 10 * time.Second
	// replyPatience is how long a client may leave its replies unread.
	replyPatience = time.Minute
)

// A request has the fields of every operation.
type request struct {
	Version int    `json:"version"`
	Op      string `json:"op"`
	// Count is that of the writes that follow, or the most entries, or the slices for info.
	Count     int    `json:"count,omitempty"`
	Key       []byte `json:"key,omitempty"`
	Prefix    []byte `json:"prefix,omitempty"`
	After     []byte `json:"after,omitempty"`
	Delimiter []byte `json:"delimiter,omitempty"`
	Reverse   bool   `json:"reverse,omitempty"`
	Depth     int    `json:"depth,omitempty"`
	Size      int64  `json:"size,omitempty"`
	// Expires is that of all the puts that follow.
	Expires time.Time `json:"expires,omitzero"`
	// Since and Format are a backup's options.
	Since  untorn.Position `json:"since,omitzero"`
	Format int             `json:"format,omitempty"`
}

// A reply has the fields of every operation. Gob sends only those that are set.
type reply struct {
	End bool
	// Err belongs to this one entry, item or put, or with End to the whole request.
	Err *failure

	Path  string
	Entry untorn.Entry
	// Value is Entry's, or that of a get, or a piece of a backup.
	Value       []byte
	Usage       Usage
	Done, Total int64
	Info        *Info
	Report      *untorn.Report
	BackedUp    *untorn.BackupResult
}

// A failure is an error on its way to the client, where it matches the same sentinels.
type failure struct {
	Text  string
	Kinds []string
}

var (
	errBusy = fmt.Errorf("the service is busy with %d other commands: try again", maxClients)
	// errUnknown is how a service refuses what a later command may ask.
	errUnknown = errors.New("the service does not understand the request")
)

// kinds names the errors that a command may tell apart. The names never change.
var kinds = map[string]error{
	"not-found": untorn.ErrNotFound, "full": untorn.ErrFull, "corrupt": untorn.ErrCorrupt,
	"closed": untorn.ErrClosed, "read-only": untorn.ErrReadOnly, "too-large": untorn.ErrTooLarge,
	"empty-key": untorn.ErrEmptyKey, "expired": untorn.ErrExpired, "failed": untorn.ErrFailed,
	"contract-not-met": untorn.ErrContractNotMet, "diverged": untorn.ErrDiverged, "busy": errBusy, "unknown": errUnknown,
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kinds = append(f.Kinds, name)
		}
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	for _, name := range f.Kinds {
		if kinds[name] == target { //nolint:errorlint // errors.Is does the unwrapping
			return true
		}
	}
	return false
}

// err keeps a nil pointer from becoming an error that is not nil.
func (r *reply) err() error {
	if r.Err == nil {
		return nil
	}
	return r.Err
}

func appendPart(to, part []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(to, uint32(len(part))), part...)
}

// readPart returns bytes of buf, which grows only as they really arrive.
func readPart(r io.Reader, buf *bytes.Buffer, what string, limit uint32) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return nil, fmt.Errorf("read the %s: %w", what, err)
	}
	if length > limit {
		return nil, fmt.Errorf("%s is %w: it has %d bytes, and the limit is %d", what, untorn.ErrTooLarge, length, limit)
	}
	buf.Reset()
	if _, err := io.CopyN(buf, r, int64(length)); err != nil {
		return nil, fmt.Errorf("read the %s: %w", what, err)
	}
	return buf.Bytes(), nil
}
