package s3_test

import (
	"bufio"
	"bytes"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/untorn-kv/untorn/s3/internal/keyring"
)

func TestNoOperationReachesPastAKeysRights(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("private"))
	f.addKey("app", false, "app")
	f.addKey("reader", true, bucket)
	f.try(attempt{"app", "PUT", "/app", "", 200})
	theirs := "uploadId=" + must(f.core.NewMultipartUpload(ctx, bucket, "a", minio.PutObjectOptions{}))
	own := "uploadId=" + must(f.core.NewMultipartUpload(ctx, "app", "a", minio.PutObjectOptions{}))
	for _, query := range strings.Fields("location versioning acl ownershipControls object-lock tagging policy policyStatus cors uploads versions list-type=2") {
		f.try(attempt{"app", "GET", "/bucket?" + query, "", 403})
	}
	for _, query := range []string{"tagging", "acl", "partNumber=1", theirs} {
		f.try(attempt{"app", "GET", "/bucket/a?" + query, "", 403})
	}
	f.try(
		attempt{"app", "HEAD", "/bucket", "", 403},
		attempt{"app", "HEAD", "/bucket/a", "", 403},
		attempt{"app", "PUT", "/app/a?partNumber=1&" + own, "bucket/a", 403},
		attempt{"app", "PUT", "/app/a?partNumber=1&" + own, "/bucket%2Fa", 403},
		attempt{"app", "PUT", "/app/a?x-amz-copy-source=bucket/a", "", 403},
		attempt{"app", "PUT", "/app/a?partNumber=1&" + theirs, "", 404},
		attempt{"app", "GET", "/app/a?" + theirs, "", 404},
		attempt{"app", "DELETE", "/app/a?" + theirs, "", 404},
	)

	f.setPolicy(statement("Allow", "*", "s3:GetObject", "bucket/*"))
	const tags = "<Tagging><TagSet><Tag><Key>k</Key><Value>v</Value></Tag></TagSet></Tagging>"
	for _, key := range []string{"app", "reader", ""} {
		for _, path := range []string{"", "?tagging", "?policy", "?cors", "/a", "/a?tagging", "/a?" + theirs} {
			f.try(attempt{key, "DELETE", "/bucket" + path, "", 403})
		}
		f.try(
			attempt{key, "PUT", "/bucket/b", "bucket/a", 403},
			attempt{key, "PUT", "/bucket/a?partNumber=1&" + theirs, "", 403},
			attempt{key, "PUT", "/bucket/a?partNumber=1&" + theirs, "bucket/a", 403},
			attempt{key, "POST", "/bucket/a?uploads", "", 403},
		)
		f.expectOf(f.request(key, "PUT", "/bucket?tagging", tags), 403, "")
		f.expectOf(f.request(key, "PUT", "/bucket/a?tagging", tags), 403, "")
		f.expectOf(f.request(key, "PUT", "/bucket?cors", "<CORSConfiguration/>"), 403, "")
		f.expectOf(f.request(key, "POST", "/bucket/a?"+theirs, "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>e</ETag></Part></CompleteMultipartUpload>"), 403, "")
		do(f.request(key, "POST", "/bucket?delete", "<Delete><Object><Key>a</Key></Object></Delete>"))
		if key != "" {
			f.expectOf(f.form(key, "a", "new", nil, 0), 403, "AccessDenied")
		}
		f.want("a", []byte("private"))
	}
}

func TestPresignedURLDoesOnlyWhatWasSignedUntilItsKeyIsRevoked(t *testing.T) {
	f := start(t, signed)
	f.put("private", []byte("private"))
	f.addKey("app", false, bucket)
	link := must(f.client("app", secretKey, nil).PresignedPutObject(ctx, bucket, "a", time.Minute)).RequestURI()
	f.expectOf(must(http.NewRequest("PUT", f.url+link, strings.NewReader("sent"))), 200, "")
	copying := must(http.NewRequest("PUT", f.url+link, nil))
	copying.Header.Set("X-Amz-Copy-Source", "bucket/private")
	f.expectOf(copying, 403, "")
	f.expectOf(must(http.NewRequest("PUT", f.url+link+"&x-amz-copy-source="+url.QueryEscape("bucket/private"), nil)), 403, "")
	ok(t, f.engine.Delete([]byte(keyring.Prefix+"app")))
	f.expectOf(must(http.NewRequest("PUT", f.url+link, nil)), 403, "InvalidAccessKeyId")
	f.want("a", []byte("sent"))
}

// form returns a browser's upload that signer has signed, without its last cut bytes. restrict may add to its policy.
func (f *fixture) form(signer, key, contents string, restrict func(*minio.PostPolicy) error, cut int) *http.Request {
	policy := minio.NewPostPolicy()
	ok(f.t, policy.SetBucket(bucket))
	folder, _, _ := strings.Cut(key, "$")
	ok(f.t, policy.SetKeyStartsWith(folder))
	ok(f.t, policy.SetExpires(time.Now().Add(time.Minute).UTC()))
	if restrict != nil {
		ok(f.t, restrict(policy))
	}
	link, fields, err := f.client(signer, secretKey, nil).PresignedPostPolicy(ctx, policy)
	ok(f.t, err)
	fields["key"] = key
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range fields {
		ok(f.t, form.WriteField(name, value))
	}
	must(must(form.CreateFormFile("file", `C:\Users\me\a b.txt`)).Write([]byte(contents)))
	ok(f.t, form.Close())
	body.Truncate(body.Len() - cut)
	r := must(http.NewRequest("POST", link.String(), &body))
	r.Header.Set("Content-Type", form.FormDataContentType())
	return r
}

func TestFormThatIsCutShortOrBreaksItsPolicyStoresNothing(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	contents := strings.Repeat("x", 1000)
	for _, cut := range []int{10, 68, 500} {
		f.expectOf(f.form(accessKey, "a", contents, nil, cut), 400, "")
	}
	f.expectOf(f.form(accessKey, "a", contents, func(p *minio.PostPolicy) error { return p.SetContentLengthRange(1, 999) }, 0), 400, "EntityTooLarge")
	f.expectOf(f.form(accessKey, "a", contents, func(p *minio.PostPolicy) error {
		return p.SetChecksum(minio.ChecksumSHA256.ChecksumBytes([]byte("other")))
	}, 0), 400, "")
	f.want("a", []byte("old"))
}

func TestFormPutsItsFilesNameIntoTheKey(t *testing.T) {
	f := start(t, signed)
	f.addKey("app", false, bucket)
	f.setPolicy(statement("Deny", "app", "s3:PutObject", "bucket/denied/*.txt"))
	f.expectOf(f.form("app", "uploads/${filename}", strings.Repeat("x", 30_000), nil, 0), 204, "")
	f.want("uploads/a b.txt", bytes.Repeat([]byte("x"), 30_000))
	f.expectOf(f.form("app", "denied/${filename}", "new", nil, 0), 403, "AccessDenied")
	f.expectOf(f.form("app", "late/${filename}", "new", func(p *minio.PostPolicy) error {
		return p.SetContentDisposition(strings.Repeat("x", 10<<10))
	}, 0), 400, "within its first 20 KiB")
}

func TestCutConnectionStoresNothing(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	upload := must(f.core.NewMultipartUpload(ctx, bucket, "a", minio.PutObjectOptions{}))
	keys := f.engine.Stats().Keys
	for _, size := range []int{1000, mib} {
		contents := strings.Repeat("x", size)
		for _, r := range []*http.Request{
			f.request(accessKey, "PUT", "/bucket/a", contents),
			f.request(accessKey, "PUT", "/bucket/a?partNumber=1&uploadId="+upload, contents),
			f.form(accessKey, "a", contents, nil, 0),
		} {
			var wire bytes.Buffer
			ok(t, r.Write(&wire))
			conn := must(net.Dial("tcp", r.URL.Host)).(*net.TCPConn)
			must(conn.Write(wire.Bytes()[:wire.Len()-100]))
			ok(t, conn.CloseWrite())
			response := must(http.ReadResponse(bufio.NewReader(conn), r))
			if response.StatusCode != http.StatusBadRequest {
				t.Errorf("%s %s, cut short, gets %s", r.Method, r.URL, response.Status)
			}
			ok(t, response.Body.Close())
			ok(t, conn.Close())
		}
	}
	f.want("a", []byte("old"))
	if now := f.engine.Stats().Keys; now != keys {
		t.Errorf("%d keys have become %d", keys, now)
	}
}
