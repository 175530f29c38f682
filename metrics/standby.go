package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/untorn-kv/untorn"
)

// NewStandbyCollector returns a Prometheus collector for a standby's lag and its connection to the
// primary. The names all start with "untorn_standby_", and docs/replication.md lists them.
func NewStandbyCollector(standby *untorn.Standby) prometheus.Collector {
	return standbyCollector{standby}
}

type standbyCollector struct{ standby *untorn.Standby }

func (c standbyCollector) Collect(out chan<- prometheus.Metric) {
	s, status := scrape(out), c.standby.Status()
	lag := status.Lag.Seconds()
	if !status.CaughtUp {
		lag = math.Inf(1) // An alert on the lag must also fire for a standby that never reaches its primary.
	}
	const lagHelp = "The standby holds every write that the primary acknowledged longer ago than this; +Inf until it has first caught up."
	s <- prometheus.MustNewConstMetric(describe("standby_lag_seconds", lagHelp, nil), prometheus.GaugeValue, lag)
	s.gauge("standby_connected", "1 while the primary is sending its changes.")(oneIf(status.Connected))
	s.counter("standby_connections_total", "Times that the primary has begun to send its changes.")(status.Connections)
}

func (c standbyCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }
