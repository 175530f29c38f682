package s3_test

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/untorn-kv/untorn/s3/internal/keyring"
)

func (f *fixture) addKey(name string, readOnly bool, buckets ...string) {
	ok(f.t, f.engine.Put([]byte(keyring.Prefix+name), must(json.Marshal(keyring.Key{Secret: secretKey, Buckets: buckets, ReadOnly: readOnly}))))
}

func (f *fixture) setPolicy(statements ...string) {
	f.t.Helper()
	f.expect(204, "", "PUT", "/bucket?policy", `{"Version":"2012-10-17","Statement":[`+strings.Join(statements, ",")+`]}`)
}

func statement(effect, principal, action, resource string) string {
	return `{"Effect":"` + effect + `","Principal":{"AWS":["` + principal + `"]},"Action":"` + action + `","Resource":"arn:aws:s3:::` + resource + `"}`
}

// An attempt is a request, and the status that it must get. A copy names its source.
type attempt struct {
	key, method, path, source string
	status                    int
}

func (f *fixture) try(attempts ...attempt) {
	f.t.Helper()
	for _, a := range attempts {
		var headers []string
		if a.source != "" {
			headers = []string{"X-Amz-Copy-Source", a.source}
		}
		if status, body := do(f.request(a.key, a.method, a.path, "", headers...)); status != a.status {
			f.t.Errorf("%+v: got %d, %s", a, status, body)
		}
	}
}

func TestKeysAreLimitedToTheirBuckets(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("private"))
	f.addKey("app", false, "app-*")
	f.addKey("reader", true, "app-logs")
	f.try(
		attempt{"app", "PUT", "/app-logs", "", 200},
		attempt{"app", "PUT", "/other", "", 403},
		attempt{"app", "PUT", "/app-logs/a", "", 200},
		attempt{"app", "PUT", "/app-logs/b", "app-logs/a", 200},
		attempt{"app", "PUT", "/app-logs/b", "bucket/a", 403},
		attempt{"app", "DELETE", "/app-logs/b", "", 204},
		attempt{"app", "GET", "/bucket/a", "", 403},
		attempt{"app", "GET", "/bucket/a?attributes", "", 403},
		attempt{"app", "GET", "/bucket", "", 403},
		attempt{"app", "PUT", "/bucket/a", "", 403},
		attempt{"app", "PUT", "/app-logs?policy", "", 403},
		attempt{"app", "DELETE", "/app-logs", "", 403},
		attempt{"reader", "GET", "/app-logs/a", "", 200},
		attempt{"reader", "GET", "/app-logs?list-type=2", "", 200},
		attempt{"reader", "PUT", "/app-logs/a", "", 403},
		attempt{"reader", "POST", "/app-logs/a?uploads", "", 403},
		attempt{"reader", "DELETE", "/app-logs/a", "", 403},
		attempt{"reader", "DELETE", "/app-logs/a?tagging", "", 403},
	)
	f.expectOf(f.request("app", "POST", "/bucket?delete", "<Delete><Object><Key>a</Key></Object></Delete>"), 200, "AccessDenied")
	f.want("a", []byte("private"))
	if _, body := do(f.request("app", "GET", "/", "")); strings.Count(body, "<Name>") != 1 || !strings.Contains(body, "app-logs") {
		t.Errorf("the key lists %s", body)
	}
	ok(t, f.engine.Delete([]byte(keyring.Prefix+"app")))
	f.expectOf(f.request("app", "GET", "/app-logs/a", ""), 403, "InvalidAccessKeyId")
}

func TestPolicyOpensReadsToEveryoneAndDeniesToKeys(t *testing.T) {
	f := start(t, signed)
	f.put("public/a", nil)
	f.put("secret", nil)
	f.addKey("app", false, bucket)
	f.try(attempt{"", "GET", "/bucket/public/a", "", 403})
	f.setPolicy(statement("Allow", "*", "s3:GetObject", "bucket/public/*"), statement("Deny", "app", "s3:GetObject", "bucket/secret"))
	f.try(
		attempt{"", "GET", "/bucket/public/a", "", 200},
		attempt{"", "HEAD", "/bucket/public/a", "", 200},
		attempt{"", "GET", "/bucket/secret", "", 403},
		attempt{"", "GET", "/bucket/public/../secret", "", 404},
		attempt{"", "GET", "/bucket", "", 403},
		attempt{"", "PUT", "/bucket/public/a", "", 403},
		attempt{"", "DELETE", "/bucket/public/a", "", 403},
		attempt{"app", "PUT", "/bucket/b", "", 200},
		attempt{"app", "GET", "/bucket/secret", "", 403},
		attempt{"app", "GET", "/bucket/secret?versionId=null", "", 403},
		attempt{"app", "PUT", "/bucket/b", "bucket/secret?versionId=null", 403},
		attempt{accessKey, "GET", "/bucket/secret", "", 200},
	)
	for _, unusable := range []string{
		`{"Effect":"Deny","Principal":"*","NotAction":"s3:GetObject","Resource":"arn:aws:s3:::bucket/*"}`,
		`{"Effect":"Deny","Action":"s3:GetObject","Resource":"arn:aws:s3:::bucket/*"}`,
		statement("Allow", "nobody", "s3:GetObject", "bucket/*"),
	} {
		f.expect(400, "MalformedPolicy", "PUT", "/bucket?policy", `{"Statement":[`+unusable+`]}`)
	}

	// A new bucket of the same name starts private.
	for _, key := range []string{"public/a", "secret", "b"} {
		f.expect(204, "", "DELETE", "/bucket/"+key, "")
	}
	f.expect(204, "", "DELETE", "/bucket", "")
	f.expect(200, "", "PUT", "/bucket", "")
	f.try(attempt{"", "GET", "/bucket/public/a", "", 403})
}

func TestOnlyCORSRulesLetAWebPageIn(t *testing.T) {
	f := start(t, signed)
	f.put("a", nil)
	allowed := func(origin string, preflightStatus int) string {
		f.expectOf(f.request("", "OPTIONS", "/bucket/a", "", "Origin", origin, "Access-Control-Request-Method", "GET"), preflightStatus, "")
		return f.expect(200, "", "GET", "/bucket/a", "", "Origin", origin).Get("Access-Control-Allow-Origin")
	}
	const page = "https://app.example"
	if got := allowed(page, 403); got != "" {
		t.Errorf("without rules, %q is allowed", got)
	}
	f.expect(200, "", "PUT", "/bucket?cors", "<CORSConfiguration><CORSRule><AllowedOrigin>"+page+"</AllowedOrigin><AllowedMethod>GET</AllowedMethod></CORSRule></CORSConfiguration>")
	if named, other := allowed(page, 200), allowed("https://other.example", 403); named != page || other != "" {
		t.Errorf("got %q and %q", named, other)
	}
}

func TestFormStoresOnlyItsFileWhereItIsAllowed(t *testing.T) {
	f := start(t, signed)
	f.addKey("app", false, bucket)
	f.setPolicy(statement("Deny", "app", "s3:PutObject", "bucket/denied"))
	client := must(minio.New(strings.TrimPrefix(f.url, "http://"), &minio.Options{Creds: credentials.NewStaticV4("app", secretKey, ""), Region: "eu-west-3"}))
	post := func(key string, signs bool, status int) {
		policy := minio.NewPostPolicy()
		ok(t, policy.SetBucket(bucket))
		ok(t, policy.SetKey(key))
		ok(t, policy.SetContentDisposition("attachment"))
		ok(t, policy.SetExpires(time.Now().Add(time.Minute).UTC()))
		link, fields, err := client.PresignedPostPolicy(ctx, policy)
		ok(t, err)
		if !signs {
			fields = map[string]string{"key": key}
		}
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		for name, value := range fields {
			ok(t, form.WriteField(name, value))
		}
		must(must(form.CreateFormFile("file", "a.txt")).Write([]byte("contents\r\n")))
		ok(t, form.WriteField("submit", "Upload"))
		ok(t, form.Close())
		r := must(http.NewRequest("POST", link.String(), &body))
		r.Header.Set("Content-Type", form.FormDataContentType())
		f.expectOf(r, status, "")
	}
	post("a", true, 204)
	f.want("a", []byte("contents\r\n"))
	if got := f.expect(200, "", "HEAD", "/bucket/a", "").Get("Content-Disposition"); got != "attachment" {
		t.Errorf("the form's field became %q", got)
	}
	post("denied", true, 403)
	post("unsigned", false, 403)
}
