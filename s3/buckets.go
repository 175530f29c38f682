package s3

import (
	"context"
	"errors"
	"net/http"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/backend"
	"github.com/versity/versitygw/s3api/controllers"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
)

func bucketKey(bucket string) []byte { return []byte(bucketsPrefix + bucket) }

func (c *call) ListBuckets(_ context.Context, in s3response.ListBucketsInput) (s3response.ListAllMyBucketsResult, error) {
	result := s3response.ListAllMyBucketsResult{Owner: s3response.CanonicalUser{ID: in.Owner}, Prefix: in.Prefix}
	listed := &result.Buckets.Bucket
	for item, err := range c.engine.Scan(untorn.ScanOptions{Prefix: bucketKey(in.Prefix)}) {
		var created time.Time
		if err == nil {
			err = created.UnmarshalText(item.Value)
		}
		if err != nil {
			return result, err
		}
		name := string(item.Key[len(bucketsPrefix):])
		if name <= in.ContinuationToken || c.grant != nil && !c.grant.Covers(name) {
			continue
		}
		if len(*listed) == int(in.MaxBuckets) {
			result.ContinuationToken = (*listed)[len(*listed)-1].Name
			break
		}
		*listed = append(*listed, s3response.ListAllMyBucketsEntry{Name: name, CreationDate: created})
	}
	return result, nil
}

func (c *call) CreateBucket(_ context.Context, in *awss3.CreateBucketInput, _ []byte) error {
	if *in.ObjectLockEnabledForBucket {
		return notImplemented("object locks")
	}
	tags, err := backend.ParseCreateBucketTags(in.CreateBucketConfiguration.Tags)
	if err != nil {
		return err
	}
	return c.engine.Update(c.request.Context(), func(tx *untorn.Tx) error {
		switch _, err := tx.Stat(bucketKey(c.bucket)); {
		case err == nil:
			return s3err.GetBucketErr(s3err.ErrBucketAlreadyOwnedByYou, c.bucket)
		case !errors.Is(err, untorn.ErrNotFound):
			return err
		case len(tags) > 0:
			if err := tx.Put(tagsSetting.key(c.bucket), []byte(encodeTags(tags))); err != nil {
				return err
			}
		}
		return tx.Put(bucketKey(c.bucket), time.Now().UTC().AppendFormat(nil, time.RFC3339))
	})
}

func (s *server) needBucket(bucket string) error {
	_, err := s.engine.Stat(bucketKey(bucket))
	if errors.Is(err, untorn.ErrNotFound) || errors.Is(err, untorn.ErrTooLarge) {
		return s3err.GetBucketErr(s3err.ErrNoSuchBucket, bucket)
	}
	return err
}

// HeadBucket has nothing to do, because admit has found the bucket.
func (c *call) HeadBucket(context.Context, *awss3.HeadBucketInput) (*awss3.HeadBucketOutput, error) {
	return &awss3.HeadBucketOutput{}, nil
}

// DeleteBucket aborts the bucket's unfinished uploads, as nobody could reach them afterwards.
func (c *call) DeleteBucket(_ context.Context, bucket string) error {
	if !c.gate.enter(bucket, deleter) {
		return errBusy
	}
	defer c.gate.leave(bucket, deleter)
	for _, err := range c.store.List(objects.ListOptions{Prefix: bucket + "/", Limit: 1}) {
		if err != nil {
			return err
		}
		return s3err.GetBucketErr(s3err.ErrBucketNotEmpty, bucket)
	}
	uploads, err := c.uploadsUnder(bucket + "/")
	if err != nil {
		return err
	}
	for _, u := range uploads {
		if err := u.Abort(); err != nil && !errors.Is(err, objects.ErrNotFound) {
			return err
		}
	}
	var batch untorn.Batch
	batch.Delete(bucketKey(bucket))
	for _, s := range []setting{policySetting, corsSetting, tagsSetting} {
		batch.Delete(s.key(bucket))
	}
	return c.engine.Apply(&batch)
}

// inBucket runs a write to the request's bucket, which exists and cannot be deleted meanwhile.
func (c *call) inBucket(write func() error) error {
	if !c.gate.enter(c.bucket, writer) {
		return errBusy
	}
	defer c.gate.leave(c.bucket, writer)
	if err := c.needBucket(c.bucket); err != nil {
		return err
	}
	return write()
}

var errBusy = refusal(http.StatusConflict, "OperationAborted", "The bucket cannot be written to and deleted at the same time. Try again.")

// A setting is a document that a bucket may have.
type setting struct {
	name    string
	missing s3err.ErrorCode
}

var (
	policySetting = setting{"policy", s3err.ErrNoSuchBucketPolicy}
	corsSetting   = setting{"cors", s3err.ErrNoSuchCORSConfiguration}
	tagsSetting   = setting{"tags", s3err.ErrBucketTaggingNotFound}
)

func (s setting) key(bucket string) []byte { return []byte(settingsPrefix + bucket + "/" + s.name) }

func (c *call) setting(bucket string, s setting) ([]byte, error) {
	if err := c.needBucket(bucket); err != nil {
		return nil, err
	}
	document, err := c.engine.Get(s.key(bucket))
	if errors.Is(err, untorn.ErrNotFound) {
		err = s3err.GetBucketErr(s.missing, bucket)
	}
	return document, err
}

// maxSetting is the most bytes in a setting, which is parsed for many requests. S3 allows as much for CORS rules.
const maxSetting = 64 << 10

// putSetting deletes the setting if the document is empty.
func (c *call) putSetting(bucket string, s setting, document []byte) error {
	if len(document) > maxSetting {
		return s3err.GetMaxMessageLengthExceeded(maxSetting)
	}
	return c.inBucket(func() error {
		if len(document) == 0 {
			return c.engine.Delete(s.key(bucket))
		}
		return c.engine.Put(s.key(bucket), document)
	})
}

func (c *call) GetBucketCors(_ context.Context, bucket string) ([]byte, error) {
	return c.setting(bucket, corsSetting)
}

// getCORS replies with the rules as they were sent. The library's reply lacks their XML namespace.
func (c *call) getCORS() (*controllers.Response, error) {
	reply, err := library(controller.GetBucketCors)(c)
	if err == nil {
		reply.Data, err = c.setting(c.bucket, corsSetting)
	}
	return reply, err
}

func (c *call) PutBucketCors(_ context.Context, bucket string, document []byte) error {
	return c.putSetting(bucket, corsSetting, document)
}

func (c *call) DeleteBucketCors(_ context.Context, bucket string) error {
	return c.putSetting(bucket, corsSetting, nil)
}

func (c *call) GetBucketTagging(_ context.Context, bucket string) (map[string]string, error) {
	tags, err := c.setting(bucket, tagsSetting)
	return decodeTags(string(tags)), err
}

func (c *call) PutBucketTagging(_ context.Context, bucket string, tags map[string]string) error {
	return c.putSetting(bucket, tagsSetting, []byte(encodeTags(tags)))
}

func (c *call) DeleteBucketTagging(_ context.Context, bucket string) error {
	return c.putSetting(bucket, tagsSetting, nil)
}

// GetBucketVersioning gives no status, as S3 does for a bucket that has never had versions.
func (c *call) GetBucketVersioning(context.Context, string) (s3response.GetBucketVersioningOutput, error) {
	return s3response.GetBucketVersioningOutput{}, nil
}

func (c *call) GetObjectLockConfiguration(_ context.Context, bucket string) ([]byte, error) {
	return nil, s3err.GetBucketErr(s3err.ErrObjectLockConfigurationNotFound, bucket)
}
