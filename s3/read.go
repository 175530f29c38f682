package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
)

// A selection is the part of an object that a GET or HEAD asks for.
type selection struct {
	start, length int64
	partial       bool
	sum           checksum
	// parts is the number of the object's parts, if the request names one of them.
	parts *int32
}

// selectFrom checks the request's conditions, and applies its range or its part number.
func (c *call) selectFrom(info objects.Info, parts []objects.Part, number *int32) (selection, error) {
	if err := checkRead(c.header, "", info); err != nil {
		if errors.Is(err, errNotModified) {
			c.sendValidators(info)
		}
		return selection{}, err
	}
	whole := selection{length: info.Size, sum: storedChecksum(info.Checksum, "")}
	switch {
	case number != nil && int(*number) > max(len(parts), 1):
		return selection{}, s3err.GetInvalidPartNumberRangeErr(int32(max(len(parts), 1)), *number)
	case number != nil && parts == nil:
		whole.partial = true
		return whole, nil
	case number != nil:
		part := parts[*number-1]
		s := selection{length: part.Size, partial: true, parts: aws.Int32(int32(len(parts)))}
		if info.Metadata[checksumAlgorithm] != "" {
			s.sum = storedChecksum(part.Checksum, whole.sum.algorithm)
		}
		for _, before := range parts[:*number-1] {
			s.start += before.Size
		}
		return s, nil
	case !rangeApplies(c.header, info):
		return whole, nil
	}
	start, length, partial, err := backend.ParseObjectRange(info.Size, c.header.Get("Range"))
	if err != nil {
		c.writer.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", info.Size))
	}
	if length == info.Size {
		whole.partial = partial
		return whole, err
	}
	return selection{start: start, length: length, partial: partial}, err
}

// sendValidators adds the headers that a cache needs in a reply of 304.
func (c *call) sendValidators(info objects.Info) {
	header := c.writer.Header()
	header.Set("ETag", quote(info.ETag))
	header.Set("Last-Modified", info.ModTime.Format(http.TimeFormat))
	for _, name := range []string{cacheControl, expires} {
		if value := info.Metadata[name]; value != "" {
			header.Set(name, value)
		}
	}
}

// describe returns the headers of a GET, which are also those of a HEAD.
func describe(info objects.Info, s selection, mode types.ChecksumMode) *awss3.GetObjectOutput {
	stored := func(name string) *string { return backend.GetPtrFromString(info.Metadata[name]) }
	out := &awss3.GetObjectOutput{
		ETag: aws.String(quote(info.ETag)), LastModified: &info.ModTime, ContentLength: &s.length, PartsCount: s.parts,
		ContentType: aws.String(cmp.Or(info.ContentType, "application/octet-stream")), Metadata: userMetadataOf(info),
		CacheControl: stored(cacheControl), ContentDisposition: stored(contentDisposition), ContentEncoding: stored(contentEncoding),
		ContentLanguage: stored(contentLanguage), ExpiresString: stored(expires), WebsiteRedirectLocation: stored(redirectLocation),
		AcceptRanges: aws.String("bytes"),
	}
	if tags := decodeTags(info.Metadata[tagging]); len(tags) > 0 {
		out.TagCount = aws.Int32(int32(len(tags)))
	}
	if s.partial && s.length > 0 {
		out.ContentRange = aws.String(fmt.Sprintf("bytes %d-%d/%d", s.start, s.start+s.length-1, info.Size))
	}
	if mode == types.ChecksumModeEnabled && s.sum.value != "" {
		s.sum.setIn(out)
		out.ChecksumType = storedChecksum(info.Checksum, "").kind()
	}
	return out
}

func (c *call) GetObject(_ context.Context, in *awss3.GetObjectInput) (*awss3.GetObjectOutput, error) {
	o, err := c.store.Open(c.name())
	if err != nil {
		return nil, err
	}
	var parts []objects.Part
	if in.PartNumber != nil {
		parts = o.Parts()
	}
	s, err := c.selectFrom(o.Info(), parts, in.PartNumber)
	if err == nil && s.length > 0 {
		_, err = o.ReadAt(make([]byte, 1), s.start) // Damage at the start can still be sent as an error.
	}
	if err != nil {
		return nil, errors.Join(err, o.Close())
	}
	c.download = &download{object: o, selection: s}
	return describe(o.Info(), s, in.ChecksumMode), nil
}

func (c *call) HeadObject(_ context.Context, in *awss3.HeadObjectInput) (*awss3.HeadObjectOutput, error) {
	info, parts, err := c.stat(in.PartNumber != nil)
	if err != nil {
		return nil, err
	}
	s, err := c.selectFrom(info, parts, in.PartNumber)
	if err != nil {
		return nil, err
	}
	get := describe(info, s, in.ChecksumMode)
	out := &awss3.HeadObjectOutput{
		ETag: get.ETag, LastModified: get.LastModified, ContentLength: get.ContentLength, PartsCount: get.PartsCount,
		ContentType: get.ContentType, Metadata: get.Metadata, CacheControl: get.CacheControl, ContentDisposition: get.ContentDisposition,
		ContentEncoding: get.ContentEncoding, ContentLanguage: get.ContentLanguage, ExpiresString: get.ExpiresString,
		WebsiteRedirectLocation: get.WebsiteRedirectLocation, AcceptRanges: get.AcceptRanges,
		TagCount: get.TagCount, ContentRange: get.ContentRange, ChecksumType: get.ChecksumType,
	}
	if get.ChecksumType != "" {
		s.sum.setIn(out)
	}
	return out, nil
}

// stat describes the request's object. Its parts cost a longer read, so they come only on request.
func (c *call) stat(withParts bool) (objects.Info, []objects.Part, error) {
	if !withParts {
		info, err := c.store.Stat(c.name())
		return info, nil, err
	}
	o, err := c.store.Open(c.name())
	if err != nil {
		return objects.Info{}, nil, err
	}
	return o.Info(), o.Parts(), o.Close()
}

// A download is an object's bytes on their way to the client.
type download struct {
	object *objects.Object
	selection
}

// writeTo returns only the errors of the object, and not the client's.
func (d *download) writeTo(client io.Writer) (int64, error) {
	w := &watchedWriter{Writer: client}
	n, err := d.object.WriteRange(w, d.start, d.length)
	if w.failed {
		err = nil
	}
	return n, err
}

type watchedWriter struct {
	io.Writer
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = err != nil
	return n, err
}
