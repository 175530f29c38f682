package s3

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/johannesboyne/gofakes3"
	"github.com/untorn-kv/untorn/objects"
)

// CopyObjectSnapshot streams the source as it was when it was opened, so an object may be copied onto itself.
func (c *call) CopyObjectSnapshot(req gofakes3.CopyRequest) (result gofakes3.CopyObjectResult, _, _ gofakes3.VersionID, _ error) {
	source, err := c.openSource(req.SrcBucket, req.SrcKey)
	if err != nil {
		return result, "", "", err
	}
	defer source.Close() //nolint:errcheck // only a second Close fails
	headers, err := req.Prepare(describe(req.SrcKey, source.Info()))
	if err != nil {
		return result, "", "", err
	}
	info, err := c.put(req.DstBucket, req.DstKey, headers, source, req.Dest)
	return gofakes3.CopyObjectResult{ETag: quote(info.ETag), LastModified: gofakes3.NewContentTime(info.ModTime)}, "", "", err
}

// CopyObject is part of the library's interface, which calls CopyObjectSnapshot in its place.
func (c *call) CopyObject(srcBucket, srcKey, dstBucket, dstKey string, headers map[string]string) (gofakes3.CopyObjectResult, error) {
	return c.CopyObjectConditional(srcBucket, srcKey, dstBucket, dstKey, headers, nil)
}

// CopyObjectConditional is like CopyObject in that.
func (c *call) CopyObjectConditional(srcBucket, srcKey, dstBucket, dstKey string, headers map[string]string, conditions *gofakes3.WriteConditions) (gofakes3.CopyObjectResult, error) {
	result, _, _, err := c.CopyObjectSnapshot(gofakes3.CopyRequest{
		SrcBucket: srcBucket, SrcKey: srcKey, DstBucket: dstBucket, DstKey: dstKey, Dest: conditions,
		Prepare: func(*gofakes3.Object) (map[string]string, error) { return headers, nil },
	})
	return result, err
}

func (c *call) openSource(bucket, key string) (*objects.Object, error) {
	if err := c.needBucket(bucket); err != nil {
		return nil, err
	}
	return c.open(bucket, key)
}

func isPartCopy(r *http.Request) bool {
	return r.Method == http.MethodPut && r.Header.Get("X-Amz-Copy-Source") != "" && r.URL.Query().Has("uploadId")
}

// copyPart is UploadPartCopy, which the library lacks. Clients copy large objects with it.
func (c *call) copyPart() error {
	query, header := c.request.URL.Query(), c.request.Header
	number, err := strconv.Atoi(query.Get("partNumber"))
	if err != nil {
		return gofakes3.ErrInvalidPart
	}
	path, _ := url.PathUnescape(header.Get("X-Amz-Copy-Source")) // filterCopySource has encoded it.
	for _, name := range []string{"If-None-Match", "If-Modified-Since"} {
		if header.Get("X-Amz-Copy-Source-"+name) != "" {
			return notImplemented("x-amz-copy-source-" + strings.ToLower(name) + " for a part")
		}
	}
	source, err := c.openSource(splitPath(path))
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // only a second Close fails
	if err := checkUnchanged(header, "X-Amz-Copy-Source-", source.Info()); err != nil {
		return err
	}
	section, err := sectionOf(source, header.Get("X-Amz-Copy-Source-Range"))
	if err != nil {
		return err
	}
	bucket, key := splitPath(c.request.URL.Path)
	part, err := c.putPart(bucket, key, gofakes3.UploadID(query.Get("uploadId")), number, section)
	if err != nil {
		return err
	}
	type CopyPartResult struct {
		ETag         string
		LastModified gofakes3.ContentTime
	}
	c.send(http.StatusOK, CopyPartResult{quote(part.ETag), gofakes3.NewContentTime(part.ModTime)})
	return nil
}

func sectionOf(o *objects.Object, bytes string) (io.Reader, error) {
	if bytes == "" {
		return o, nil
	}
	var first, last int64
	_, err := fmt.Sscanf(bytes+"\n", "bytes=%d-%d\n", &first, &last)
	if err != nil || first < 0 || first > last || last >= o.Info().Size {
		return nil, gofakes3.ErrorMessagef(gofakes3.ErrInvalidArgument, "x-amz-copy-source-range must be bytes=first-last, within the source's %d bytes.", o.Info().Size)
	}
	return io.NewSectionReader(o, first, last-first+1), nil
}
