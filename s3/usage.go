package s3

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
)

const (
	// usageRest is how many times as long as a count took the collector waits before the next one.
	usageRest = 20
	// usagePatience is how long a scrape waits for a count, before it reports the one before.
	usagePatience = 2 * time.Second
)

var (
	bucketObjects     = prometheus.NewDesc("untorn_s3_bucket_objects", "Objects in the bucket.", []string{"bucket"}, nil)
	bucketBytes       = prometheus.NewDesc("untorn_s3_bucket_bytes", "Bytes in the bucket's objects.", []string{"bucket"}, nil)
	bucketUploadBytes = prometheus.NewDesc("untorn_s3_bucket_upload_bytes", "Bytes in the parts of the bucket's unfinished uploads.", []string{"bucket"}, nil)
)

type usage struct{ objects, bytes, uploadBytes int64 }

// A usageCollector reports the space that each bucket uses. It counts by listing every object, because
// a stored total would make all writes to a bucket conflict. Scrapes start the counts.
type usageCollector struct {
	server *server

	mu     sync.Mutex
	latest map[string]usage
	// counted is closed when the latest count has ended. It is nil before the first.
	counted   chan struct{}
	counting  bool
	nextCount time.Time
}

func (u *usageCollector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- bucketObjects
	descriptions <- bucketBytes
	descriptions <- bucketUploadBytes
}

func (u *usageCollector) Collect(metrics chan<- prometheus.Metric) {
	select {
	case <-u.countIfDue():
	case <-time.After(usagePatience):
	}
	u.mu.Lock()
	latest := u.latest
	u.mu.Unlock()
	for bucket, used := range latest {
		metrics <- prometheus.MustNewConstMetric(bucketObjects, prometheus.GaugeValue, float64(used.objects), bucket)
		metrics <- prometheus.MustNewConstMetric(bucketBytes, prometheus.GaugeValue, float64(used.bytes), bucket)
		metrics <- prometheus.MustNewConstMetric(bucketUploadBytes, prometheus.GaugeValue, float64(used.uploadBytes), bucket)
	}
}

func (u *usageCollector) countIfDue() <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.counting && time.Until(u.nextCount) <= 0 {
		u.counting, u.counted = true, make(chan struct{})
		go u.count()
	}
	return u.counted
}

func (u *usageCollector) count() {
	start := time.Now()
	counted, err := u.server.countUsage()
	if err != nil && !errors.Is(err, untorn.ErrClosed) {
		u.server.Logger.Error("cannot count the space that buckets use", "error", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.latest, u.counting, u.nextCount = counted, false, time.Now().Add(usageRest*time.Since(start))
	close(u.counted)
}

func (s *server) countUsage() (map[string]usage, error) {
	counted := map[string]usage{}
	for entry, err := range s.engine.List(untorn.ListOptions{Prefix: bucketKey("")}) {
		if err != nil {
			return nil, err
		}
		bucket := string(entry.Key[len(bucketsPrefix):])
		var used usage
		for info, err := range s.store.List(objects.ListOptions{Prefix: bucket + "/"}) {
			if err != nil && !errors.Is(err, untorn.ErrCorrupt) { // One damaged object should not hide the rest.
				return nil, err
			}
			used.objects++
			used.bytes += info.Size
		}
		counted[strings.ToValidUTF8(bucket, "?")] = used
	}
	uploads, err := s.uploadsUnder("")
	if err != nil {
		return nil, err
	}
	for _, upload := range uploads {
		parts, err := upload.Parts()
		if err != nil && !errors.Is(err, objects.ErrNotFound) {
			return nil, err
		}
		bucket, _ := splitPath(upload.Name())
		if used, found := counted[bucket]; found {
			for _, part := range parts {
				used.uploadBytes += part.Size
			}
			counted[bucket] = used
		}
	}
	return counted, nil
}
