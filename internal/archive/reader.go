package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/history"
)

// A Reader reads a backup, and returns no record that has not passed its check. Only the end
// shows that the records were all there and in their order.
type Reader struct {
	Header

	// in is not buffered until Each, so that the headers of a long chain take little memory.
	in               io.Reader
	maxKey, maxValue uint32
	checks           checker
	// part is the one that is being read, and offset is where it starts.
	part   bytes.Buffer
	offset int64
}

// NewReader reads the header, and no further. It will refuse keys and values past these lengths.
func NewReader(r io.Reader, maxKey, maxValue uint32) (*Reader, error) {
	a := &Reader{in: r, maxKey: maxKey, maxValue: maxValue}
	if err := a.readHeader(); err != nil {
		return nil, err
	}
	if a.Format == Format1 {
		return a, nil
	}
	if err := a.readSpan(); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Reader) readHeader() error {
	err := a.read(int64(headerBytes + checkBytes))
	switch head := a.part.Bytes(); {
	case err != nil && !errors.Is(err, fault.ErrCorrupt):
		return err
	case len(head) == 0:
		return fault.Corrupt("the backup is empty")
	case bytes.HasPrefix(head, []byte(superblock.Label)):
		return fault.Corrupt("this is a volume, not a backup: make one with `untorn backup`")
	case !bytes.HasPrefix([]byte(magic), head[:min(len(head), len(magic))]):
		return fault.Corrupt("this is not an untorn backup: if it is compressed or encoded, undo that first")
	case err != nil:
		return err
	}
	h := wire.NewReader(a.part.Bytes()[len(magic):])
	a.Format = int(h.Uint32())
	a.Totals = superblock.Totals{Keys: int64(h.Uint64()), KeyBytes: int64(h.Uint64()), ValueBytes: int64(h.Uint64())}
	a.checks.format = a.Format
	if _, err := a.checked(false); err != nil {
		return err
	}
	if a.Format != Format1 && a.Format != Format2 {
		return fmt.Errorf("%w: the backup has format %d, and this release reads formats 1 and 2: upgrade untorn", fault.ErrVersion, a.Format)
	}
	return nil
}

func (a *Reader) readSpan() error {
	if _, err := a.begin(spanBytes + checkBytes); err != nil {
		return err
	}
	span, err := a.checked(false)
	if err != nil {
		return err
	}
	span = span[copy(a.VolumeID[:], span):]
	for i, p := range []*history.Position{&a.Since, &a.Position} {
		if *p, err = history.DecodePosition(span[i*history.PositionBytes:][:history.PositionBytes]); err != nil {
			return fault.Corrupt("the backup's header: %v", err)
		}
	}
	return nil
}

// Each calls visit with every record, which is valid only during that call. It returns
// nil if the backup is whole, and otherwise its own error or that of visit.
func (a *Reader) Each(visit func(Record) error) error {
	a.in = bufio.NewReaderSize(a.in, bufferBytes)
	defer func() { a.in, a.part = nil, bytes.Buffer{} }()
	for {
		lengths, err := a.begin(lengthsBytes)
		if err != nil {
			return err
		}
		if le.Uint64(lengths) == 0 {
			return a.readEnd()
		}
		r, err := a.readRecord(uint32(le.Uint16(lengths)), Kind(le.Uint16(lengths[2:])), le.Uint32(lengths[4:]))
		if err != nil {
			return err
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

// readRecord reads what follows a record's lengths.
func (a *Reader) readRecord(keyLen uint32, kind Kind, valueLen uint32) (r Record, err error) {
	if !a.possible(keyLen, kind, valueLen) {
		return r, fault.Corrupt("the backup's record at byte %d has an impossible kind or length", a.offset)
	}
	rest := int64(keyLen) + int64(valueLen) + checkBytes
	if kind == putUntil {
		rest += expiryBytes
	}
	if err := a.read(rest); err != nil {
		return r, err
	}
	body, err := a.checked(false)
	if err != nil {
		return r, err
	}
	r.Kind, body = kind, body[lengthsBytes:]
	if kind == putUntil {
		r.Kind, r.Expires, body = Put, int64(le.Uint64(body)), body[expiryBytes:]
		if r.Expires == 0 {
			return r, fault.Corrupt("the backup's record at byte %d has an impossible expiry", a.offset)
		}
	}
	r.Key, r.Value = body[:keyLen], body[keyLen:]
	return r, nil
}

// possible says whether a backup with this header can have such a record.
func (a *Reader) possible(keyLen uint32, kind Kind, valueLen uint32) bool {
	isKey, incremental := keyLen > 0 && keyLen <= a.maxKey, a.Incremental()
	switch kind {
	case Put:
		return isKey && valueLen <= a.maxValue
	case putUntil:
		return isKey && valueLen <= a.maxValue && a.Format != Format1
	case Delete:
		return isKey && valueLen == 0 && incremental
	case DeleteRange:
		return max(keyLen, valueLen) <= a.maxKey && incremental
	}
	return false
}

// readEnd reads on past the end, which also lets a decompressor check its own trailer.
func (a *Reader) readEnd() error {
	if err := a.read(checkBytes); err != nil {
		return err
	}
	if _, err := a.checked(true); err != nil {
		return fault.Corrupt("the backup's end, at byte %d, does not match its records: one is missing, repeated or out of place", a.offset)
	}
	switch extra, err := io.CopyN(io.Discard, a.in, 1); {
	case extra > 0:
		return fault.Corrupt("other data follows the backup's end, at byte %d", a.offset+int64(a.part.Len()))
	case err != io.EOF: //nolint:errorlint // only io.EOF itself is a stream's proper end
		return fmt.Errorf("read the backup: %w", err)
	}
	return nil
}

// begin returns the first n bytes of the next part.
func (a *Reader) begin(n int64) ([]byte, error) {
	a.offset += int64(a.part.Len())
	a.part.Reset()
	err := a.read(n)
	return a.part.Bytes(), err
}

// read adds n bytes to the part. Its memory grows only as they really arrive.
func (a *Reader) read(n int64) error {
	got, err := a.part.ReadFrom(io.LimitReader(a.in, n))
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("read the backup: %w", err)
	}
	if got < n {
		return fault.Corrupt("the backup is cut short at byte %d: copy it again", a.offset+int64(a.part.Len()))
	}
	return nil
}

// checked returns the part without its check. last says that the part is the end.
func (a *Reader) checked(last bool) ([]byte, error) {
	part := a.part.Bytes()
	body := part[:len(part)-checkBytes]
	if a.checks.next(body, last) != le.Uint64(part[len(body):]) {
		return nil, fault.Corrupt("the backup fails its check in the %d bytes from byte %d", len(part), a.offset)
	}
	return body, nil
}
