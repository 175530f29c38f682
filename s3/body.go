package s3

import (
	"crypto/sha256"
	"errors"
	"io"
	"runtime"

	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

var errCutShort = s3err.GetAPIError(s3err.ErrIncompleteBody)

// A wireBody is a request's body as it arrives, below the library's readers. Those readers take
// a broken connection for the end of the body, and hold a line of any length in memory.
type wireBody struct {
	source   io.Reader
	received int64
	// allowed is how many more bytes may be read, until the next call of allow.
	allowed int
	// chunked says that the body has its own mark for its end, so the library must not meet io.EOF.
	chunked bool
}

// maxFraming is the most bytes that the library may read between two bytes of an object, or before the first.
const maxFraming = 256 << 10

func (b *wireBody) allow(n int) { b.allowed = n }

func (b *wireBody) Read(p []byte) (int, error) {
	if b.allowed <= 0 {
		return 0, s3err.GetAPIError(s3err.ErrMaxMessageLengthExceeded)
	}
	n, err := b.source.Read(p[:min(len(p), b.allowed)])
	b.allowed -= n
	b.received += int64(n)
	switch {
	case n > 0 || err == nil:
		return n, nil // Any error comes again from the next read.
	case err == io.EOF && !b.chunked:
		return 0, io.EOF
	}
	return 0, errCutShort
}

// A decodedBody is an object's bytes as they leave the library's readers. It ends in an error unless it has the promised size.
type decodedBody struct {
	source io.Reader
	wire   *wireBody
	// size is the promised size, or negative if there is none.
	size, read int64
}

func (c *call) decoded(source io.Reader, size int64) io.Reader {
	// The signature of a chunk is verified when the next chunk begins, so the last, empty chunk must arrive.
	payload := c.header.Get(contentSHA256)
	c.body.chunked = utils.IsStreamingPayload(payload) && !utils.IsUnsignedStreamingPayload(payload)
	if payload == "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER" && c.request.ContentLength > signedTrailerEnd {
		c.body.source = io.MultiReader(io.LimitReader(c.body.source, c.request.ContentLength-signedTrailerEnd), &trailerEnd{source: c.body.source})
	}
	return c.verifyPresignedHash(&decodedBody{source: source, wire: &c.body, size: size})
}

func (b *decodedBody) Read(p []byte) (n int, err error) {
	defer func() {
		// The library slices by a chunk's size without checking that the size is positive.
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			n, err = 0, invalidArgument("The body's aws-chunked encoding is malformed. Each chunk must begin with its size in hexadecimal.")
		default:
			panic(cause)
		}
	}()
	b.wire.allow(len(p) + maxFraming)
	n, err = b.source.Read(p)
	b.read += int64(n)
	if b.size >= 0 && (b.read > b.size || errors.Is(err, io.EOF) && b.read < b.size) {
		err = s3err.GetAPIError(s3err.ErrContentLengthMismatch)
	}
	return n, err
}

// signedTrailerEnd is the length of a signed trailer from the last byte of its checksum's line on.
const signedTrailerEnd = int64(len("=\r\nx-amz-trailer-signature:\r\n\r\n") + 2*sha256.Size)

// A trailerEnd drops the extra line feed that minio-go, and so mc and restic, puts after the
// checksum in a signed trailer. The library would take it for a part of the checksum.
type trailerEnd struct {
	source io.Reader
	begun  bool
}

func (t *trailerEnd) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	if n > 0 && !t.begun {
		t.begun = true
		if p[0] == '\n' {
			n = copy(p, p[1:n])
		}
	}
	return n, err
}

// verifyPresignedHash verifies x-amz-content-sha256 in a presigned request, which the library does not.
func (c *call) verifyPresignedHash(body io.Reader) io.Reader {
	want := c.header.Get(contentSHA256)
	if len(want) != 2*sha256.Size || !c.query().Has("X-Amz-Signature") {
		return body
	}
	return verifying(body, want, utils.HashTypeSha256Hex)
}

// verifying returns a reader that ends in an error unless the body has the wanted hash. An empty want matches any body.
func verifying(body io.Reader, want string, kind utils.HashType) *utils.HashReader {
	r, err := utils.NewHashReader(body, want, kind)
	if err != nil {
		panic(err) // The library has validated every algorithm that a client can name.
	}
	return r
}
