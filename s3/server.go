// Package s3 serves an untorn volume to S3 clients. [NewHandler] returns the service as an
// [net/http.Handler], and the command untorn-s3 runs it. docs/s3.md is the manual.
//
// Signatures, checksums, policies, CORS, forms and most of the parsing come from
// github.com/versity/versitygw. This package is that library's back end, on package objects.
package s3

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
	"github.com/untorn-kv/untorn/s3/internal/keyring"
	"github.com/versity/versitygw/backend"
)

// What the server stores, besides the access keys of package keyring:
//
//	objectsPrefix                       the object store, in which an object's name is bucket/key
//	bucketsPrefix bucket                when the bucket was created, in the form of RFC 3339
//	settingsPrefix bucket "/" setting   the bucket's policy, CORS rules or tags
const (
	objectsPrefix  = "s3"
	bucketsPrefix  = "s3/buckets/"
	settingsPrefix = "s3/settings/"
)

// Options configures [NewHandler].
type Options struct {
	// AccessKey and SecretKey are the owner's credentials, which may do everything. Both are
	// required. The command "untorn-s3 keys" adds keys that are limited to some buckets.
	AccessKey, SecretKey string
	// UploadIdle is how long an unfinished multipart upload may go without a new part before it
	// is aborted. Only time spent serving counts. Zero means 24 hours.
	UploadIdle time.Duration
	// Logger receives the server's own failures, such as damaged data. Nil means [slog.Default].
	Logger *slog.Logger
	// AccessLog, if it is set, receives one record for each request. The records contain no
	// secret key, signature or query string.
	AccessLog *slog.Logger
	// Metrics, if it is set, is where the server registers its metrics, whose names begin with "untorn_s3_".
	Metrics prometheus.Registerer
}

// Check returns the error that [NewHandler] would return for these options, or nil.
func (o Options) Check() error {
	switch {
	case o.AccessKey == "" || o.SecretKey == "":
		return errors.New("credentials need both an access key and a secret key")
	case o.UploadIdle < 0:
		return fmt.Errorf("an upload's idle time is %v, and must not be negative", o.UploadIdle)
	}
	return keyring.CheckName(o.AccessKey)
}

type server struct {
	Options
	engine *untorn.Engine
	store  *objects.Store
	gate   gate
	// meters is nil unless Metrics is set.
	meters *meters
}

// NewHandler returns an S3 service for path-style requests, as in http://host/bucket/key. Request
// and response bodies are streamed. Mount the handler at the root of its server, and not behind an
// [net/http.ServeMux], which redirects keys such as "a//b".
//
// Create only one handler for an engine. The handler owns the object store at the prefix "s3", and
// the keys that begin with "s3/buckets/", "s3/settings/" or "s3/keys/". It needs no closing.
func NewHandler(e *untorn.Engine, opts Options) (http.Handler, error) {
	if err := opts.Check(); err != nil {
		return nil, err
	}
	store, err := objects.New(e, []byte(objectsPrefix))
	if err != nil {
		return nil, err
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s := &server{Options: opts, engine: e, store: store}
	if opts.Metrics != nil {
		if err := s.register(opts.Metrics); err != nil {
			return nil, fmt.Errorf("register the S3 server's metrics: %w", err)
		}
	}
	return s, nil
}

// A call is one request, and the library's back end for that request. The library passes a back
// end only some of a request, so each request gets its own.
type call struct {
	*server
	backend.BackendUnsupported
	*exchange

	route *route
	// grant is the stored key that the request names. It is nil for the owner and for an unsigned request.
	grant *keyring.Key
	// caller is the access key, once the signature has been verified.
	caller string
	// errorCode is the S3 error that the client was sent, if any.
	errorCode string
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == healthPath {
		s.serveHealth(w)
		return
	}
	if r.ContentLength == 0 && expectsContinue(r) {
		w.WriteHeader(http.StatusContinue) // net/http omits this for an empty body, and boto3 then misreads the next reply.
	}
	c := &call{server: s, exchange: newExchange(w, r), route: &unknownRoute}
	defer c.close()
	defer c.record(time.Now())
	c.answer()
	if err := c.send(); err != nil {
		c.errorCode = c.explain(err).BaseError().Code
		panic(http.ErrAbortHandler) // The status has been sent, so only a broken connection can tell the client.
	}
}
