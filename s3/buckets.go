package s3

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
)

func bucketKey(bucket string) []byte { return []byte(bucketsPrefix + bucket) }

func (c *call) ListBuckets() (buckets []gofakes3.BucketInfo, _ error) {
	for item, err := range c.engine.Scan(untorn.ScanOptions{Prefix: bucketKey(c.request.URL.Query().Get("prefix"))}) {
		var created time.Time
		if err == nil {
			err = created.UnmarshalText(item.Value)
		}
		if err != nil {
			return nil, c.fail(err)
		}
		buckets = append(buckets, gofakes3.BucketInfo{Name: string(item.Key[len(bucketsPrefix):]), CreationDate: gofakes3.NewContentTime(created)})
	}
	return buckets, nil
}

func (c *call) CreateBucket(bucket string) error {
	created, err := c.engine.PutIfAbsent(bucketKey(bucket), time.Now().UTC().AppendFormat(nil, time.RFC3339))
	if err == nil && !created {
		err = refusal{http.StatusConflict, "BucketAlreadyOwnedByYou", "The bucket exists."}
	}
	return c.fail(err)
}

func (c *call) BucketExists(bucket string) (bool, error) {
	_, err := c.engine.Stat(bucketKey(bucket))
	if errors.Is(err, untorn.ErrNotFound) || errors.Is(err, untorn.ErrTooLarge) {
		return false, nil
	}
	return err == nil, c.fail(err)
}

func (c *call) needBucket(bucket string) error {
	found, err := c.BucketExists(bucket)
	if err == nil && !found {
		return gofakes3.ErrorMessage(gofakes3.ErrNoSuchBucket, gofakes3.ErrNoSuchBucket.Message())
	}
	return err
}

// DeleteBucket aborts the bucket's unfinished uploads, as nobody could reach them afterwards.
func (c *call) DeleteBucket(bucket string) error {
	if !c.gate.enter(bucket, deleter) {
		return errBusy
	}
	defer c.gate.leave(bucket, deleter)
	for _, err := range c.store.List(objects.ListOptions{Prefix: bucket + "/", Limit: 1}) {
		if err != nil {
			return c.fail(err)
		}
		return gofakes3.ErrorMessage(gofakes3.ErrBucketNotEmpty, "Delete the bucket's objects first.")
	}
	uploads, err := c.uploadsUnder(bucket + "/")
	if err != nil {
		return c.fail(err)
	}
	for _, u := range uploads {
		if err := u.Abort(); err != nil && !errors.Is(err, objects.ErrNotFound) {
			return c.fail(err)
		}
	}
	return c.fail(c.engine.Delete(bucketKey(bucket)))
}

// sayUnversioned answers as S3 does, with no Status. The library sends an empty one, which rclone takes for versioning.
func (c *call) sayUnversioned() error {
	bucket, _ := splitPath(c.request.URL.Path)
	if err := c.needBucket(bucket); err != nil {
		return err
	}
	type VersioningConfiguration struct{}
	c.send(http.StatusOK, VersioningConfiguration{})
	return nil
}

func (c *call) ForceDeleteBucket(string) error {
	return notImplemented("deleting a bucket with its objects")
}

func (c *call) ListBucket(bucket string, prefix *gofakes3.Prefix, page gofakes3.ListBucketPage) (*gofakes3.ObjectList, error) {
	list := gofakes3.NewObjectList()
	if page.MaxKeys == 0 {
		return list, nil
	}
	opts := objects.ListOptions{Prefix: bucket + "/" + prefix.Prefix, Delimiter: prefix.Delimiter, Limit: int(page.MaxKeys) + 1}
	if page.Marker != "" {
		opts.After = bucket + "/" + page.Marker
	}
	var last string
	for info, err := range c.store.List(opts) {
		if err != nil {
			return nil, c.fail(err)
		}
		if int64(len(list.Contents)+len(list.CommonPrefixes)) == page.MaxKeys {
			list.IsTruncated, list.NextMarker = true, last
			break
		}
		last = info.Name[len(bucket)+1:]
		if info.IsPrefix {
			list.AddPrefix(last)
		} else {
			list.Add(&gofakes3.Content{
				Key: last, Size: info.Size, ETag: quote(info.ETag),
				LastModified: gofakes3.NewContentTime(info.ModTime), StorageClass: gofakes3.StorageStandard,
			})
		}
	}
	return list, nil
}

// inBucket runs a write to a bucket that exists, and that cannot be deleted meanwhile.
func (c *call) inBucket(bucket string, write func() error) error {
	if !c.gate.enter(bucket, writer) {
		return errBusy
	}
	defer c.gate.leave(bucket, writer)
	if err := c.needBucket(bucket); err != nil {
		return err
	}
	return write()
}

var errBusy error = gofakes3.ErrOperationAborted

// A gate lets into each bucket any number of writers, or one deleter. Without it an object
// that was on its way could land in a bucket that has been found empty and deleted.
type gate struct {
	mu sync.Mutex
	// inside adds up the roles of those in each bucket.
	inside map[string]role
}

type role int

const (
	writer  role = 1
	deleter role = -1
)

// enter says whether the caller was let in. It does not wait.
func (g *gate) enter(bucket string, as role) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if inside := g.inside[bucket]; inside == deleter || as == deleter && inside > 0 {
		return false
	}
	if g.inside == nil {
		g.inside = map[string]role{}
	}
	g.inside[bucket] += as
	return true
}

func (g *gate) leave(bucket string, as role) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside[bucket] -= as
	if g.inside[bucket] == 0 {
		delete(g.inside, bucket)
	}
}
