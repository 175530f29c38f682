package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// openSource opens the source of a copy, and checks the conditions on it. As in S3, the
// header is decoded once, and a plus sign in it is a space.
func (c *call) openSource(header string) (*objects.Object, error) {
	name, _ := url.QueryUnescape(header) // The library has validated it.
	bucket, key, _ := strings.Cut(name, "/")
	if len(key) > maxKeySize {
		return nil, s3err.GetKeyTooLongErr(int64(len(key)), maxKeySize)
	}
	if err := c.needBucket(bucket); err != nil {
		return nil, err
	}
	source, err := c.store.Open(name)
	if errors.Is(err, objects.ErrNotFound) {
		return nil, s3err.GetAPIError(s3err.ErrNoSuchKey)
	}
	if err != nil {
		return nil, err
	}
	err = checkRead(c.header, copySource+"-", source.Info())
	if errors.Is(err, errNotModified) {
		err = s3err.GetAPIError(s3err.ErrPreconditionFailed)
	}
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return source, nil
}

func (c *call) CopyObject(_ context.Context, in s3response.CopyObjectInput) (out s3response.CopyObjectOutput, _ error) {
	source, err := c.openSource(*in.CopySource)
	if err != nil {
		return out, err
	}
	defer source.Close() //nolint:errcheck // only a second Close fails
	wanted := algorithm(strings.ToUpper(string(in.ChecksumAlgorithm)))
	var info objects.Info
	if source.Info().Name == c.name() {
		info, err = c.copyOntoItself(source, in, wanted)
	} else {
		info, err = c.copyElsewhere(source, in, wanted)
	}
	if err != nil {
		return out, err
	}
	sum := storedChecksum(info.Checksum, "")
	out.CopyObjectResult = &s3response.CopyObjectResult{ETag: aws.String(quote(info.ETag)), LastModified: &info.ModTime, ChecksumType: sum.kind()}
	sum.setIn(out.CopyObjectResult)
	return out, nil
}

// applyDirectives turns the source's description into the copy's.
func (c *call) applyDirectives(info *objects.Info, in s3response.CopyObjectInput) error {
	var tags *string
	if in.TaggingDirective == types.TaggingDirectiveReplace {
		tags = in.Tagging
	}
	requested, err := c.newMetadata(in.Metadata, tags)
	if err != nil {
		return err
	}
	metadata, keptTags := map[string]string{}, info.Metadata[tagging]
	if tags != nil {
		keptTags = requested[tagging]
	}
	if in.MetadataDirective == types.MetadataDirectiveReplace {
		metadata, info.ContentType = requested, *in.ContentType
	} else {
		maps.Copy(metadata, info.Metadata)
		setOrDelete(metadata, redirectLocation, requested[redirectLocation]) // S3 never copies it.
	}
	setOrDelete(metadata, tagging, keptTags)
	info.Metadata = metadata
	return nil
}

func (c *call) copyElsewhere(source *objects.Object, in s3response.CopyObjectInput, wanted algorithm) (objects.Info, error) {
	info := source.Info()
	if err := c.applyDirectives(&info, in); err != nil {
		return info, err
	}
	body := &summedBody{Reader: source}
	body.compute(checksum{algorithm: cmp.Or(wanted, storedChecksum(info.Checksum, "").algorithm, defaultAlgorithm)})
	return c.put(body, info.ContentType, info.Metadata)
}

// copyOntoItself changes only the description. It reads the contents only to compute a new kind of checksum.
func (c *call) copyOntoItself(source *objects.Object, in s3response.CopyObjectInput, wanted algorithm) (objects.Info, error) {
	old := source.Info()
	if in.MetadataDirective != types.MetadataDirectiveReplace && in.TaggingDirective != types.TaggingDirectiveReplace && wanted == "" &&
		in.StorageClass == "" && *in.WebsiteRedirectLocation == "" {
		return old, s3err.GetAPIError(s3err.ErrInvalidCopyDest)
	}
	var body *summedBody
	if wanted != "" && storedChecksum(old.Checksum, wanted).kind() != types.ChecksumTypeFullObject {
		body = &summedBody{Reader: source}
		body.compute(checksum{algorithm: wanted})
		if _, err := io.Copy(io.Discard, body); err != nil {
			return old, err
		}
	}
	return c.store.Edit(c.name(), func(info *objects.Info) error {
		if info.ETag != old.ETag {
			return errChanged
		}
		if err := checkWrite(c.header, *info, true); err != nil {
			return err
		}
		if body != nil {
			info.Checksum = body.Checksum()
		}
		info.ModTime = time.Now()
		return c.applyDirectives(info, in)
	})
}

var errChanged = refusal(errBusy.HTTPStatusCode, errBusy.Code, "The object was replaced while it was being copied onto itself. Try again.")

func (c *call) UploadPartCopy(_ context.Context, in *awss3.UploadPartCopyInput) (out s3response.CopyPartResult, _ error) {
	u, err := c.upload(*in.UploadId)
	if err != nil {
		return out, err
	}
	source, err := c.openSource(*in.CopySource)
	if err != nil {
		return out, err
	}
	defer source.Close() //nolint:errcheck // only a second Close fails
	start, length, err := backend.ParseCopySourceRange(source.Info().Size, *in.CopySourceRange)
	if err != nil {
		return out, err
	}
	part, shown, err := c.putPart(u, *in.PartNumber, &summedBody{Reader: io.NewSectionReader(source, start, length)}, "")
	if err != nil {
		return out, err
	}
	out = s3response.CopyPartResult{ETag: aws.String(quote(part.ETag)), LastModified: part.ModTime}
	shown.setIn(&out)
	return out, nil
}
