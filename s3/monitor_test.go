package s3_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/s3"
)

// These tests call the handler directly where they must know that a request has ended.

func TestHealthFailsOnceWritingHasStopped(t *testing.T) {
	f := start(t, signed)
	f.expectOf(f.request("", "GET", "/_health", ""), 200, "ok")
	f.disk.Intercept(func(op simdisk.Op) simdisk.Fault { return simdisk.Fault{Fail: op.Kind == simdisk.Write} })
	f.expect(500, "InternalError", "PUT", "/bucket/a", "x")
	f.expectOf(f.request("", "GET", "/_health", ""), 503, "writing has stopped")
	if err := f.engine.Close(); !errors.Is(err, untorn.ErrFailed) {
		t.Errorf("closing gives %v", err)
	}
}

func TestMetricsCountRequestsAndSpaceByBucket(t *testing.T) {
	registry, opts := prometheus.NewRegistry(), signed
	opts.Metrics = registry
	f := start(t, opts)
	f.put("a", []byte("12345"))
	f.put("b/c", make([]byte, 100_000))
	f.upload("unfinished", "123")
	f.expect(200, "", "PUT", "/empty", "")
	f.handler.ServeHTTP(httptest.NewRecorder(), f.request(accessKey, "GET", "/bucket/missing", ""))

	scrape := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	for _, want := range []string{
		`untorn_s3_requests_total{operation="GetObject",status="404"} 1`, `untorn_s3_request_duration_seconds_count{operation="GetObject"} 1`,
		`untorn_s3_bucket_bytes{bucket="bucket"} 100005`, `untorn_s3_bucket_objects{bucket="bucket"} 2`,
		`untorn_s3_bucket_upload_bytes{bucket="bucket"} 3`, `untorn_s3_bucket_bytes{bucket="empty"} 0`,
	} {
		if !strings.Contains(scrape.Body.String(), want+"\n") {
			t.Errorf("%s is missing from:\n%s", want, scrape.Body)
		}
	}
}

func TestAccessLogHasNoSecrets(t *testing.T) {
	f := start(t, signed)
	f.put("a\nb", []byte("12345"))
	var log bytes.Buffer
	opts := signed
	opts.AccessLog = slog.New(slog.NewJSONHandler(&log, nil))
	link := must(f.PresignedGetObject(ctx, bucket, "a\nb", time.Minute, nil))
	handler := must(s3.NewHandler(f.engine, opts))
	for _, r := range []*http.Request{httptest.NewRequest("GET", link.String(), nil), f.request(secretKey[:3], "GET", "/bucket/a", "")} {
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}

	type record struct {
		AccessKey             string `json:"access_key"`
		Operation, Key, Error string
		Status, Sent          int
	}
	if text := log.String(); strings.Contains(text, link.Query().Get("X-Amz-Signature")) || strings.Contains(text, secretKey) {
		t.Errorf("the log has a secret: %s", text)
	}
	var served, refused record
	lines := json.NewDecoder(&log)
	ok(t, lines.Decode(&served))
	ok(t, lines.Decode(&refused))
	if served != (record{accessKey, "GetObject", "a%0Ab", "", 200, 5}) || refused.AccessKey != "" || refused.Error != "InvalidAccessKeyId" {
		t.Errorf("got %+v and %+v", served, refused)
	}
}
