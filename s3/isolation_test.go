package s3_test

import (
	"bytes"
	"mime/multipart"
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
	ok(f.t, policy.SetKey(key))
	ok(f.t, policy.SetExpires(time.Now().Add(time.Minute).UTC()))
	if restrict != nil {
		ok(f.t, restrict(policy))
	}
	link, fields, err := f.client(signer, secretKey, nil).PresignedPostPolicy(ctx, policy)
	ok(f.t, err)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for name, value := range fields {
		ok(f.t, form.WriteField(name, value))
	}
	must(must(form.CreateFormFile("file", "a.txt")).Write([]byte(contents)))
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
