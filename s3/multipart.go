package s3

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/johannesboyne/gofakes3"
	"github.com/untorn-kv/untorn/objects"
)

// failUpload is explain for a call on an upload.
func (c *call) failUpload(err error) error { return c.explain(err, gofakes3.ErrNoSuchUpload) }

func (c *call) upload(bucket, key string, id gofakes3.UploadID) (*objects.Upload, error) {
	u, err := c.store.Upload(string(id))
	if err == nil && u.Name() != bucket+"/"+key {
		err = objects.ErrNotFound
	}
	return u, c.failUpload(err)
}

func (c *call) CreateMultipartUpload(bucket, key string, headers map[string]string) (id gofakes3.UploadID, _ error) {
	if err := checkNewKey(key); err != nil {
		return "", err
	}
	err := c.inBucket(bucket, func() error {
		u, err := c.store.StartUpload(bucket+"/"+key, objects.UploadOptions{
			ContentType: headers["Content-Type"], Metadata: keptOf(headers), MD5: true, MaxIdle: c.UploadIdle,
		})
		if err == nil {
			id = gofakes3.UploadID(u.ID())
		}
		return err
	})
	return id, c.fail(err)
}

func (c *call) UploadPart(bucket, key string, id gofakes3.UploadID, number int, size int64, r io.Reader) (string, error) {
	part, err := c.putPart(bucket, key, id, number, c.contents(r, size))
	return quote(part.ETag), err
}

func (c *call) putPart(bucket, key string, id gofakes3.UploadID, number int, r io.Reader) (objects.Part, error) {
	u, err := c.upload(bucket, key, id)
	if err != nil {
		return objects.Part{}, err
	}
	part, err := u.PutPart(c.request.Context(), number, r)
	return part, c.failUpload(err)
}

func (c *call) AbortMultipartUpload(bucket, key string, id gofakes3.UploadID) error {
	u, err := c.upload(bucket, key, id)
	if err != nil {
		return err
	}
	return c.failUpload(u.Abort())
}

func (c *call) CompleteMultipartUpload(bucket, key string, id gofakes3.UploadID, in *gofakes3.CompleteMultipartUploadRequest) (gofakes3.VersionID, string, error) {
	return c.CompleteMultipartUploadConditional(bucket, key, id, in, nil)
}

func (c *call) CompleteMultipartUploadConditional(bucket, key string, id gofakes3.UploadID, in *gofakes3.CompleteMultipartUploadRequest, conditions *gofakes3.WriteConditions) (gofakes3.VersionID, string, error) {
	u, err := c.upload(bucket, key, id)
	if err != nil {
		return "", "", err
	}
	opts := objects.CompleteOptions{Parts: make([]objects.Part, len(in.Parts))}
	for i, part := range in.Parts {
		if i > 0 && part.PartNumber <= in.Parts[i-1].PartNumber {
			return "", "", gofakes3.ErrInvalidPartOrder
		}
		opts.Parts[i] = objects.Part{Number: part.PartNumber, ETag: strings.Trim(part.ETag, `"`)}
	}
	if err := c.checkTotalSize(u, opts.Parts); err != nil {
		return "", "", c.failUpload(err)
	}
	var info objects.Info
	err = c.inBucket(bucket, func() (err error) {
		opts.IfAbsent, opts.IfMatch, err = c.condition(u.Name(), conditions)
		if err == nil {
			info, err = u.Complete(c.request.Context(), opts)
		}
		return err
	})
	return "", quote(info.ETag), c.failUpload(err)
}

func (c *call) ListParts(bucket, key string, id gofakes3.UploadID, after int, limit int64) (*gofakes3.ListMultipartUploadPartsResult, error) {
	u, err := c.upload(bucket, key, id)
	if err != nil {
		return nil, err
	}
	parts, err := u.Parts()
	if err != nil {
		return nil, c.failUpload(err)
	}
	result := &gofakes3.ListMultipartUploadPartsResult{
		Bucket: bucket, Key: key, UploadID: id, PartNumberMarker: after, MaxParts: limit, StorageClass: gofakes3.StorageStandard,
	}
	for _, part := range parts {
		if part.Number <= after {
			continue
		}
		if int64(len(result.Parts)) == limit {
			result.IsTruncated = true
			break
		}
		result.NextPartNumberMarker = part.Number
		result.Parts = append(result.Parts, gofakes3.ListMultipartUploadPartItem{
			PartNumber: part.Number, Size: part.Size, ETag: quote(part.ETag), LastModified: gofakes3.NewContentTime(part.ModTime),
		})
	}
	return result, nil
}

// uploadsUnder returns the unfinished uploads whose names begin with prefix, by name and then by ID.
func (c *call) uploadsUnder(prefix string) (uploads []*objects.Upload, _ error) {
	for u, err := range c.store.Uploads() {
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(u.Name(), prefix) {
			uploads = append(uploads, u)
		}
	}
	slices.SortStableFunc(uploads, func(a, b *objects.Upload) int { return cmp.Compare(a.Name(), b.Name()) })
	return uploads, nil
}

func (c *call) ListMultipartUploads(bucket string, marker *gofakes3.UploadListMarker, prefix gofakes3.Prefix, limit int64) (*gofakes3.ListMultipartUploadsResult, error) {
	uploads, err := c.uploadsUnder(bucket + "/" + prefix.Prefix)
	if err != nil {
		return nil, c.fail(err)
	}
	last := *cmp.Or(marker, &gofakes3.UploadListMarker{})
	result := &gofakes3.ListMultipartUploadsResult{
		Bucket: bucket, Prefix: prefix.Prefix, Delimiter: prefix.Delimiter, MaxUploads: limit,
		KeyMarker: last.Object, UploadIDMarker: last.UploadID,
	}
	for _, u := range uploads {
		// An entry that stands for many keys has no ID.
		entry := gofakes3.UploadListMarker{Object: u.Name()[len(bucket)+1:], UploadID: gofakes3.UploadID(u.ID())}
		if folder, _, folds := strings.Cut(entry.Object[len(prefix.Prefix):], prefix.Delimiter); folds && prefix.HasDelimiter {
			entry = gofakes3.UploadListMarker{Object: prefix.Prefix + folder + prefix.Delimiter}
		}
		if entry.Object < last.Object || entry.Object == last.Object && (last.UploadID == "" || entry.UploadID <= last.UploadID) {
			continue
		}
		if int64(len(result.Uploads)+len(result.CommonPrefixes)) == limit {
			result.IsTruncated, result.NextKeyMarker, result.NextUploadIDMarker = true, last.Object, last.UploadID
			break
		}
		last = entry
		if entry.UploadID == "" {
			result.CommonPrefixes = append(result.CommonPrefixes, gofakes3.CommonPrefix{Prefix: entry.Object})
		} else {
			result.Uploads = append(result.Uploads, gofakes3.ListMultipartUploadItem{
				Key: entry.Object, UploadID: entry.UploadID, StorageClass: gofakes3.StorageStandard, Initiated: gofakes3.NewContentTime(u.Started()),
			})
		}
	}
	return result, nil
}

// checkTotalSize compares x-amz-mp-object-size with the parts that a completion names.
func (c *call) checkTotalSize(u *objects.Upload, named []objects.Part) error {
	want := c.request.Header.Get("X-Amz-Mp-Object-Size")
	if want == "" {
		return nil
	}
	parts, err := u.Parts()
	var total int64
	for _, part := range parts {
		if slices.ContainsFunc(named, func(p objects.Part) bool { return p.Number == part.Number }) {
			total += part.Size
		}
	}
	if err == nil && strconv.FormatInt(total, 10) != want {
		return gofakes3.ErrorMessagef(gofakes3.ErrInvalidArgument, "The parts have %d bytes, which is not x-amz-mp-object-size.", total)
	}
	return err
}
