// Package s3 serves an untorn volume to S3 clients. The command untorn-s3 runs it.
//
// The protocol is github.com/johannesboyne/gofakes3's, and the check of a request's
// signature is rclone's. This package is their back end, on package objects, and a filter
// in front, which refuses what the library would get wrong. See docs/objects.md.
package s3

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
)

// What the server stores. An object's name is its bucket, a slash and its key. A bucket is a
// key of the engine, whose value is the time of its creation in the form of RFC 3339.
const (
	objectsPrefix = "s3"
	bucketsPrefix = "s3/buckets/"
)

// Options configures [NewHandler].
type Options struct {
	// AccessKey and SecretKey are the credentials that every request must be signed with.
	AccessKey, SecretKey string
	// UploadIdle is how long an unfinished multipart upload is kept after its latest part. Zero means 24 hours.
	UploadIdle time.Duration
	// Logger receives the failures that are the server's own. Nil means [slog.Default].
	Logger *slog.Logger
}

// Check says what is wrong with the options, as [NewHandler] would.
func (o Options) Check() error {
	switch {
	case o.AccessKey == "" || o.SecretKey == "":
		return errors.New("credentials need both an access key and a secret key")
	case !accessKeyForm.MatchString(o.AccessKey):
		return errors.New("the access key needs at least 3 characters, and only letters, digits and . _ @ + -")
	case o.UploadIdle < 0:
		return fmt.Errorf("an upload's idle time is %v, and must not be negative", o.UploadIdle)
	}
	return nil
}

type server struct {
	Options
	engine   *untorn.Engine
	store    *objects.Store
	gate     gate
	requests atomic.Uint64
}

// NewHandler returns an S3 service for requests in path style. Make one for an engine. It
// owns the object store at the prefix "s3", and the keys that begin with "s3/buckets/".
func NewHandler(e *untorn.Engine, opts Options) (http.Handler, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	store, err := objects.New(e, []byte(objectsPrefix))
	if err != nil {
		return nil, err
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &server{Options: opts, engine: e, store: store}, nil
}

// A call is one request, and the library's back end for it. The library passes a back end
// neither the context nor the headers, so each request gets its own.
type call struct {
	*server
	request *http.Request
	reply   reply
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{server: s, request: r.Clone(r.Context()), reply: reply{ResponseWriter: w}}
	if r.ContentLength == 0 && strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		w.WriteHeader(http.StatusContinue) // net/http omits this for an empty body, and boto3 then misreads the next reply.
	}
	if err := c.serve(); err != nil {
		c.refuse(err)
	}
	c.reply.WriteHeader(http.StatusOK) // It does nothing if the reply has begun.
}

func (c *call) serve() error {
	if err := c.authorize(); err != nil {
		return err
	}
	if err := filter(c.request); err != nil {
		return err
	}
	if err := c.checkBody(); err != nil {
		return err
	}
	if isPartCopy(c.request) {
		return c.copyPart()
	}
	if c.request.Method == http.MethodGet && c.request.URL.Query().Has("versioning") {
		return c.sayUnversioned()
	}
	library := gofakes3.New(c,
		gofakes3.WithRequestID(c.requests.Add(1)),
		gofakes3.WithTimeSkewLimit(0), // The check of the signature does that.
		gofakes3.WithMetadataSizeLimit(objects.MaxMetadataSize/2),
	).Server()
	if _, key := splitPath(c.request.URL.Path); key == "" && c.request.URL.Query().Get("encoding-type") == "url" {
		return c.encodeListing(library)
	}
	library.ServeHTTP(&c.reply, c.request)
	return nil
}
