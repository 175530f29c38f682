package s3_test

import (
	"bufio"
	"crypto/sha512"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
)

func crc32Of(text string) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(text))))
}

func TestDeleteOfAnotherVersionKeepsTheObject(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("live"))
	for _, condition := range []string{
		`<ETag>"00000000000000000000000000000000"</ETag>`, "<VersionId>3HL4kqtJlcpXroDTDmJ</VersionId>",
		"<Size>5</Size>", "<LastModifiedTime>Mon, 02 Jan 2006 15:04:05 GMT</LastModifiedTime>",
	} {
		document := "<Delete><Object><Key>a</Key>" + condition + "</Object></Delete>"
		if _, body := f.send("POST", "/bucket?delete", document, "X-Amz-Checksum-Crc32", crc32Of(document)); !strings.Contains(body, "<Error") {
			t.Errorf("%s gives %s", condition, body)
		}
		f.want("a", []byte("live"))
	}
	if status, _ := f.send("DELETE", "/bucket/a?versionId=3HL4kqtJlcpXroDTDmJ", ""); status < 400 {
		t.Errorf("deleting an unknown version gives %d", status)
	}
	f.want("a", []byte("live"))
}

func TestCopySourceHasOneMeaning(t *testing.T) {
	f := start(t, signed)
	for _, key := range []string{"a", "a?b", "a+b", "a b", "a%2Bb"} {
		f.put(key, []byte(key))
	}
	for source, want := range map[string]string{
		"bucket%2Fa%3Fb": "a?b", "/bucket/a%3Fb": "a?b", "bucket/a%2Bb": "a+b", "bucket%2Fa%2Bb": "a+b", "bucket/a+b": "a b",
		"bucket/a%20b": "a b", "bucket%2Fa%252Bb": "a%2Bb", "bucket/a?versionId=null": "a",
	} {
		f.send("PUT", "/bucket/copy", "", "X-Amz-Copy-Source", source)
		f.want("copy", []byte(want))

		id := must(f.core.NewMultipartUpload(ctx, bucket, "joined", minio.PutObjectOptions{}))
		f.send("PUT", "/bucket/joined?partNumber=1&uploadId="+id, "", "X-Amz-Copy-Source", source)
		part := must(f.core.ListObjectParts(ctx, bucket, "joined", id, 0, 1)).ObjectParts[0]
		must(f.core.CompleteMultipartUpload(ctx, bucket, "joined", id, []minio.CompletePart{{PartNumber: 1, ETag: part.ETag}}, minio.PutObjectOptions{}))
		f.want("joined", []byte(want))
	}
}

func TestWrongChecksumIsNeverIgnored(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	other := sha512.Sum512([]byte("other"))
	wrong := base64.StdEncoding.EncodeToString(other[:])
	for _, name := range []string{"X-Amz-Checksum-Sha512", "X-Amz-Checksum-Unheard-Of"} {
		if status, body := f.send("PUT", "/bucket/a", "new", name, wrong); status != http.StatusBadRequest {
			t.Errorf("%s: got %d, %s", name, status, body)
		}
		status, body := f.send("PUT", "/bucket/a", "3\r\nnew\r\n0\r\n"+strings.ToLower(name)+":"+wrong+"\r\n\r\n",
			"X-Amz-Content-Sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER", "X-Amz-Decoded-Content-Length", "3", "X-Amz-Trailer", name)
		if status != http.StatusBadRequest {
			t.Errorf("%s in a trailer: got %d, %s", name, status, body)
		}
	}
	link := must(f.Presign(ctx, "PUT", bucket, "a", time.Minute, url.Values{"x-amz-checksum-crc32": {crc32Of("other")}}))
	if status, body := do(must(http.NewRequest("PUT", link.String(), strings.NewReader("new")))); status != http.StatusBadRequest {
		t.Errorf("in a presigned URL: got %d, %s", status, body)
	}

	// The completion leaves out the second of two parts, and describes the whole object.
	id := must(f.core.NewMultipartUpload(ctx, bucket, "a", minio.PutObjectOptions{}))
	first := must(f.core.PutObjectPart(ctx, bucket, "a", id, 1, strings.NewReader("one"), 3, minio.PutObjectPartOptions{}))
	must(f.core.PutObjectPart(ctx, bucket, "a", id, 2, strings.NewReader("two"), 3, minio.PutObjectPartOptions{}))
	document := "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>" + first.ETag + "</ETag></Part></CompleteMultipartUpload>"
	for name, value := range map[string]string{"X-Amz-Checksum-Crc32": crc32Of("onetwo"), "X-Amz-Mp-Object-Size": "6"} {
		if status, body := f.send("POST", "/bucket/a?uploadId="+id, document, name, value); status != http.StatusBadRequest {
			t.Errorf("%s in a completion: got %d, %s", name, status, body)
		}
	}
	f.want("a", []byte("old"))
}

func TestListingsEncodeKeysOnRequest(t *testing.T) {
	f := start(t, signed)
	for _, key := range []string{"100%", "a+b", "c+d/e"} {
		f.put(key, nil)
		must(f.core.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{}))
	}
	for _, listing := range []string{"", "list-type=2&", "uploads&"} {
		_, body := f.send("GET", "/bucket?"+listing+"delimiter=/&encoding-type=url", "")
		for _, want := range []string{"<Key>100%25<", "<Key>a%2Bb<", "<Prefix>c%2Bd", "<EncodingType>url<"} {
			if !strings.Contains(body, want) {
				t.Errorf("%q lacks %s: %s", listing, want, body)
			}
		}
		if _, body := f.send("GET", "/bucket?"+listing+"delimiter=/", ""); !strings.Contains(body, "<Key>a+b<") {
			t.Errorf("%q without the encoding gives %s", listing, body)
		}
	}
}

func TestListBucketsKeepsToItsPrefix(t *testing.T) {
	f := start(t, signed)
	ok(t, f.MakeBucket(ctx, "scratch-1", minio.MakeBucketOptions{}))
	if _, body := f.send("GET", "/?prefix=scratch-", ""); strings.Count(body, "<Name>") != 1 || !strings.Contains(body, "<Name>scratch-1<") {
		t.Errorf("got %s", body)
	}
}

func TestEmptyBodyGetsItsContinue(t *testing.T) {
	f := start(t, signed)
	link := must(f.PresignedPutObject(ctx, bucket, "empty", time.Minute))
	conn := must(net.Dial("tcp", link.Host))
	defer conn.Close()
	fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 0\r\nExpect: 100-continue\r\n\r\n", link.RequestURI(), link.Host)
	replies := bufio.NewReader(conn)
	for _, want := range []int{http.StatusContinue, http.StatusOK} {
		if got := must(http.ReadResponse(replies, nil)).StatusCode; got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
}
