package s3

import (
	"io"
	"sync"

	"github.com/untorn-kv/untorn/objects"
)

// A download is sent in pieces, and one piece is all the memory that it keeps while its client is not reading.
// Large pieces take less of the processor, so a few long downloads at a time get them.
const (
	smallPiece     = 64 << 10
	largePiece     = 256 << 10
	maxLargePieces = 32
)

var (
	smallPieces = sync.Pool{New: func() any { return new([smallPiece]byte) }}
	largePieces = sync.Pool{New: func() any { return new([largePiece]byte) }}
	// largeInUse has an element for each large piece that is in use.
	largeInUse = make(chan struct{}, maxLargePieces)
)

func takeBuffer(length int64) []byte {
	if length > largePiece {
		select {
		case largeInUse <- struct{}{}:
			return largePieces.Get().(*[largePiece]byte)[:]
		default:
		}
	}
	return smallPieces.Get().(*[smallPiece]byte)[:]
}

func returnBuffer(buffer []byte) {
	switch len(buffer) {
	case largePiece:
		largePieces.Put((*[largePiece]byte)(buffer))
		<-largeInUse
	case smallPiece:
		smallPieces.Put((*[smallPiece]byte)(buffer))
	}
}

// A download is an object's bytes on their way to the client.
type download struct {
	object *objects.Object
	buffer []byte
	// piece has been read and not sent. The bytes from next to end have not been read.
	piece     []byte
	next, end int64
}

// begin reads the first piece while an error can still be sent as one.
func (d *download) begin(s selection) error {
	d.buffer, d.next, d.end = takeBuffer(s.length), s.start, s.start+s.length
	return d.readPiece()
}

func (d *download) readPiece() error {
	d.piece = d.buffer[:min(int64(len(d.buffer)), d.end-d.next)]
	_, err := d.object.ReadAt(d.piece, d.next)
	d.next += int64(len(d.piece))
	return err
}

// writeTo adds the bytes that it sends to sent. It returns only the errors of the object, and not the client's.
func (d *download) writeTo(w io.Writer, sent *int64) error {
	for len(d.piece) > 0 {
		n, err := w.Write(d.piece)
		*sent += int64(n)
		if err != nil {
			return nil // The client has gone.
		}
		if err := d.readPiece(); err != nil {
			return err
		}
	}
	return nil
}

func (d *download) close() {
	_ = d.object.Close() // Only a second Close fails.
	returnBuffer(d.buffer)
}
