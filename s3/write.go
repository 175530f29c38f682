package s3

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3response"
)

func (c *call) PutObject(_ context.Context, in s3response.PutObjectInput) (out s3response.PutObjectOutput, _ error) {
	metadata, err := c.newMetadata(in.Metadata, in.Tagging)
	if err != nil {
		return out, err
	}
	source, size := in.Body, *in.ContentLength
	if c.route.body == objectForm {
		source, size = c.formFile(source), -1
	} else if size < 0 {
		return out, errNegativeLength
	}
	body, declared, err := c.receive(&in, source, size, in.ChecksumAlgorithm)
	if err != nil {
		return out, err
	}
	if declared == "" {
		wanted := algorithm(strings.ToUpper(c.header.Get(checksumAlgorithm)))
		if err := utils.IsChecksumAlgorithmValid(wanted); err != nil {
			return out, err
		}
		body.compute(checksum{algorithm: cmp.Or(wanted, defaultAlgorithm)})
	}
	info, err := c.put(body, *in.ContentType, metadata)
	if err != nil {
		return out, err
	}
	sum := storedChecksum(info.Checksum, "")
	out = s3response.PutObjectOutput{ETag: quote(info.ETag), Size: &info.Size, ChecksumType: sum.kind()}
	sum.setIn(&out)
	return out, nil
}

var errNegativeLength = invalidArgument("x-amz-decoded-content-length must not be negative.")

// put stores the request's object, on the request's conditions.
func (c *call) put(body io.Reader, contentType string, metadata map[string]string) (info objects.Info, _ error) {
	if err := checkNewKey(c.key); err != nil {
		return info, err
	}
	err := c.inBucket(func() (err error) {
		opts := objects.PutOptions{ContentType: contentType, Metadata: metadata, MD5: true}
		opts.IfAbsent, opts.IfMatch, err = c.writeCondition()
		if err == nil {
			info, err = c.store.Put(c.request.Context(), c.name(), body, opts)
		}
		return err
	})
	return info, err
}
