package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// A completion is a request to join an upload's parts.
type completion struct {
	*awss3.CompleteMultipartUploadInput
	// chosen and kind are the checksum that the upload was created with, if any.
	chosen algorithm
	kind   types.ChecksumType
}

func (c *call) CompleteMultipartUpload(_ context.Context, in *awss3.CompleteMultipartUploadInput) (out s3response.CompleteMultipartUploadResult, _ string, _ error) {
	info, err := c.complete(in)
	if err != nil {
		// A client sends a completion again if it has lost the reply, or tired of waiting.
		var repeated bool
		if info, repeated = c.completedBefore(in); !repeated {
			return out, "", err
		}
	}
	out = s3response.CompleteMultipartUploadResult{Bucket: &c.bucket, Key: &c.key, ETag: aws.String(quote(info.ETag))}
	if sum := storedChecksum(info.Checksum, ""); sum.value != "" {
		sum.setIn(&out)
		out.ChecksumType = new(sum.kind())
	}
	return out, "", nil
}

// completedBefore says whether the key's object came from this upload and these parts.
func (c *call) completedBefore(in *awss3.CompleteMultipartUploadInput) (objects.Info, bool) {
	etag, err := backend.ComputeMultipartETagFromPartETags(in.MultipartUpload.Parts)
	if err != nil {
		return objects.Info{}, false
	}
	if _, err := c.upload(*in.UploadId); !errors.Is(err, objects.ErrNotFound) {
		return objects.Info{}, false
	}
	o, err := c.store.Open(c.name())
	if err != nil {
		return objects.Info{}, false
	}
	defer o.Close() //nolint:errcheck // only a second Close fails
	info := o.Info()
	return info, quote(info.ETag) == etag && (o.UploadID() == *in.UploadId || info.Size == 0) // An empty object keeps no ID.
}

func (c *call) complete(in *awss3.CompleteMultipartUploadInput) (info objects.Info, _ error) {
	u, err := c.upload(*in.UploadId)
	if err != nil {
		return info, err
	}
	request := completion{CompleteMultipartUploadInput: in}
	request.chosen, request.kind = checksumChoice(u)
	if in.ChecksumType != "" && in.ChecksumType != request.kind {
		return info, s3err.GetChecksumTypeMismatchOnMpErr(cmp.Or(request.kind, "null"))
	}
	opts := objects.CompleteOptions{Check: request.check}
	for i, part := range in.MultipartUpload.Parts {
		switch {
		case part.PartNumber == nil || part.ETag == nil:
			return info, s3err.GetAPIError(s3err.ErrMalformedXML)
		case *part.PartNumber < 1:
			return info, s3err.GetInvalidArgumentErr(s3err.InvalidArgCompleteMpPartNumber, fmt.Sprint(*part.PartNumber))
		case i > 0 && int(*part.PartNumber) <= opts.Parts[i-1].Number:
			return info, s3err.GetAPIError(s3err.ErrInvalidPartOrder)
		}
		opts.Parts = append(opts.Parts, objects.Part{Number: int(*part.PartNumber)})
	}
	err = c.inBucket(func() (err error) {
		opts.IfAbsent, opts.IfMatch, err = c.writeCondition()
		if err == nil {
			info, err = u.Complete(c.request.Context(), opts)
		}
		return err
	})
	return info, err
}

// check compares all that the request says with the stored parts, and returns the object's checksum.
func (r completion) check(parts []objects.Part) (string, error) {
	var size int64
	for i, part := range parts {
		if err := r.checkPart(&r.MultipartUpload.Parts[i], part); err != nil {
			return "", err
		}
		size += part.Size
	}
	if r.MpuObjectSize != nil && *r.MpuObjectSize != size {
		return "", s3err.GetIncorrectMpObjectSizeErr(size, *r.MpuObjectSize)
	}

	var given checksum
	for _, given = range checksumsIn(r.CompleteMultipartUploadInput) { // The library allows only one.
		if r.chosen != "" && given.algorithm != r.chosen {
			return "", s3err.GetChecksumTypeMismatchErr(r.chosen, given.algorithm)
		}
	}
	a, kind := cmp.Or(r.chosen, given.algorithm, defaultAlgorithm), cmp.Or(r.kind, given.kind())
	sum, joined := joinChecksums(parts, a, kind == types.ChecksumTypeComposite)
	switch {
	case !joined && given.value != "":
		return "", invalidRequest("The object's %s checksum cannot be verified. Name that algorithm when you create the upload.", a)
	case !joined:
		return "", nil // An earlier release stored the parts.
	case given.value != "" && given.value != sum.value && !strings.HasPrefix(sum.value, given.value+"-"):
		return "", s3err.GetChecksumBadDigestErr(a)
	}
	return sum.String(), nil
}

func (r completion) checkPart(named *types.CompletedPart, part objects.Part) error {
	mismatch := s3err.GetInvalidPartErr(*r.UploadId, *named.PartNumber, *named.ETag)
	if strings.Trim(*named.ETag, `"`) != part.ETag {
		return mismatch
	}
	given := checksumsIn(named)
	switch {
	case len(given) > 1:
		return s3err.GetInvalidArgumentErr(s3err.InvalidArgChecksumPart, given[1].value)
	case len(given) == 0 && r.kind == types.ChecksumTypeComposite:
		return invalidRequest("The upload was created using a %s checksum. The complete request must include the checksum for each part. "+
			"It was missing for part %d in the request.", hashType(r.chosen), part.Number)
	case len(given) == 0 || given[0] == storedChecksum(part.Checksum, given[0].algorithm):
		return nil
	case !utils.IsValidChecksum(given[0].value, given[0].algorithm):
		return s3err.GetInvalidArgumentErr(s3err.InvalidArgChecksumPart, given[0].value)
	case r.chosen != "" && given[0].algorithm != r.chosen:
		return refusal(http.StatusBadRequest, "BadDigest", "The %s you specified for part %d did not match what we received.", hashType(given[0].algorithm), part.Number)
	}
	return mismatch
}

// joinChecksums returns the checksum of the parts' checksums if composite is set, and otherwise the
// checksum of all their bytes, which only a CRC can give. It fails if a part lacks that checksum.
func joinChecksums(parts []objects.Part, a algorithm, composite bool) (checksum, bool) {
	values := make([]string, len(parts))
	for i, part := range parts {
		values[i] = storedChecksum(part.Checksum, a).value
		if values[i] == "" {
			return checksum{}, false
		}
	}
	if composite {
		joiner, err := utils.NewCompositeChecksumReader(hashType(a))
		for i := 0; i < len(values) && err == nil; i++ {
			err = joiner.Process(values[i])
		}
		if err != nil {
			return checksum{}, false
		}
		return checksum{a, fmt.Sprintf("%s-%d", joiner.Sum(), len(parts))}, true
	}
	whole := values[0]
	var err error
	for i := 1; i < len(values) && err == nil; i++ {
		whole, err = utils.AddCRCChecksum(a, whole, values[i], parts[i].Size)
	}
	return checksum{a, whole}, err == nil
}
