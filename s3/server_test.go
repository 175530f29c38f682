package s3_test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/objects"
)

func TestObjectsComeBackInEachWayThatAClientSendsThem(t *testing.T) {
	f := start(t, signed)
	for i, opts := range []minio.PutObjectOptions{
		{}, {DisableContentSha256: true}, {SendContentMd5: true}, {Checksum: minio.ChecksumCRC32C},
		{Checksum: minio.ChecksumSHA256, DisableContentSha256: true},
	} {
		for _, size := range []int{0, 5, 700_000} {
			data, key := enginetest.Value(uint64(i), size), "a b+c/é%20?&//x/"
			opts.ContentType, opts.CacheControl = "text/x-test", "no-cache"
			opts.UserMetadata, opts.UserTags = map[string]string{"Colour": "dark  red"}, map[string]string{"k": "v"}
			sent := must(f.PutObject(ctx, bucket, key, bytes.NewReader(data), int64(size), opts))
			f.want(key, data)
			info := must(f.StatObject(ctx, bucket, key, minio.StatObjectOptions{}))
			if etag := fmt.Sprintf("%x", md5.Sum(data)); sent.ETag != etag || info.ETag != etag || info.Size != int64(size) ||
				info.ContentType != opts.ContentType || info.UserMetadata["Colour"] != "dark  red" || info.UserTagCount != 1 ||
				info.Metadata.Get("Cache-Control") != "no-cache" || info.Metadata.Get("Content-Encoding") != "" || time.Since(info.LastModified) > time.Minute {
				t.Fatalf("way %d, %d bytes: got %+v", i, size, info)
			}
		}
	}
}

func TestGoProgramsReadWhatTheServerStores(t *testing.T) {
	f := start(t, signed)
	must(f.PutObject(ctx, bucket, "a/b", strings.NewReader("hi"), 2, minio.PutObjectOptions{UserMetadata: map[string]string{"k": "v"}}))
	info := must(must(objects.New(f.engine, []byte("s3"))).Stat("bucket/a/b"))
	if info.Size != 2 || len(info.Metadata) != 1 || info.Metadata["X-Amz-Meta-K"] != "v" {
		t.Errorf("got %+v", info)
	}
	must(time.Parse(time.RFC3339, string(must(f.engine.Get([]byte("s3/buckets/bucket"))))))
}

func TestMultipartUploadOutlivesAPowerCut(t *testing.T) {
	f := start(t, signed)
	data := enginetest.Value(1, mib+100)
	id := must(f.core.NewMultipartUpload(ctx, bucket, "big", minio.PutObjectOptions{ContentType: "x/y"}))
	putPart := func(key string, number int, data []byte) (minio.CompletePart, error) {
		part, err := f.core.PutObjectPart(ctx, bucket, key, id, number, bytes.NewReader(data), int64(len(data)), minio.PutObjectPartOptions{})
		return minio.CompletePart{PartNumber: number, ETag: part.ETag}, err
	}
	first := must(putPart("big", 1, data[:mib]))

	f = startOn(t, f.disk.Crash(1), signed)
	second := must(putPart("big", 2, data[mib:]))
	_, err := putPart("other", 3, data[:1])
	wantCode(t, err, "NoSuchUpload")
	page := must(f.core.ListObjectParts(ctx, bucket, "big", id, 0, 1))
	next := must(f.core.ListObjectParts(ctx, bucket, "big", id, page.NextPartNumberMarker, 1))
	if !page.IsTruncated || page.ObjectParts[0].Size != mib || next.IsTruncated || next.ObjectParts[0].Size != 100 {
		t.Errorf("the parts are %+v and %+v", page, next)
	}
	complete := func(parts ...minio.CompletePart) (minio.UploadInfo, error) {
		return f.core.CompleteMultipartUpload(ctx, bucket, "big", id, parts, minio.PutObjectOptions{})
	}
	_, err = complete(second, first)
	wantCode(t, err, "InvalidPartOrder")
	_, err = complete(minio.CompletePart{PartNumber: 1, ETag: second.ETag})
	wantCode(t, err, "InvalidPart")
	done := must(complete(first, second))

	f = startOn(t, f.disk.Crash(2), signed)
	f.want("big", data)
	one, two := md5.Sum(data[:mib]), md5.Sum(data[mib:])
	etag := fmt.Sprintf("%x-2", md5.Sum(append(one[:], two[:]...)))
	info, listed := must(f.StatObject(ctx, bucket, "big", minio.StatObjectOptions{})), <-f.ListObjects(ctx, bucket, minio.ListObjectsOptions{})
	if done.ETag != etag || info.ETag != etag || listed.ETag != etag || info.ContentType != "x/y" {
		t.Errorf("the ETags are %s, %s and %s, want %s", done.ETag, info.ETag, listed.ETag, etag)
	}
	for header, want := range map[string]int{"If-Match": http.StatusOK, "If-None-Match": http.StatusNotModified} {
		if status, _ := f.send("GET", "/bucket/big", "", header, `"`+etag+`"`); status != want {
			t.Errorf("%s gives %d, want %d", header, status, want)
		}
	}
}

func TestRangesAndConditions(t *testing.T) {
	f := start(t, signed)
	old := f.put("a", []byte("0123456789")).ETag
	for _, c := range []struct {
		headers []string
		status  int
		body    string
	}{
		{[]string{"Range", "bytes=2-4"}, 206, "234"},
		{[]string{"Range", "bytes=-20"}, 206, "0123456789"},
		{[]string{"Range", "bytes=10-"}, 416, "InvalidRange"},
		{[]string{"If-Match", `"other"`}, 412, "PreconditionFailed"},
		{[]string{"If-Unmodified-Since", "Mon, 02 Jan 2006 15:04:05 GMT"}, 412, "PreconditionFailed"},
		{[]string{"If-None-Match", `"other"`, "If-Modified-Since", "Mon, 02 Jan 2096 15:04:05 GMT"}, 200, "0123456789"},
	} {
		if status, body := f.send("GET", "/bucket/a", "", c.headers...); status != c.status || status < 300 && body != c.body || !strings.Contains(body, c.body) {
			t.Errorf("%q: got %d, %q", c.headers, status, body)
		}
	}
	for _, c := range []struct {
		key, header, value string
		status             int
	}{
		{"a", "If-None-Match", "*", 412}, {"b", "If-None-Match", "*", 200}, {"c", "If-Match", old, 404},
		{"a", "If-Match", old, 200}, {"a", "If-Match", old, 412},
	} {
		if status, body := f.send("PUT", "/bucket/"+c.key, "new", c.header, c.value); status != c.status {
			t.Errorf("%+v: got %d, %s", c, status, body)
		}
	}
}

func TestListingsFoldAndPage(t *testing.T) {
	f := start(t, signed)
	keys := []string{"a", "a/", "a/b", "a/c/d", "b <&>\n+", "c/1", "c/2"}
	for _, key := range keys {
		f.put(key, nil)
		must(f.core.NewMultipartUpload(ctx, bucket, key, minio.PutObjectOptions{}))
	}
	must(f.core.NewMultipartUpload(ctx, bucket, "a", minio.PutObjectOptions{}))
	ok(t, f.MakeBucket(ctx, bucket+"2", minio.MakeBucketOptions{}))
	must(f.PutObject(ctx, bucket+"2", "elsewhere", strings.NewReader(""), 0, minio.PutObjectOptions{}))

	folded := []string{"a", "a/", "b <&>\n+", "c/"}
	for _, c := range []struct {
		opts minio.ListObjectsOptions
		want []string
	}{
		{minio.ListObjectsOptions{Recursive: true, MaxKeys: 2}, keys},
		{minio.ListObjectsOptions{Recursive: true, MaxKeys: 2, UseV1: true}, keys},
		{minio.ListObjectsOptions{MaxKeys: 1}, folded},
		{minio.ListObjectsOptions{MaxKeys: 1, UseV1: true}, folded},
		{minio.ListObjectsOptions{Prefix: "a/", StartAfter: "a/"}, []string{"a/b", "a/c/"}},
	} {
		var got []string
		for info := range f.ListObjects(ctx, bucket, c.opts) {
			ok(t, info.Err)
			got = append(got, info.Key)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.opts, got, c.want)
		}
	}
	for delimiter, want := range map[string][]string{"": keys, "/": folded} {
		var got []string
		for page := (minio.ListMultipartUploadsResult{IsTruncated: true}); page.IsTruncated; {
			page = must(f.core.ListMultipartUploads(ctx, bucket, "", page.NextKeyMarker, page.NextUploadIDMarker, delimiter, 1))
			for _, u := range page.Uploads {
				got = append(got, u.Key)
			}
			for _, p := range page.CommonPrefixes {
				got = append(got, p.Prefix)
			}
		}
		if want = append([]string{"a"}, want...); !slices.Equal(got, want) {
			t.Errorf("uploads by %q: got %q, want %q", delimiter, got, want)
		}
	}
}

func TestCopies(t *testing.T) {
	f := start(t, signed)
	data := enginetest.Value(1, mib)
	must(f.PutObject(ctx, bucket, "a +", bytes.NewReader(data), mib, minio.PutObjectOptions{UserMetadata: map[string]string{"K": "old"}}))
	source := minio.CopySrcOptions{Bucket: bucket, Object: "a +"}
	must(f.CopyObject(ctx, minio.CopyDestOptions{Bucket: bucket, Object: "b"}, source))
	must(f.CopyObject(ctx, minio.CopyDestOptions{Bucket: bucket, Object: "a +", ReplaceMetadata: true, UserMetadata: map[string]string{"K": "new"}}, source))
	for key, want := range map[string]string{"a +": "new", "b": "old"} {
		f.want(key, data)
		if got := must(f.StatObject(ctx, bucket, key, minio.StatObjectOptions{})).UserMetadata["K"]; got != want {
			t.Errorf("%q has the metadata %q, want %q", key, got, want)
		}
	}

	id := must(f.core.NewMultipartUpload(ctx, bucket, "c", minio.PutObjectOptions{}))
	_, err := f.core.CopyObjectPart(ctx, bucket, "a +", bucket, "c", id, 1, 0, mib+1, nil)
	wantCode(t, err, "InvalidArgument")
	_, err = f.core.CopyObjectPart(ctx, bucket, "a +", bucket, "c", id, 1, 0, 1, map[string]string{"x-amz-copy-source-if-match": "other"})
	wantCode(t, err, "PreconditionFailed")
	part := must(f.core.CopyObjectPart(ctx, bucket, "a +", bucket, "c", id, 1, 1000, 500_000, nil))
	must(f.core.CompleteMultipartUpload(ctx, bucket, "c", id, []minio.CompletePart{part}, minio.PutObjectOptions{}))
	f.want("c", data[1000:501_000])
}

func TestDeletedBucketLeavesNothing(t *testing.T) {
	f := start(t, signed)
	wantCode(t, f.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}), "BucketAlreadyOwnedByYou")
	if buckets := must(f.ListBuckets(ctx)); len(buckets) != 1 || buckets[0].Name != bucket || time.Since(buckets[0].CreationDate) > time.Minute {
		t.Errorf("the buckets are %+v", buckets)
	}

	// The bucket is empty, but an object is on its way into it.
	body, feed := io.Pipe()
	stored := make(chan error)
	go func() {
		_, err := f.PutObject(ctx, bucket, "slow", body, 2*mib, minio.PutObjectOptions{})
		stored <- err
	}()
	must(feed.Write(make([]byte, mib)))
	for f.engine.Stats().ValueBytes < mib/4 {
		time.Sleep(time.Millisecond)
	}
	wantCode(t, f.RemoveBucket(ctx, bucket), "OperationAborted")
	must(feed.Write(make([]byte, mib)))
	ok(t, feed.Close())
	ok(t, <-stored)

	f.put("small", nil)
	must(f.core.NewMultipartUpload(ctx, bucket, "unfinished", minio.PutObjectOptions{}))
	wantCode(t, f.RemoveBucket(ctx, bucket), "BucketNotEmpty")
	for failure := range f.RemoveObjects(ctx, bucket, f.ListObjects(ctx, bucket, minio.ListObjectsOptions{}), minio.RemoveObjectsOptions{}) {
		t.Error(failure.Err)
	}
	_, err := f.get("small", minio.GetObjectOptions{})
	wantCode(t, err, "NoSuchKey")
	ok(t, f.RemoveBucket(ctx, bucket))
	_, err = f.get("small", minio.GetObjectOptions{})
	wantCode(t, err, "NoSuchBucket")
	if keys := f.engine.Stats().Keys; keys != 1 {
		t.Errorf("%d keys are left, where only the store's version should be", keys)
	}
}

func TestBucketHasNoVersioningStatus(t *testing.T) {
	status, body := start(t, signed).send("GET", "/bucket?versioning", "")
	if status != http.StatusOK || !strings.Contains(body, "<VersioningConfiguration") || strings.Contains(body, "Status") {
		t.Errorf("got %d, %s", status, body)
	}
}

func TestFullVolumeIsSaidSoAndKeepsTheOldObject(t *testing.T) {
	f := start(t, signed)
	f.put("a", []byte("old"))
	for i := 0; f.engine.Put(fmt.Append(nil, i), make([]byte, 64<<10)) == nil; i++ {
		continue
	}
	if status, body := f.send("PUT", "/bucket/a", strings.Repeat("x", 200_000)); status != http.StatusInsufficientStorage || !strings.Contains(body, "full") {
		t.Errorf("got %d, %s", status, body)
	}
	f.want("a", []byte("old"))
}

func TestDamageBreaksTheDownload(t *testing.T) {
	f := start(t, signed)
	data := enginetest.Value(1, mib+3000) // The last chunk is too long to be kept inline.
	f.put("a", data)
	image := f.disk.Peek(0, int(f.disk.Size()))
	f.disk.FlipBit(int64(bytes.Index(image, data[mib:])), 0)
	got, err := f.get("a", minio.GetObjectOptions{})
	if err == nil || !bytes.HasPrefix(data, got) {
		t.Errorf("got %d bytes, and %v", len(got), err)
	}
	ok(t, f.RemoveObject(ctx, bucket, "a", minio.RemoveObjectOptions{}))
}
