package s3_test

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/objects"
	"github.com/untorn-kv/untorn/s3"
)

func (f *fixture) sdk(region string) *awss3.Client {
	return awss3.New(awss3.Options{
		BaseEndpoint: &f.url, UsePathStyle: true, Region: region, Credentials: awscredentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenSupported,
	})
}

// upload sends parts, and returns the path and the document that complete the upload.
func (f *fixture) upload(key string, parts ...string) (path, document string) {
	id := must(f.core.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{}))
	path = "/bucket/" + key + "?uploadId=" + id
	for i, part := range parts {
		etag := f.expect(200, "", "PUT", fmt.Sprint(path, "&partNumber=", i+1), part).Get("ETag")
		document += fmt.Sprintf("<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>", i+1, etag)
	}
	return path, "<CompleteMultipartUpload>" + document + "</CompleteMultipartUpload>"
}

func TestTransferManagerWorksWithItsDefaultsInAnyRegion(t *testing.T) {
	f := start(t, signed)
	manager := transfermanager.New(f.sdk("eu-west-3"))
	for _, size := range []int{0, 5, 17 * mib} {
		data := enginetest.Value(1, size)
		must(manager.UploadObject(ctx, &transfermanager.UploadObjectInput{Bucket: aws.String(bucket), Key: aws.String("a"), Body: bytes.NewReader(data)}))
		got := must(manager.GetObject(ctx, &transfermanager.GetObjectInput{Bucket: aws.String(bucket), Key: aws.String("a")}))
		if !bytes.Equal(must(io.ReadAll(got.Body)), data) {
			t.Errorf("%d bytes came back changed", size)
		}
	}
}

func TestPartsMayBeEmptyAndAreReadByNumber(t *testing.T) {
	f := start(t, signed)
	path, document := f.upload("a", "one", "", "three")
	f.expect(200, "-3", "POST", path, document)
	header := f.expect(206, "three", "GET", "/bucket/a?partNumber=3", "")
	if header.Get("Content-Range") != "bytes 3-7/8" || header.Get("X-Amz-Mp-Parts-Count") != "3" {
		t.Errorf("got %v", header)
	}
	if header := f.expect(200, "", "HEAD", "/bucket/a?partNumber=2", ""); header.Get("Content-Length") != "0" {
		t.Errorf("the empty part has %v", header)
	}
	f.expect(416, "InvalidPartNumber", "GET", "/bucket/a?partNumber=4", "")
	f.expect(200, "<PartsCount>3</PartsCount>", "GET", "/bucket/a?attributes", "", "X-Amz-Object-Attributes", "ObjectParts")
	f.put("whole", []byte("whole"))
	f.expect(206, "whole", "GET", "/bucket/whole?partNumber=1", "")
}

func TestHarmlessParametersAreIgnored(t *testing.T) {
	f := start(t, signed)
	f.expect(200, "", "PUT", "/bucket/a?x-id=PutObject&v=2", "contents")
	f.expect(200, "contents", "GET", "/bucket/a?v=2&1700000000", "")
	f.expect(200, "<Key>a</Key>", "GET", "/bucket?list-type=2&metadata=true", "")
}

func TestCopyOntoItselfRewritesOnlyTheDescription(t *testing.T) {
	f := start(t, signed)
	data := enginetest.Value(1, 2*mib)
	etag := f.put("a", data).ETag
	before := f.engine.Stats().BytesWritten
	f.expect(400, "InvalidRequest", "PUT", "/bucket/a", "", "X-Amz-Copy-Source", "bucket/a")
	f.expect(200, etag, "PUT", "/bucket/a", "", "X-Amz-Copy-Source", "bucket/a", "X-Amz-Metadata-Directive", "REPLACE", "Content-Type", "x/new")
	f.expect(200, crc32Of(string(data))[:4], "PUT", "/bucket/a", "", "X-Amz-Copy-Source", "bucket/a", "X-Amz-Checksum-Algorithm", "CRC32")
	f.expect(200, "", "PUT", "/bucket/a?tagging", "<Tagging><TagSet><Tag><Key>k</Key><Value>a b</Value></Tag></TagSet></Tagging>")
	if written := f.engine.Stats().BytesWritten - before; written > mib/4 {
		t.Errorf("%d bytes were written", written)
	}
	header := f.expect(200, "", "HEAD", "/bucket/a", "", "X-Amz-Checksum-Mode", "ENABLED")
	if header.Get("Content-Type") != "x/new" || header.Get("X-Amz-Checksum-Crc32") != crc32Of(string(data)) {
		t.Errorf("got %v", header)
	}
	f.expect(200, "<Value>a b</Value>", "GET", "/bucket/a?tagging", "")
	f.want("a", data)
}

func TestCopyFollowsItsDirectivesAndConditions(t *testing.T) {
	f := start(t, signed)
	f.expect(200, "", "PUT", "/bucket/a", "x", "Content-Type", "x/old", "X-Amz-Tagging", "k=old")
	f.expect(200, "", "PUT", "/bucket/b", "", "X-Amz-Copy-Source", "bucket/a", "Content-Type", "x/new", "X-Amz-Meta-K", "v", "X-Amz-Tagging", "k=new")
	if header := f.expect(200, "x", "GET", "/bucket/b", ""); header.Get("Content-Type") != "x/old" || header.Get("X-Amz-Meta-K") != "" {
		t.Errorf("got %v", header)
	}
	f.expect(200, "<Value>old<", "GET", "/bucket/b?tagging", "")
	f.expect(412, "", "PUT", "/bucket/b", "", "X-Amz-Copy-Source", "bucket/a", "If-None-Match", "*")
	f.expect(412, "", "PUT", "/bucket/c", "", "X-Amz-Copy-Source", "bucket/a", "X-Amz-Copy-Source-If-None-Match", "*")
}

func TestEmptyListingHasAKeyCount(t *testing.T) {
	start(t, signed).expect(200, "<KeyCount>0</KeyCount>", "GET", "/bucket?list-type=2", "")
}

func TestStaleIfRangeGetsTheWholeObject(t *testing.T) {
	f := start(t, signed)
	stale := `"` + f.put("a", []byte("old")).ETag + `"`
	fresh := `"` + f.put("a", []byte("0123456789")).ETag + `"`
	modified := f.expect(200, "", "HEAD", "/bucket/a", "").Get("Last-Modified")
	for validator, status := range map[string]int{stale: 200, "W/" + fresh: 200, "Mon, 02 Jan 2006 15:04:05 GMT": 200, fresh: 206, modified: 206} {
		f.expect(status, "234", "GET", "/bucket/a", "", "Range", "bytes=2-4", "If-Range", validator)
	}
	f.expect(200, "234", "GET", "/bucket/a", "", "If-Unmodified-Since", modified, "If-Match", stale+", "+fresh)
	for name, value := range map[string]string{"If-Modified-Since": modified, "If-None-Match": stale + ", W/" + fresh} {
		if header := f.expect(304, "", "GET", "/bucket/a", "", name, value); header.Get("ETag") != fresh {
			t.Errorf("%s: got %v", name, header)
		}
	}
}

func TestRepeatedCompletionGetsTheSameReply(t *testing.T) {
	f := start(t, signed)
	abandoned, _ := f.upload("a", "one")
	path, document := f.upload("a", "one")
	var first struct{ ETag string }
	_, body := f.send("POST", path, document, "If-None-Match", "*")
	ok(t, xml.Unmarshal([]byte(body), &first))
	f.expect(200, strings.Trim(first.ETag, `"`), "POST", path, document, "If-None-Match", "*")

	f.expect(204, "", "DELETE", abandoned, "")
	f.expect(404, "NoSuchUpload", "POST", abandoned, document)
	f.put("a", []byte("replaced"))
	f.expect(404, "NoSuchUpload", "POST", path, document)
	f.want("a", []byte("replaced"))
}

func TestChecksumsOfAnUploadAreVerifiedAndKept(t *testing.T) {
	f := start(t, signed)
	client, b, key := f.sdk(region), aws.String(bucket), aws.String("a")
	id := must(client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{
		Bucket: b, Key: key, ChecksumAlgorithm: types.ChecksumAlgorithmCrc32, ChecksumType: types.ChecksumTypeFullObject,
	})).UploadId
	var parts []types.CompletedPart
	for i, text := range []string{"one", "two"} {
		part := must(client.UploadPart(ctx, &awss3.UploadPartInput{Bucket: b, Key: key, UploadId: id, PartNumber: aws.Int32(int32(i + 1)), Body: strings.NewReader(text)}))
		parts = append(parts, types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: part.ETag, ChecksumCRC32: part.ChecksumCRC32})
	}
	complete := func(parts ...types.CompletedPart) error {
		_, err := client.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
			Bucket: b, Key: key, UploadId: id, ChecksumCRC32: aws.String(crc32Of("onetwo")), MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		return err
	}
	wrong := parts[1]
	wrong.ChecksumCRC32 = parts[0].ChecksumCRC32
	for code, err := range map[string]error{"BadDigest": complete(parts[0]), "InvalidPart": complete(parts[0], wrong)} {
		if err == nil || !strings.Contains(err.Error(), code) {
			t.Errorf("got %v, want %s", err, code)
		}
	}
	ok(t, complete(parts...))
	if got := f.expect(200, "onetwo", "GET", "/bucket/a", "", "X-Amz-Checksum-Mode", "ENABLED").Get("X-Amz-Checksum-Crc32"); got != crc32Of("onetwo") {
		t.Errorf("the object's checksum is %q", got)
	}
	if got := f.expect(206, "ne", "GET", "/bucket/a", "", "X-Amz-Checksum-Mode", "ENABLED", "Range", "bytes=1-2").Get("X-Amz-Checksum-Crc32"); got != "" {
		t.Errorf("a range has the checksum %q", got)
	}
}

func TestConditionalDeletes(t *testing.T) {
	f := start(t, signed)
	etag := f.put("a", []byte("live")).ETag
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"If-Match", `"other"`, 412}, {"If-None-Match", "*", 412}, {"X-Amz-If-Match-Size", "5", 412}, {"X-Amz-If-Match-Size", "four", 400},
		{"X-Amz-If-Match-Last-Modified-Time", "Mon, 02 Jan 2096 15:04:05 GMT", 412}, {"X-Amz-If-Match-Last-Modified-Time", "today", 400},
	} {
		f.expect(c.status, "", "DELETE", "/bucket/a", "", c.header, c.value)
		f.want("a", []byte("live"))
	}
	f.expect(204, "", "DELETE", "/bucket/a", "", "If-Match", etag, "X-Amz-If-Match-Size", "4")
	f.expect(404, "NoSuchKey", "GET", "/bucket/a", "")

	f.put("a", []byte("live"))
	f.expect(200, "<DeleteResult></DeleteResult>", "POST", "/bucket?delete", "<Delete><Quiet>true</Quiet><Object><Key>a</Key><ETag>"+etag+"</ETag></Object></Delete>")
	f.expect(404, "NoSuchKey", "GET", "/bucket/a", "")
}

func TestCleanUpToolsCanEmptyABucketByVersions(t *testing.T) {
	f := start(t, signed)
	for _, key := range []string{"a+b", "c/d", "e"} {
		f.put(key, nil)
	}
	versions := f.ListObjects(ctx, bucket, minio.ListObjectsOptions{WithVersions: true, Recursive: true, MaxKeys: 2})
	for failure := range f.RemoveObjects(ctx, bucket, versions, minio.RemoveObjectsOptions{}) {
		t.Error(failure.Err)
	}
	ok(t, f.RemoveBucket(ctx, bucket))
}

func TestDowntimeDoesNotExpireAnUpload(t *testing.T) {
	opts := s3.Options{AccessKey: accessKey, SecretKey: secretKey, UploadIdle: time.Second}
	f := start(t, opts)
	path, document := f.upload("a", "one")
	stopped := f.disk.Crash(1)
	time.Sleep(opts.UploadIdle)
	startOn(t, stopped, opts).expect(200, "", "POST", path, document)
}

func TestMalformedRequestsNameTheirCause(t *testing.T) {
	f := start(t, signed)
	for source, cause := range map[string]string{"bucket/%zz": "encoding", "bucket": "copy source", "bucket/a?b": "%3F", "bucket/a?versionId=7": "version"} {
		f.expect(400, cause, "PUT", "/bucket/copy", "", "X-Amz-Copy-Source", source)
	}
	signature := ";chunk-signature=" + strings.Repeat("0", 64)
	for payload, bodies := range map[string][]string{
		"STREAMING-UNSIGNED-PAYLOAD-TRAILER": {"zz\r\nnew\r\n0\r\n\r\n", "-3\r\nnew\r\n0\r\n\r\n", strings.Repeat("1", mib)},
		"STREAMING-AWS4-HMAC-SHA256-PAYLOAD": {"zz" + signature + "\r\nnew\r\n", "-3" + signature + "\r\nnew\r\n", "3" + signature + "\r\nnew"},
	} {
		for _, body := range bodies {
			f.expect(400, "<Message>", "PUT", "/bucket/a", body, "X-Amz-Content-Sha256", payload, "X-Amz-Decoded-Content-Length", "3")
		}
	}
	f.expect(400, "MaxMessageLengthExceeded", "POST", "/bucket?delete", strings.Repeat(" ", 4*mib+1))
	f.expect(404, "NoSuchKey", "GET", "/bucket/a", "")

	version2 := must(minio.New(strings.TrimPrefix(f.url, "http://"), &minio.Options{Creds: credentials.NewStaticV2(accessKey, secretKey, ""), Region: region}))
	link := must(version2.PresignedGetObject(ctx, bucket, "a", time.Minute, nil))
	f.expectOf(must(http.NewRequest("GET", link.String(), nil)), 400, "Please use AWS4-HMAC-SHA256")
	if _, err := version2.ListBuckets(ctx); err == nil || !strings.Contains(err.Error(), "Please use AWS4-HMAC-SHA256") {
		t.Errorf("a header of version 2 gives %v", err)
	}
}

func TestPresignedURLCarriesHeadersInItsQuery(t *testing.T) {
	f := start(t, signed)
	link := must(f.Presign(ctx, "PUT", bucket, "a", time.Minute, url.Values{"x-amz-meta-colour": {"red"}, "x-amz-tagging": {"k=v"}}))
	f.expectOf(must(http.NewRequest("PUT", link.String(), strings.NewReader("new"))), 200, "")
	if header := f.expect(200, "new", "GET", "/bucket/a", ""); header.Get("X-Amz-Meta-Colour") != "red" || header.Get("X-Amz-Tagging-Count") != "1" {
		t.Errorf("got %v", header)
	}
}

func TestPageOfTheLongestKeysIsNotTooLargeToSend(t *testing.T) {
	f := start(t, signed)
	store := must(objects.New(f.engine, []byte("s3")))
	for i := range 1000 {
		must(store.Put(ctx, fmt.Sprintf("bucket/%04d%s", i, strings.Repeat("&", 1020)), strings.NewReader(""), objects.PutOptions{}))
	}
	f.expect(200, "<IsTruncated>true<", "GET", "/bucket?list-type=2", "")
}
