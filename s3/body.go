package s3

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strings"

	"github.com/johannesboyne/gofakes3"
)

// maxDocument is the most bytes in a body that is not an object's. A list of 10,000 parts fits.
const maxDocument = 4 << 20

var errCutShort = refusal{http.StatusBadRequest, gofakes3.ErrIncompleteBody, "The body does not have the length that the request gives."}

// checkBody makes the body end in an error unless it is what the headers say, and so what was
// signed. Nothing is stored before a body has ended. Neither library does this.
func (c *call) checkBody() error {
	r := c.request
	var body io.Reader = r.Body
	declared := r.Header.Get("X-Amz-Content-Sha256")
	_, key := splitPath(r.URL.Path)
	isObject := r.Method == http.MethodPut && key != "" && !r.URL.Query().Has("versioning")
	switch declared {
	case "", "UNSIGNED-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD-TRAILER":
		if declared == "" && r.Header.Get("Authorization") != "" {
			body = &hashedBody{Reader: body, hash: sha256.New(), want: sha256.New().Sum(nil), name: "signature of an empty body"}
		}
	case "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER":
		body = newSignedChunks(r, c.SecretKey)
	default:
		want, err := hex.DecodeString(declared)
		if err != nil {
			return notImplemented("this kind of x-amz-content-sha256")
		}
		body = &hashedBody{Reader: body, hash: sha256.New(), want: want, name: "x-amz-content-sha256"}
	}

	if isObject {
		r.Body = io.NopCloser(body)
		return nil
	}
	// The library acts on a document as soon as it has parsed it, so its end must be checked first.
	document, err := io.ReadAll(io.LimitReader(body, maxDocument+1))
	if err != nil {
		return err
	}
	if len(document) > maxDocument {
		return refusal{http.StatusBadRequest, "MaxMessageLengthExceeded", fmt.Sprintf("The request's body has more than %d bytes.", maxDocument)}
	}
	r.Body = io.NopCloser(bytes.NewReader(document))
	if r.URL.Query().Has("delete") {
		return filterDeletes(document)
	}
	return nil
}

// contents returns the bytes of an object or a part, once the library has decoded them.
// They end in an error unless they have the size, and any checksum, that the headers give.
func (c *call) contents(decoded io.Reader, size int64) io.Reader {
	var body io.Reader = &sizedBody{Reader: decoded, left: size}
	for name := range c.request.Header {
		if !strings.HasPrefix(name, "X-Amz-Checksum-") {
			continue
		}
		if sum := gofakes3.NewChecksumHash(name); sum != nil {
			want, _ := base64.StdEncoding.DecodeString(c.request.Header.Get(name)) // One that is malformed will not match.
			body = &hashedBody{Reader: body, hash: sum, want: want, name: strings.ToLower(name)}
		}
	}
	return body
}

type hashedBody struct {
	io.Reader
	hash hash.Hash
	want []byte
	name string
}

func (b *hashedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && !bytes.Equal(b.hash.Sum(nil), b.want) {
		err = gofakes3.ErrorMessage(gofakes3.ErrBadDigest, "The body does not match its "+b.name+".")
	}
	return n, err
}

// A sizedBody is needed because the library takes a body in chunks that is cut short for a whole one.
type sizedBody struct {
	io.Reader
	left int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.left -= int64(n)
	if b.left < 0 || err == io.EOF && b.left > 0 {
		err = errCutShort
	}
	return n, err
}

func splitPath(path string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return bucket, key
}
