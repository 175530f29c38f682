package metrics

import (
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
)

func openEngine(t *testing.T) *untorn.Engine {
	t.Helper()
	engine, err := untorn.Open(filepath.Join(t.TempDir(), "v"),
		untorn.Options{Size: untorn.MinVolumeSize, Mode: untorn.ModeSync, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = engine.Close() })
	return engine
}

// page is what Prometheus would be served.
func page(t *testing.T, register func(prometheus.Registerer)) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	register(registry)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code != http.StatusOK {
		t.Fatalf("scrape: %d: %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func wantLines(t *testing.T, page, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if line = strings.TrimSpace(line); !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("missing: %s", line)
		}
	}
	if t.Failed() {
		t.Log(page)
	}
}

func TestEachFigureHasItsName(t *testing.T) {
	stats := untorn.Stats{
		VolumeID: "ab", FormatVersion: 1, Mode: untorn.ModeFsyncFree, AIO: true, DirectIO: true, Failed: true, OldestRequestAge: 2.5e9,
		Keys: 2, KeyBytes: 3, ValueBytes: 4, JournalUsedBytes: 5, IndexMemoryBytes: 6,
		Space: untorn.SpaceStats{Total: 7, Journal: 8, Live: 9, Index: 10, Reclaimable: 11, Reserve: 12, Free: 13},
		Puts:  14, Deletes: 15, RangeDeletes: 16, Batches: 17, Gets: 18, Lists: 19, RefusedFull: 20,
		Commits: 21, Checkpoints: 22, Flushes: 23, BytesWritten: 24, BytesRead: 25, Moves: 26, MovedBytes: 27,
		MaxSize: 41, DiscardedBytes: 42,
		Watchers: 61, WatchQueueBytes: 62, WatchersFellBehind: 63, DeleteLogBytes: 64,
		ExpiredKeys: 71, NextExpiry: time.Unix(72, 0), ClockJump: -73e9,
		Rereads: 28, Damaged: 29, CacheHits: 30, CacheMisses: 31,
		MemoryBudget: 43, CacheTableBytes: 44, CacheBytes: 45, ReclaimableBytes: 46,
		CommitLatency: untorn.Histogram{Sum: 1.5e9, Buckets: [40]uint64{0: 1, 13: 2, 14: 4, 39: 8}},
		GetLatency:    untorn.Histogram{Sum: 2e9}, CheckpointLatency: untorn.Histogram{Sum: 3e9},
		CommitOps: untorn.Histogram{Buckets: [40]uint64{3: 5}}, CommitBytes: untorn.Histogram{Sum: 32},
	}
	report := contract.Report{Warnings: []string{"a", "b"}, Clauses: []contract.Clause{{ID: "cache", Status: contract.Assumed}}}
	wantLines(t, page(t, func(r prometheus.Registerer) {
		r.MustRegister(fixedCollector{stats, report})
	}), `
		untorn_info{direct_io="true",format_version="1",io_uring="false",read_only="false",volume_id="ab"} 1
		untorn_mode{mode="fsync-free"} 1
		untorn_mode{mode="sync"} 0
		untorn_volume_max_bytes 41
		untorn_device_discarded_bytes_total 42
		untorn_io{calls="io_uring"} 0
		untorn_io{calls="aio"} 1
		untorn_io{calls="pread"} 0
		untorn_failed 1
		untorn_oldest_request_age_seconds 2.5
		untorn_contract_met 0
		untorn_contract_warnings 2
		untorn_contract_clause{clause="cache",status="assumed"} 1
		untorn_contract_clause{clause="cache",status="met"} 0
		untorn_delete_log_bytes 64
		untorn_watchers 61
		untorn_watch_queue_bytes 62
		untorn_watchers_fell_behind_total 63
		untorn_expired_keys_total 71
		untorn_next_expiry_timestamp_seconds 72
		untorn_clock_jump_seconds -73
		untorn_keys 2
		untorn_key_bytes 3
		untorn_value_bytes 4
		untorn_journal_used_bytes 5
		untorn_index_memory_bytes 6
		untorn_memory_budget_bytes 43
		untorn_cache_table_bytes 44
		untorn_cache_bytes 45
		untorn_cache_reclaimable_bytes 46
		untorn_volume_bytes 7
		untorn_space_bytes{use="journal"} 8
		untorn_space_bytes{use="live"} 9
		untorn_space_bytes{use="index"} 10
		untorn_space_bytes{use="reclaimable"} 11
		untorn_space_bytes{use="reserve"} 12
		untorn_space_bytes{use="free"} 13
		untorn_operations_total{op="put"} 14
		untorn_operations_total{op="delete"} 15
		untorn_operations_total{op="delete_range"} 16
		untorn_operations_total{op="batch"} 17
		untorn_operations_total{op="get"} 18
		untorn_operations_total{op="list"} 19
		untorn_refused_full_total 20
		untorn_commits_total 21
		untorn_checkpoints_total 22
		untorn_flushes_total 23
		untorn_device_written_bytes_total 24
		untorn_device_read_bytes_total 25
		untorn_moves_total 26
		untorn_moved_bytes_total 27
		untorn_rereads_total 28
		untorn_damaged_total 29
		untorn_cache_hits_total 30
		untorn_cache_misses_total 31
		untorn_commit_duration_seconds_bucket{le="8.192e-06"} 3
		untorn_commit_duration_seconds_bucket{le="1.6384e-05"} 7
		untorn_commit_duration_seconds_bucket{le="17.179869184"} 7
		untorn_commit_duration_seconds_bucket{le="+Inf"} 15
		untorn_commit_duration_seconds_sum 1.5
		untorn_get_duration_seconds_sum 2
		untorn_checkpoint_duration_seconds_sum 3
		untorn_commit_operations_bucket{le="4"} 0
		untorn_commit_operations_bucket{le="8"} 5
		untorn_commit_bytes_sum 32`)
}

func TestTwoEnginesOneOfThemClosed(t *testing.T) {
	open, closed := openEngine(t), openEngine(t)
	if err := open.Put([]byte("key"), []byte("value")); err != nil {
		t.Fatal(err)
	}
	wantLines(t, page(t, func(r prometheus.Registerer) {
		prometheus.WrapRegistererWith(prometheus.Labels{"volume": "a"}, r).MustRegister(NewCollector(open))
		prometheus.WrapRegistererWith(prometheus.Labels{"volume": "b"}, r).MustRegister(NewCollector(closed))
		if err := closed.Close(); err != nil {
			t.Fatal(err)
		}
	}), `
		untorn_operations_total{op="put",volume="a"} 1
		untorn_operations_total{op="put",volume="b"} 0
		untorn_value_bytes{volume="a"} 5
		untorn_mode{mode="sync",volume="a"} 1
		untorn_contract_clause{clause="cache",status="assumed",volume="a"} 0`)
}

// The default service templates do not grant the right to read the SMART log.
func TestUnreadHealthLogFiresAnAlertOfTheManual(t *testing.T) {
	facts := contracttest.BackupFailed()
	facts.Device.Drive.Health, facts.Device.Drive.HealthErr = nil, fs.ErrPermission
	served := page(t, func(r prometheus.Registerer) {
		r.MustRegister(fixedCollector{report: contract.Judge(facts, contract.Assumptions{})})
	})
	wantLines(t, served, `
		untorn_contract_clause{clause="health",status="met"} 0
		untorn_contract_clause{clause="health",status="not-read"} 1`)

	manual, err := os.ReadFile("../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	alerts := regexp.MustCompile(`(untorn_contract_clause\{clause="health".*?\}) == 1`).FindAllStringSubmatch(string(manual), -1)
	if !slices.ContainsFunc(alerts, func(alert []string) bool { return strings.Contains(served, alert[1]+" 1\n") }) {
		t.Errorf("none of these alerts fires: %q", alerts)
	}
}

func TestNamesFollowPrometheusRules(t *testing.T) {
	problems, err := testutil.CollectAndLint(NewCollector(openEngine(t)))
	if err != nil || len(problems) > 0 {
		t.Fatal(err, problems)
	}
}

func TestManualNamesTheMetricsThatExist(t *testing.T) {
	manual, err := os.ReadFile("../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	served := page(t, func(r prometheus.Registerer) { r.MustRegister(NewCollector(openEngine(t))) })
	for _, name := range regexp.MustCompile(`untorn_\w+`).FindAllString(string(manual), -1) {
		if !regexp.MustCompile(`\b` + name + `\b`).MatchString(served) {
			t.Errorf("the manual names %s, which is not served", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(string(manual), "`"+match[1]) {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}

type fixedCollector struct {
	stats  untorn.Stats
	report contract.Report
}

func (c fixedCollector) Collect(out chan<- prometheus.Metric) { scrape(out).all(c.stats, c.report) }

func (c fixedCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }
