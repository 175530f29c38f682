package s3

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

// maxPageKeyBytes ends a page of very long keys early. XML can make a key five times as long, and the library refuses a reply over 4 MiB.
const maxPageKeyBytes = 512 << 10

// encodeKey is encoding-type=url, which leaves slashes as they are.
func encodeKey(key string) string { return strings.ReplaceAll(url.QueryEscape(key), "%2F", "/") }

// An encoding is the value of the parameter encoding-type, which the library ignores.
type encoding types.EncodingType

func (c *call) encoding() (encoding, error) {
	e := encoding(c.query().Peek("encoding-type"))
	if e != "" && e != "url" {
		return "", invalidArgument("The only encoding-type is url.")
	}
	return e, nil
}

func (e encoding) of(key string) string {
	if e == "" {
		return key
	}
	return encodeKey(key)
}

// optional leaves an empty key out of the reply.
func (e encoding) optional(key string) *string {
	if key == "" {
		return nil
	}
	return aws.String(e.of(key))
}

// A page is a part of a bucket's listing, with its keys encoded.
type page struct {
	encoding
	objects  []s3response.Object
	prefixes []types.CommonPrefix
	// next is the key after which the next page starts, not encoded. It is empty on the last page.
	next string
}

func (c *call) listPage(prefix, delimiter, after string, limit int32, withOwner bool) (p page, err error) {
	p.encoding, err = c.encoding()
	if err != nil || limit == 0 || len(prefix) > maxKeySize {
		return p, err
	}
	opts := objects.ListOptions{Prefix: c.bucket + "/" + prefix, Delimiter: delimiter, Limit: int(limit) + 1}
	if after != "" {
		opts.After = c.bucket + "/" + after
	}
	var owner *types.Owner
	if withOwner {
		owner = &types.Owner{ID: &c.AccessKey}
	}
	var last string
	var keyBytes int
	for info, err := range c.store.List(opts) {
		if err != nil {
			return p, err
		}
		if len(p.objects)+len(p.prefixes) == int(limit) || keyBytes > maxPageKeyBytes {
			p.next = last
			break
		}
		last = info.Name[len(c.bucket)+1:]
		keyBytes += len(last)
		if info.IsPrefix {
			p.prefixes = append(p.prefixes, types.CommonPrefix{Prefix: p.optional(last)})
			continue
		}
		entry := s3response.Object{
			Key: p.optional(last), Size: &info.Size, ETag: aws.String(quote(info.ETag)), LastModified: &info.ModTime,
			StorageClass: types.ObjectStorageClassStandard, Owner: owner,
		}
		if sum := storedChecksum(info.Checksum, ""); sum.value != "" {
			entry.ChecksumAlgorithm, entry.ChecksumType = []algorithm{sum.algorithm}, sum.kind()
		}
		p.objects = append(p.objects, entry)
	}
	return p, nil
}

func (c *call) ListObjects(_ context.Context, in *awss3.ListObjectsInput) (s3response.ListObjectsResult, error) {
	p, err := c.listPage(*in.Prefix, *in.Delimiter, *in.Marker, *in.MaxKeys, true)
	return s3response.ListObjectsResult{
		Name: in.Bucket, Prefix: p.optional(*in.Prefix), Delimiter: p.optional(*in.Delimiter), Marker: p.optional(*in.Marker), MaxKeys: in.MaxKeys,
		Contents: p.objects, CommonPrefixes: p.prefixes, IsTruncated: aws.Bool(p.next != ""), NextMarker: p.optional(p.next),
		EncodingType: types.EncodingType(p.encoding),
	}, err
}

// ListObjectsV2 uses the last key of a page, in URL encoding, as the token for the next.
func (c *call) ListObjectsV2(_ context.Context, in *awss3.ListObjectsV2Input) (s3response.ListObjectsV2Result, error) {
	after, err := url.QueryUnescape(*in.ContinuationToken)
	if err != nil {
		return s3response.ListObjectsV2Result{}, invalidArgument("The continuation token did not come from this server.")
	}
	p, err := c.listPage(*in.Prefix, *in.Delimiter, max(after, *in.StartAfter), *in.MaxKeys, *in.FetchOwner)
	return s3response.ListObjectsV2Result{
		Name: in.Bucket, Prefix: p.optional(*in.Prefix), Delimiter: p.optional(*in.Delimiter), StartAfter: p.optional(*in.StartAfter), MaxKeys: in.MaxKeys,
		Contents: p.objects, CommonPrefixes: p.prefixes, KeyCount: aws.Int32(int32(len(p.objects) + len(p.prefixes))), IsTruncated: aws.Bool(p.next != ""),
		ContinuationToken: encoding("").optional(*in.ContinuationToken), NextContinuationToken: encoding("url").optional(p.next),
		EncodingType: types.EncodingType(p.encoding),
	}, err
}

// ListObjectVersions gives each object as its own only version, whose ID is "null".
func (c *call) ListObjectVersions(_ context.Context, in *awss3.ListObjectVersionsInput) (s3response.ListVersionsResult, error) {
	if err := checkVersion(*in.VersionIdMarker); err != nil {
		return s3response.ListVersionsResult{}, err
	}
	p, err := c.listPage(*in.Prefix, *in.Delimiter, *in.KeyMarker, *in.MaxKeys, true)
	out := s3response.ListVersionsResult{
		Name: in.Bucket, Prefix: p.optional(*in.Prefix), Delimiter: p.optional(*in.Delimiter), MaxKeys: in.MaxKeys,
		KeyMarker: p.optional(*in.KeyMarker), VersionIdMarker: in.VersionIdMarker, CommonPrefixes: p.prefixes,
		IsTruncated: aws.Bool(p.next != ""), NextKeyMarker: p.optional(p.next), EncodingType: types.EncodingType(p.encoding),
	}
	if p.next != "" {
		out.NextVersionIdMarker = aws.String("null")
	}
	for _, o := range p.objects {
		out.Versions = append(out.Versions, s3response.ObjectVersion{
			Key: o.Key, Size: o.Size, ETag: o.ETag, LastModified: o.LastModified, Owner: o.Owner, StorageClass: types.ObjectVersionStorageClassStandard,
			ChecksumAlgorithm: o.ChecksumAlgorithm, ChecksumType: o.ChecksumType, VersionId: aws.String("null"), IsLatest: aws.Bool(true),
		})
	}
	return out, err
}

// uploadsUnder returns the unfinished uploads whose names begin with prefix, by name and then by age.
func (s *server) uploadsUnder(prefix string) (uploads []*objects.Upload, _ error) {
	for u, err := range s.store.Uploads() {
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(u.Name(), prefix) {
			uploads = append(uploads, u)
		}
	}
	slices.SortStableFunc(uploads, func(a, b *objects.Upload) int {
		return cmp.Or(cmp.Compare(a.Name(), b.Name()), a.Started().Compare(b.Started()))
	})
	return uploads, nil
}

func (c *call) ListMultipartUploads(_ context.Context, in *awss3.ListMultipartUploadsInput) (out s3response.ListMultipartUploadsResult, _ error) {
	prefix, delimiter, lastKey, lastID := *in.Prefix, *in.Delimiter, *in.KeyMarker, *in.UploadIdMarker
	e, err := c.encoding()
	if err != nil {
		return out, err
	}
	uploads, err := c.uploadsUnder(c.bucket + "/" + prefix)
	if err != nil {
		return out, err
	}
	// If the marker's upload has ended, as when a client aborts each page, the page starts at the first upload of its key.
	marked := slices.IndexFunc(uploads, func(u *objects.Upload) bool { return u.ID() == lastID && lastKey != "" })
	if _, err := hex.DecodeString(lastID); err != nil && lastKey != "" {
		return out, s3err.GetInvalidArgumentErr(s3err.InvalidArgUploadIdMarker, lastID)
	}
	out = s3response.ListMultipartUploadsResult{
		Bucket: c.bucket, Prefix: e.of(prefix), Delimiter: e.of(delimiter), MaxUploads: int(*in.MaxUploads),
		KeyMarker: e.of(lastKey), UploadIDMarker: lastID, EncodingType: string(e),
	}
	for _, u := range uploads[marked+1:] {
		key, id := u.Name()[len(c.bucket)+1:], u.ID()
		if folder, _, folds := strings.Cut(key[len(prefix):], delimiter); folds && delimiter != "" {
			key, id = prefix+folder+delimiter, "" // An entry that stands for many keys has no ID.
		}
		if key < lastKey || key == lastKey && (id == "" || lastID == "") {
			continue
		}
		if len(out.Uploads)+len(out.CommonPrefixes) == out.MaxUploads {
			out.IsTruncated, out.NextKeyMarker, out.NextUploadIDMarker = out.MaxUploads > 0, e.of(lastKey), lastID
			break
		}
		lastKey, lastID = key, id
		if id == "" {
			out.CommonPrefixes = append(out.CommonPrefixes, s3response.CommonPrefix{Prefix: e.of(key)})
			continue
		}
		entry := s3response.Upload{
			Key: e.of(key), UploadID: id, Initiated: u.Started(), StorageClass: types.StorageClassStandard,
			Owner: s3response.Owner{ID: c.AccessKey}, Initiator: s3response.Initiator{ID: c.AccessKey},
		}
		entry.ChecksumAlgorithm, entry.ChecksumType = checksumChoice(u)
		out.Uploads = append(out.Uploads, entry)
	}
	return out, nil
}
