package s3_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
)

// The fixture was written by untorn-s3 of the release 2553f67, through boto3. Never make it again.
// Each object holds its key and a line feed, repeated up to its size.
func TestVolumeOfTheFirstReleaseIsServedWhole(t *testing.T) {
	packed := must(os.Open("testdata/release-2553f67.untorn.gz"))
	defer packed.Close()
	volume := filepath.Join(t.TempDir(), "s3.untorn")
	ok(t, os.WriteFile(volume, must(io.ReadAll(must(gzip.NewReader(packed)))), 0o600))
	f := startAt(t, volume, signed)
	contents := func(key string, size int) string { return strings.Repeat(key+"\n", size)[:size] }

	sizes := map[string]int{"described": 5, "inline": 60_000, "chunks": 600_000, "parts": 300_100, "../up": 3, "a//b": 4, "folder/": 5, "é +%?": 6, "empty": 0}
	for info := range f.ListObjects(ctx, bucket, minio.ListObjectsOptions{Recursive: true}) {
		ok(t, info.Err)
		if size, known := sizes[info.Key]; !known || int64(size) != info.Size {
			t.Errorf("%q is listed with %d bytes", info.Key, info.Size)
		}
		f.want(info.Key, []byte(contents(info.Key, sizes[info.Key])))
		delete(sizes, info.Key)
	}
	if buckets := must(f.ListBuckets(ctx)); len(sizes) > 0 || len(buckets) != 2 || buckets[1].Name != "empty.bucket" {
		t.Errorf("the objects %v are missing, and the buckets are %v", sizes, buckets)
	}
	header := f.expect(200, "", "HEAD", "/bucket/described", "")
	if header.Get("Content-Type") != "text/x-test" || header.Get("Cache-Control") != "no-cache" ||
		header.Get("X-Amz-Meta-Colour") != "red" || len(header.Get("X-Amz-Meta-Long")) != 3000 {
		t.Errorf("got %v", header)
	}
	f.expect(200, "<Key>k</Key><Value>a b</Value>", "GET", "/bucket/described?tagging", "")
	f.expect(206, contents("parts", 300_100)[300_000:], "GET", "/bucket/parts?partNumber=2", "")

	id := must(f.core.ListMultipartUploads(ctx, bucket, "", "", "", "", 10)).Uploads[0].UploadID
	first := must(f.core.ListObjectParts(ctx, bucket, "unfinished", id, 0, 10)).ObjectParts[0].ETag
	whole, path := contents("unfinished", 300_100), "/bucket/unfinished?uploadId="+id
	second := f.expect(200, "", "PUT", path+"&partNumber=2", whole[300_000:]).Get("ETag")
	const part = "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>"
	f.expect(200, "", "POST", path, fmt.Sprintf("<CompleteMultipartUpload>"+part+part+"</CompleteMultipartUpload>", 1, first, 2, second))
	f.want("unfinished", []byte(whole))
}
