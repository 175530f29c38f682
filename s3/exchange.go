package s3

import (
	"bufio"
	"bytes"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
	"github.com/versity/versitygw/s3err"
)

// The library is written for the web framework fiber, which has its own HTTP server. An exchange
// presents a request of net/http to the library in fiber's form, and sends the library's reply.
// Only headers and documents are copied: an object's bytes stream past in both directions.
type exchange struct {
	request *http.Request
	writer  http.ResponseWriter
	// header is the request's, with the headers that a presigned URL carries in its query.
	header      http.Header
	bucket, key string

	ctx     *libraryContext
	scratch *scratch
	body    wireBody
	// download is the contents that follow the reply's header, if the reply is an object.
	download *download
	sent     int64
}

// maxHeaders is the most bytes in a request's headers, as in S3.
const maxHeaders = 8 << 10

// framework routes nothing, and only makes contexts. Immutable makes their strings safe to keep.
var framework = fiber.New(fiber.Config{Immutable: true})

// A scratch is the memory that one exchange passes on to the next.
type scratch struct {
	fast   fasthttp.RequestCtx
	text   bytes.Buffer
	parser *bufio.Reader
}

var scratches = sync.Pool{New: func() any { return &scratch{parser: bufio.NewReaderSize(nil, maxHeaders)} }}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{request: r, writer: w, header: r.Header, scratch: scratches.Get().(*scratch), body: wireBody{source: r.Body}}
	x.bucket, x.key = splitPath(r.URL.Path)
	x.scratch.fast.Request.SetBodyStream(&x.body, int(r.ContentLength))
	x.scratch.fast.Response.Header.SetNoDefaultContentType(true)
	x.ctx = &libraryContext{Ctx: framework.AcquireCtx(&x.scratch.fast), exchange: x, path: r.URL.Path}
	uri := x.scratch.fast.URI()
	uri.SetPath(r.URL.Path)
	uri.SetQueryString(r.URL.RawQuery)
	return x
}

func splitPath(path string) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return bucket, key
}

func expectsContinue(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Expect"), "100-continue")
}

func (x *exchange) query() *fasthttp.Args { return x.scratch.fast.QueryArgs() }

// showHeader makes header the one that the library sees. The header has to be parsed from
// text, because the library reads metadata from the text that the parser keeps.
func (x *exchange) showHeader(header http.Header) error {
	text := &x.scratch.text
	text.Reset()
	line := func(name, separator, value string) {
		text.WriteString(name)
		text.WriteString(separator)
		text.WriteString(value)
		text.WriteString("\r\n")
	}
	line(x.request.Method, " ", "/ HTTP/1.1")
	line("Host", ": ", x.request.Host)
	if x.request.ContentLength < 0 {
		line("Transfer-Encoding", ": ", "chunked")
	}
	names := slices.AppendSeq(make([]string, 0, 16), maps.Keys(header))
	slices.Sort(names)
	for _, name := range names {
		for _, value := range header[name] {
			line(name, ": ", value)
		}
	}
	line("", "", "")
	if text.Len() > maxHeaders {
		return s3err.GetRequestHeaderSectionTooLargeErr(maxHeaders)
	}
	x.scratch.parser.Reset(text)
	if err := x.scratch.fast.Request.Header.Read(x.scratch.parser); err != nil {
		return s3err.GetAPIError(s3err.ErrCannotParseHTTPRequest)
	}
	return nil
}

// send sends the reply that the library has made. It returns an error only if the object could not be read.
func (x *exchange) send() (err error) {
	reply, header := &x.scratch.fast.Response, x.writer.Header()
	for name, value := range reply.Header.All() {
		key := string(name)
		if !strings.HasPrefix(key, "x-amz-meta-") { // Clients take the names of metadata as they are spelled.
			key = http.CanonicalHeaderKey(key)
		}
		header[key] = append(header[key], string(value))
	}
	if header.Get("Access-Control-Allow-Credentials") == "false" {
		header.Del("Access-Control-Allow-Credentials") // Its only valid value is "true".
	}
	if x.download != nil {
		x.writer.WriteHeader(reply.StatusCode())
		x.sent, err = x.download.writeTo(x.writer)
		return err
	}
	body := reply.Body()
	if len(body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	x.writer.WriteHeader(reply.StatusCode())
	if x.request.Method != http.MethodHead {
		n, _ := x.writer.Write(body) // Only the client can have failed.
		x.sent = int64(n)
	}
	return nil
}

func (x *exchange) close() {
	if x.download != nil {
		_ = x.download.object.Close() // Only a second Close fails.
	}
	framework.ReleaseCtx(x.ctx.Ctx)
	x.scratch.fast.Request.Reset()
	x.scratch.fast.Response.Reset()
	x.scratch.fast.ResetUserValues()
	scratches.Put(x.scratch)
}

// A libraryContext answers the library's questions that fiber would answer from its own router and connection.
type libraryContext struct {
	fiber.Ctx
	exchange *exchange
	path     string

	// document is the body of a request that carries no object, once it has been read.
	document    []byte
	documentErr error
}

func (l *libraryContext) Params(string, ...string) string { return l.exchange.bucket }
func (l *libraryContext) Path(...string) string           { return l.path }
func (l *libraryContext) Method(...string) string         { return l.exchange.request.Method }
func (l *libraryContext) Host() string                    { return l.exchange.request.Host }
func (l *libraryContext) Secure() bool                    { return l.exchange.request.TLS != nil }

func (l *libraryContext) Scheme() string {
	if l.Secure() {
		return "https"
	}
	return "http"
}

func (l *libraryContext) IP() string {
	host, _, _ := net.SplitHostPort(l.exchange.request.RemoteAddr) // A Unix socket has no address.
	return host
}

// maxDocument is the most bytes in a body that is not an object's. A list of 10,000 parts fits.
const maxDocument = 4 << 20

// BodyRaw reads the document. The library calls it only after it has checked the signature of the
// headers, so a stranger cannot make the server hold one. A failure is left in documentErr.
func (l *libraryContext) BodyRaw() []byte {
	if l.document != nil {
		return l.document
	}
	l.document = []byte{}
	if l.exchange.request.ContentLength != 0 {
		limit := maxDocument
		if method := l.Method(); method == http.MethodGet || method == http.MethodHead {
			limit = 0 // A public bucket lets everyone send these.
		}
		l.exchange.body.allow(limit + 1)
		l.document, l.documentErr = io.ReadAll(&l.exchange.body)
	}
	l.Request().SetBodyRaw(l.document)
	return l.document
}
