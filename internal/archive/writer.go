package archive

import (
	"bufio"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A Writer writes a backup.
type Writer struct {
	out    *bufio.Writer
	checks checker
	part   []byte
}

// NewWriter starts a backup. An error from w shows at a later call.
func NewWriter(w io.Writer, h Header) *Writer {
	a := &Writer{out: bufio.NewWriterSize(w, bufferBytes), checks: checker{format: h.Format}}
	a.part = le.AppendUint32([]byte(magic), uint32(h.Format))
	for _, n := range []int64{h.Totals.Keys, h.Totals.KeyBytes, h.Totals.ValueBytes} {
		a.part = le.AppendUint64(a.part, uint64(n))
	}
	_ = a.seal(false) // It only buffers, and the buffer's errors stick.
	if h.Format != Format1 {
		a.part = h.Position.Append(h.Since.Append(append(a.part[:0], h.VolumeID[:]...)))
		_ = a.seal(false)
	}
	return a
}

// Add writes a record. Only an incremental backup may be given deletes.
func (a *Writer) Add(r Record) error {
	if r.Expires != 0 {
		if a.checks.format == Format1 {
			return fmt.Errorf("key %s has an expiry, which backup format 1 cannot hold: "+
				"put such keys again without one, or delete them, or use the current format", fault.QuoteKey(r.Key))
		}
		r.Kind = putUntil
	}
	a.part = le.AppendUint16(le.AppendUint16(a.part[:0], uint16(len(r.Key))), uint16(r.Kind))
	a.part = le.AppendUint32(a.part, uint32(len(r.Value)))
	if r.Kind == putUntil {
		a.part = le.AppendUint64(a.part, uint64(r.Expires))
	}
	a.part = append(append(a.part, r.Key...), r.Value...)
	return a.seal(false)
}

// Finish writes the end, without which the backup is refused.
func (a *Writer) Finish() error {
	a.part = le.AppendUint64(a.part[:0], 0)
	if err := a.seal(true); err != nil {
		return err
	}
	return a.out.Flush()
}

// seal writes the part and its check.
func (a *Writer) seal(last bool) error {
	a.part = le.AppendUint64(a.part, a.checks.next(a.part, last))
	_, err := a.out.Write(a.part)
	return err
}
