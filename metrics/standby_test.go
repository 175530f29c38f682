package metrics

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// The command's tests scrape a standby that has caught up.
func TestStandbyThatHasNeverCaughtUpHasAnInfiniteLag(t *testing.T) {
	standby := untorn.NewStandby(enginetest.Path(t), openEngine(t), untorn.StandbyOptions{})
	wantLines(t, page(t, func(r prometheus.Registerer) { r.MustRegister(NewStandbyCollector(standby)) }), `
		untorn_standby_lag_seconds +Inf
		untorn_standby_connected 0
		untorn_standby_connections_total 0`)
}
