package s3_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/untorn-kv/untorn/s3"
)

func TestOnlyTheRightCredentialsAreServed(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	for code, client := range map[string]*minio.Client{
		"SignatureDoesNotMatch": f.client(accessKey, "mistyped", nil),
		"InvalidAccessKeyId":    f.client("another", secretKey, nil),
		"AccessDenied":          f.client("", "", nil),
	} {
		wantCode(t, client.RemoveObject(ctx, bucket, "a", minio.RemoveObjectOptions{}), code)
		_, err := client.ListBuckets(ctx)
		wantCode(t, err, code)
	}
	f.want("a", []byte("old"))

	link := must(f.PresignedPutObject(ctx, bucket, "a", time.Minute)).String()
	if status, body := do(must(http.NewRequest("PUT", link, strings.NewReader("new")))); status != http.StatusOK {
		t.Errorf("a presigned put gives %d, %s", status, body)
	}
	link = must(f.PresignedGetObject(ctx, bucket, "a", time.Minute, nil)).String()
	if _, body := do(must(http.NewRequest("GET", link, nil))); body != "new" {
		t.Errorf("a presigned get gives %s", body)
	}
	if status, _ := do(must(http.NewRequest("DELETE", link, nil))); status != http.StatusForbidden {
		t.Errorf("a link for a get gives %d for a delete", status)
	}
}

func TestBodyThatIsNotWhatWasSentChangesNothing(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	keys := f.engine.Stats().Keys
	data := bytes.Repeat([]byte("x"), 100_000)
	flip := func(body []byte) []byte { return bytes.Replace(body, []byte("xx"), []byte("xy"), 1) }
	for _, c := range []struct {
		opts minio.PutObjectOptions
		code string
	}{
		{minio.PutObjectOptions{}, "SignatureDoesNotMatch"},
		{minio.PutObjectOptions{DisableContentSha256: true, SendContentMd5: true}, "BadDigest"},
		{minio.PutObjectOptions{DisableContentSha256: true, Checksum: minio.ChecksumCRC32C}, "BadDigest"},
	} {
		client := f.client(accessKey, secretKey, func(r *http.Request) { r.Body = io.NopCloser(bytes.NewReader(flip(must(io.ReadAll(r.Body))))) })
		_, err := client.PutObject(ctx, bucket, "a", bytes.NewReader(data), int64(len(data)), c.opts)
		wantCode(t, err, c.code)
	}

	otherHash := fmt.Sprintf("%x", sha256.Sum256([]byte("other")))
	for _, c := range []struct {
		method, path, body, code string
		headers                  []string
	}{
		{"PUT", "/bucket/a", "new", "XAmzContentSHA256Mismatch", []string{"X-Amz-Content-Sha256", otherHash}},
		{"PUT", "/bucket/a", "new", "BadDigest", []string{"X-Amz-Checksum-Crc32", "AAAAAA=="}},
		{"POST", "/bucket?delete", "<Delete><Object><Key>a</Key></Object></Delete>", "XAmzContentSHA256Mismatch", []string{"X-Amz-Content-Sha256", otherHash}},
		{"PUT", "/bucket/a", "3\r\nnew\r\n", "IncompleteBody", []string{"X-Amz-Content-Sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "X-Amz-Decoded-Content-Length", "6"}},
		{"PUT", "/bucket/a", "3;chunk-signature=0\r\nn", "IncompleteBody", []string{"X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "X-Amz-Decoded-Content-Length", "3"}},
	} {
		if status, body := f.send(c.method, c.path, c.body, c.headers...); status != http.StatusBadRequest || !strings.Contains(body, c.code) {
			t.Errorf("%+v: got %d, %s", c, status, body)
		}
	}
	f.want("a", []byte("old"))
	if now := f.engine.Stats().Keys; now != keys {
		t.Errorf("%d keys have become %d", keys, now)
	}
}

func TestWhatIsNotImplementedChangesNothing(t *testing.T) {
	f := start(t, signed)
	ok(t, f.MakeBucket(ctx, "empty", minio.MakeBucketOptions{}))
	f.put("a", []byte("old"))
	for _, c := range []struct {
		method, path string
		status       int
		headers      []string
	}{
		{"DELETE", "/empty?lifecycle", 501, nil},
		{"DELETE", "/empty?versioning", 501, nil},
		{"DELETE", "/empty?someFutureSetting", 501, nil},
		{"PUT", "/empty?versioning", 501, nil},
		{"PUT", "/empty?website", 501, nil},
		{"PUT", "/empty?object-lock", 501, nil},
		{"PUT", "/bucket/a?retention", 501, nil},
		{"PUT", "/bucket/a?acl", 501, nil},
		{"PUT", "/bucket/a?x-amz-server-side-encryption=AES256", 501, nil},
		{"PUT", "/bucket/a", 501, []string{"X-Amz-Server-Side-Encryption", "AES256"}},
		{"PUT", "/bucket/a", 501, []string{"X-Amz-Object-Lock-Mode", "COMPLIANCE"}},
		{"PUT", "/bucket/a?partNumber=1&uploadId=", 404, nil},
		{"PUT", "/bucket/%01", 400, nil},
		{"PUT", "/bucket/" + strings.Repeat("k", 1025), 400, nil},
		{"GET", "/bucket/" + strings.Repeat("k", 5000), 400, nil},
		{"PATCH", "/bucket/a", 405, nil},
	} {
		if status, body := f.send(c.method, c.path, "new", c.headers...); status != c.status {
			t.Errorf("%s %.100s: got %d, %s", c.method, c.path, status, body)
		}
	}
	f.want("a", []byte("old"))
	if !must(f.BucketExists(ctx, "empty")) {
		t.Error("the bucket is gone")
	}
}

func TestAHandlerNeedsCredentials(t *testing.T) {
	if _, err := s3.NewHandler(start(t, signed).engine, s3.Options{}); err == nil {
		t.Error("a handler without credentials was made")
	}
}
