package s3

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// An upload keeps its choice of checksum in its metadata, under these names. Clients never see them.
const (
	checksumAlgorithm = "X-Amz-Checksum-Algorithm"
	checksumType      = "X-Amz-Checksum-Type"
)

// checksumChoice returns what the client chose when it created the upload. Both may be empty.
func checksumChoice(u *objects.Upload) (algorithm, types.ChecksumType) {
	return algorithm(u.Metadata()[checksumAlgorithm]), types.ChecksumType(u.Metadata()[checksumType])
}

// upload returns an unfinished upload of the request's key.
func (c *call) upload(id string) (*objects.Upload, error) {
	u, err := c.store.Upload(id)
	if err == nil && u.Name() != c.name() {
		err = objects.ErrNotFound
	}
	return u, err
}

func (c *call) CreateMultipartUpload(_ context.Context, in s3response.CreateMultipartUploadInput) (s3response.InitiateMultipartUploadResult, error) {
	out := s3response.InitiateMultipartUploadResult{Bucket: c.bucket, Key: c.key}
	metadata, err := c.newMetadata(in.Metadata, in.Tagging)
	if err := cmp.Or(err, checkNewKey(c.key)); err != nil {
		return out, err
	}
	setOrDelete(metadata, checksumAlgorithm, string(in.ChecksumAlgorithm))
	setOrDelete(metadata, checksumType, string(in.ChecksumType))
	err = c.inBucket(func() error {
		u, err := c.store.StartUpload(c.name(), objects.UploadOptions{ContentType: *in.ContentType, Metadata: metadata, MD5: true, MaxIdle: c.UploadIdle})
		if err == nil {
			out.UploadId = u.ID()
		}
		return err
	})
	return out, err
}

func (c *call) UploadPart(_ context.Context, in *awss3.UploadPartInput) (*awss3.UploadPartOutput, error) {
	if *in.ContentLength < 0 {
		return nil, errNegativeLength
	}
	u, err := c.upload(*in.UploadId)
	if err != nil {
		return nil, err
	}
	body, declared, err := c.receive(in, in.Body, *in.ContentLength, in.ChecksumAlgorithm)
	if err != nil {
		return nil, err
	}
	if chosen, kind := checksumChoice(u); chosen != "" && declared != chosen && (declared != "" || kind == types.ChecksumTypeComposite) {
		return nil, s3err.GetChecksumTypeMismatchErr(chosen, cmp.Or(declared, "null"))
	}
	part, shown, err := c.putPart(u, *in.PartNumber, body, declared)
	if err != nil {
		return nil, err
	}
	out := &awss3.UploadPartOutput{ETag: aws.String(quote(part.ETag))}
	shown.setIn(out)
	return out, nil
}

// putPart stores a part with the checksum that the client declared for it, if any, and with the one
// that the whole object will need. It returns the checksum that the client expects to see.
func (c *call) putPart(u *objects.Upload, number int32, body *summedBody, declared algorithm) (objects.Part, checksum, error) {
	chosen, _ := checksumChoice(u)
	if needed := cmp.Or(chosen, defaultAlgorithm); needed != declared {
		body.compute(checksum{algorithm: needed})
	}
	part, err := u.PutPart(c.request.Context(), int(number), body)
	if declared == "" && chosen == "" {
		return part, checksum{}, err
	}
	return part, storedChecksum(part.Checksum, ""), err
}

func (c *call) AbortMultipartUpload(_ context.Context, in *awss3.AbortMultipartUploadInput) error {
	u, err := c.upload(*in.UploadId)
	if err != nil {
		return err
	}
	if text := c.header.Get("X-Amz-If-Match-Initiated-Time"); text != "" {
		if t, _ := parseDate(text); t.Unix() != u.Started().Unix() {
			return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchInitiatedTime)
		}
	}
	return u.Abort()
}

// A partPage is the parts after the number after, of which last is the highest.
type partPage struct {
	parts       []objects.Part
	after, last int
	truncated   bool
}

func pageOf(parts []objects.Part, marker string, limit int32) (page partPage, err error) {
	page.after, err = strconv.Atoi(cmp.Or(marker, "0"))
	if err != nil {
		return page, s3err.GetInvalidArgMaxLimiter(string(utils.LimiterTypePartNumberMarker), marker)
	}
	parts = slices.DeleteFunc(parts, func(p objects.Part) bool { return p.Number <= page.after })
	page.parts, page.truncated = parts[:min(len(parts), int(limit))], len(parts) > int(limit)
	if len(page.parts) > 0 {
		page.last = page.parts[len(page.parts)-1].Number
	}
	return page, nil
}

func (c *call) ListParts(_ context.Context, in *awss3.ListPartsInput) (out s3response.ListPartsResult, _ error) {
	u, err := c.upload(*in.UploadId)
	if err != nil {
		return out, err
	}
	parts, err := u.Parts()
	page, pageErr := pageOf(parts, *in.PartNumberMarker, *in.MaxParts)
	if err := errors.Join(err, pageErr); err != nil {
		return out, err
	}
	out = s3response.ListPartsResult{
		Bucket: c.bucket, Key: c.key, UploadID: u.ID(), StorageClass: types.StorageClassStandard,
		Owner: s3response.Owner{ID: c.AccessKey}, Initiator: s3response.Initiator{ID: c.AccessKey},
		PartNumberMarker: page.after, NextPartNumberMarker: page.last, MaxParts: int(*in.MaxParts), IsTruncated: page.truncated,
	}
	out.ChecksumAlgorithm, out.ChecksumType = checksumChoice(u)
	for _, part := range page.parts {
		entry := s3response.Part{PartNumber: part.Number, Size: part.Size, ETag: quote(part.ETag), LastModified: part.ModTime}
		if out.ChecksumAlgorithm != "" {
			storedChecksum(part.Checksum, out.ChecksumAlgorithm).setIn(&entry)
		}
		out.Parts = append(out.Parts, entry)
	}
	return out, nil
}
