package s3_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/s3"
)

const (
	accessKey, secretKey = "tester", "not a secret"
	region, bucket       = "us-east-1", "bucket"
	mib                  = 1 << 20
)

var (
	ctx    = context.Background()
	signed = s3.Options{AccessKey: accessKey, SecretKey: secretKey}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if got := minio.ToErrorResponse(err); got.Code != code {
		t.Fatalf("got %q (%v), want %s", got.Code, err, code)
	}
}

// A fixture is a server on loopback and a simulated disk, with a client of it.
type fixture struct {
	*minio.Client
	t       *testing.T
	core    minio.Core
	disk    *simdisk.Disk
	engine  *untorn.Engine
	handler http.Handler
	url     string
}

// start returns a server that has one bucket.
func start(t *testing.T, opts s3.Options) *fixture {
	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile, Size: 48 * mib})
	ok(t, untorn.Format(ctx, disk.Path(), untorn.FormatOptions{}))
	f := startOn(t, disk, opts)
	ok(t, f.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}))
	return f
}

func startOn(t *testing.T, disk *simdisk.Disk, opts s3.Options) *fixture {
	f := startAt(t, disk.Path(), opts)
	f.disk = disk
	return f
}

func startAt(t *testing.T, volume string, opts s3.Options) *fixture {
	f := &fixture{t: t, engine: enginetest.Open(t, volume, untorn.Options{})}
	opts.Logger = enginetest.Quiet
	f.handler = must(s3.NewHandler(f.engine, opts))
	server := httptest.NewServer(f.handler)
	t.Cleanup(server.Close)
	f.url = server.URL
	f.Client = f.client(accessKey, secretKey, nil)
	f.core = minio.Core{Client: f.Client}
	return f
}

// client returns another client, whose requests go through change after they are signed.
func (f *fixture) client(access, secret string, change func(*http.Request)) *minio.Client {
	return must(minio.New(strings.TrimPrefix(f.url, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(access, secret, ""), Region: region, MaxRetries: 1, TrailingHeaders: true, Transport: changer(change),
	}))
}

type changer func(*http.Request)

func (change changer) RoundTrip(r *http.Request) (*http.Response, error) {
	if change != nil {
		change(r)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (f *fixture) put(key string, data []byte) minio.UploadInfo {
	f.t.Helper()
	info, err := f.PutObject(ctx, bucket, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	ok(f.t, err)
	return info
}

func (f *fixture) get(key string, opts minio.GetObjectOptions) ([]byte, error) {
	body, _, _, err := f.core.GetObject(ctx, bucket, key, opts)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (f *fixture) want(key string, want []byte) {
	f.t.Helper()
	if got, err := f.get(key, minio.GetObjectOptions{}); err != nil || !bytes.Equal(got, want) {
		f.t.Fatalf("%q has %d bytes that are not the %d wanted: %v", key, len(got), len(want), err)
	}
}

// send signs a request that the client has no call for, and returns the status and body of the reply.
func (f *fixture) send(method, path, body string, headers ...string) (int, string) {
	return do(f.request(accessKey, method, path, body, headers...))
}

// request is signed by key, whose secret must be secretKey. An empty key leaves it unsigned.
func (f *fixture) request(key, method, path, body string, headers ...string) *http.Request {
	r := must(http.NewRequest(method, f.url+path, strings.NewReader(body)))
	r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if key == "" {
		return r
	}
	return signer.SignV4(*r, key, secretKey, "", region)
}

// expect sends a request as the owner, and fails the test unless the reply has this status and contains this text.
func (f *fixture) expect(status int, text, method, path, body string, headers ...string) http.Header {
	f.t.Helper()
	return f.expectOf(f.request(accessKey, method, path, body, headers...), status, text)
}

func (f *fixture) expectOf(r *http.Request, status int, text string) http.Header {
	f.t.Helper()
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	if got := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(got, text) {
		f.t.Errorf("%s %.200s: got %d, %.600s; want %d with %.100q", r.Method, r.URL.RequestURI(), response.StatusCode, got, status, text)
	}
	return response.Header
}

func do(r *http.Request) (int, string) {
	response := must(http.DefaultClient.Do(r))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}
