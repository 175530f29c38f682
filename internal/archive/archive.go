// Package archive owns the format of a backup: a stream that is written and read
// once, from start to end, and in which any change or cut shows.
//
//	header   16  "untorn backup\n", then two zeros
//	          4  format version
//	         24  keys, their bytes, their values' bytes: for sizing a volume
//	          8  check
//	record    4  key length, at least 1
//	          4  value length
//	          …  key, value
//	          8  check
//	end       8  zero
//	          8  check
//
// A check is the XXH3-64 of its part's other bytes, seeded with the check before
// it, or 0 for the header. So a record that is missing, repeated or out of place
// fails too. The header keeps its layout in every version. Nothing follows the end.
package archive

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/wire"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

const (
	magic       = "untorn backup\n\x00\x00"
	version     = 1
	headerBytes = len(magic) + 4 + 24
	checkBytes  = 8
	bufferBytes = 256 << 10
)

var le = binary.LittleEndian

// A Writer writes a backup.
type Writer struct {
	out   *bufio.Writer
	check uint64
	part  []byte
}

// NewWriter starts a backup. An error from w shows at a later call.
func NewWriter(w io.Writer, t superblock.Totals) *Writer {
	a := &Writer{out: bufio.NewWriterSize(w, bufferBytes), part: le.AppendUint32([]byte(magic), version)}
	for _, n := range []int64{t.Keys, t.KeyBytes, t.ValueBytes} {
		a.part = le.AppendUint64(a.part, uint64(n))
	}
	_ = a.seal() // It only buffers, and the buffer's errors stick.
	return a
}

// Add writes a record.
func (a *Writer) Add(key, value []byte) error {
	a.part = le.AppendUint32(le.AppendUint32(a.part[:0], uint32(len(key))), uint32(len(value)))
	a.part = append(append(a.part, key...), value...)
	return a.seal()
}

// Finish writes the end, without which the backup is refused.
func (a *Writer) Finish() error {
	if err := a.Add(nil, nil); err != nil {
		return err
	}
	return a.out.Flush()
}

func (a *Writer) seal() error {
	a.check = xxh3.HashSeed(a.part, a.check)
	a.part = le.AppendUint64(a.part, a.check)
	_, err := a.out.Write(a.part)
	return err
}

// A Reader reads a backup, and returns nothing that has not passed its check.
type Reader struct {
	// Totals is no less than what the backup holds.
	Totals superblock.Totals

	in               *bufio.Reader
	maxKey, maxValue uint32
	check            uint64
	offset           int64
	part             bytes.Buffer
}

// NewReader reads the header. It will refuse keys and values past these lengths.
func NewReader(r io.Reader, maxKey, maxValue uint32) (*Reader, error) {
	a := &Reader{in: bufio.NewReaderSize(r, bufferBytes), maxKey: maxKey, maxValue: maxValue}
	err := a.read(int64(headerBytes + checkBytes))
	switch head := a.part.Bytes(); {
	case err != nil && !errors.Is(err, fault.ErrCorrupt):
		return nil, err
	case len(head) == 0:
		return nil, fault.Corrupt("the backup is empty")
	case bytes.HasPrefix(head, []byte(superblock.Label)):
		return nil, fault.Corrupt("this is a volume, not a backup: make one with `untorn backup`")
	case !bytes.HasPrefix([]byte(magic), head[:min(len(head), len(magic))]):
		return nil, fault.Corrupt("this is not an untorn backup: if it is compressed or encoded, undo that first")
	case err != nil:
		return nil, err
	}
	head, err := a.checked()
	if err != nil {
		return nil, err
	}
	h := wire.NewReader(head[len(magic):])
	if v := h.Uint32(); v != version {
		return nil, fmt.Errorf("%w: the backup has format %d, and this release reads format %d: upgrade untorn",
			fault.ErrVersion, v, version)
	}
	a.Totals = superblock.Totals{Keys: int64(h.Uint64()), KeyBytes: int64(h.Uint64()), ValueBytes: int64(h.Uint64())}
	return a, nil
}

// Next returns a record, valid until the next call, or a nil key at the end of a
// whole backup. The end is no io.EOF, since a broken connection's error may wrap that.
func (a *Reader) Next() (key, value []byte, err error) {
	a.offset += int64(a.part.Len())
	a.part.Reset()
	if err := a.read(8); err != nil {
		return nil, nil, err
	}
	keyLen, valueLen := le.Uint32(a.part.Bytes()), le.Uint32(a.part.Bytes()[4:])
	if keyLen > a.maxKey || valueLen > a.maxValue || keyLen == 0 && valueLen > 0 {
		return nil, nil, fault.Corrupt("the backup's record at byte %d has impossible lengths", a.offset)
	}
	if err := a.read(int64(keyLen) + int64(valueLen) + checkBytes); err != nil {
		return nil, nil, err
	}
	record, err := a.checked()
	if err != nil {
		return nil, nil, err
	}
	if keyLen > 0 {
		return record[8:][:keyLen], record[8+keyLen:], nil
	}
	return nil, nil, a.checkEnd()
}

// checkEnd reads on, which also lets a decompressor check its own trailer.
func (a *Reader) checkEnd() error {
	switch extra, err := io.CopyN(io.Discard, a.in, 1); {
	case extra > 0:
		return fault.Corrupt("other data follows the backup's end, at byte %d", a.offset+int64(a.part.Len()))
	case err != io.EOF: //nolint:errorlint // only io.EOF itself is a stream's proper end
		return fmt.Errorf("read the backup: %w", err)
	}
	return nil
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

// checked returns the part without its check.
func (a *Reader) checked() ([]byte, error) {
	part := a.part.Bytes()
	body := part[:len(part)-checkBytes]
	a.check = xxh3.HashSeed(body, a.check)
	if a.check != le.Uint64(part[len(body):]) {
		return nil, fault.Corrupt("the backup fails its check in the %d bytes from byte %d", len(part), a.offset)
	}
	return body, nil
}
