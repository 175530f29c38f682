package s3

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/untorn-kv/untorn"
	"github.com/versity/versitygw/s3api/utils"
)

const (
	// healthPath cannot be a bucket's, because a bucket's name has no underscore.
	healthPath = "/_health"
	// hungAfter is how long the device may leave a request unanswered before the server counts as unhealthy.
	hungAfter = 10 * time.Second
)

// serveHealth needs no signature, so its reply says nothing about what is stored or where.
func (s *server) serveHealth(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	stats := s.engine.Stats()
	if stats.OldestRequestAge > hungAfter { // This comes first, because a look at the index may wait for the device.
		http.Error(w, "the device does not answer", http.StatusServiceUnavailable)
		return
	}
	switch _, err := s.engine.Stat(bucketKey("")); {
	case stats.Failed:
		http.Error(w, "writing has stopped", http.StatusServiceUnavailable)
	case err != nil && !errors.Is(err, untorn.ErrNotFound):
		http.Error(w, "the volume cannot be read", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

type meters struct {
	requests       *prometheus.CounterVec
	duration       *prometheus.HistogramVec
	received, sent prometheus.Counter
}

func (s *server) register(registry prometheus.Registerer) error {
	m := &meters{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "untorn_s3_requests_total", Help: "Requests that have been answered, by operation and HTTP status.",
		}, []string{"operation", "status"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "untorn_s3_request_duration_seconds", Help: "Time from a request's header to the end of its reply.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 4, 11),
		}, []string{"operation"}),
		received: prometheus.NewCounter(prometheus.CounterOpts{Name: "untorn_s3_received_bytes_total", Help: "Bytes read from the bodies of requests."}),
		sent:     prometheus.NewCounter(prometheus.CounterOpts{Name: "untorn_s3_sent_bytes_total", Help: "Bytes written to the bodies of replies."}),
	}
	s.meters = m
	for _, collector := range []prometheus.Collector{m.requests, m.duration, m.received, m.sent, &usageCollector{server: s}} {
		if err := registry.Register(collector); err != nil {
			return err
		}
	}
	return nil
}

// record counts and logs a request that has ended. It leaves out the query and the headers, which may hold a signature.
func (c *call) record(start time.Time) {
	if c.meters == nil && c.AccessLog == nil {
		return
	}
	operation, status, elapsed := strings.TrimPrefix(c.route.name, "s3_"), c.ctx.Response().StatusCode(), time.Since(start)
	if m := c.meters; m != nil {
		m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
		m.duration.WithLabelValues(operation).Observe(elapsed.Seconds())
		m.received.Add(float64(c.body.received))
		m.sent.Add(float64(c.sent))
	}
	if c.AccessLog != nil {
		c.AccessLog.LogAttrs(c.request.Context(), slog.LevelInfo, "request",
			slog.String("id", utils.RequestID(c.ctx)), slog.String("client", c.request.RemoteAddr), slog.String("access_key", c.caller),
			slog.String("operation", operation), slog.String("method", c.request.Method),
			slog.String("bucket", encodeKey(c.bucket)), slog.String("key", encodeKey(c.key)),
			slog.Int("status", status), slog.String("error", c.errorCode),
			slog.Int64("received", c.body.received), slog.Int64("sent", c.sent), slog.Float64("seconds", elapsed.Seconds()))
	}
}
