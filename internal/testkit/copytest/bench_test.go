package copytest

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// BenchmarkIncrementalBackup overwrites a random 1% of 2 GiB, and compares an incremental backup with a full one.
// Each goes to a file beside the volume, which is synced. UNTORN_SCALE multiplies the data.
func BenchmarkIncrementalBackup(b *testing.B) {
	for name, size := range map[string]int{"values=1KiB": 1 << 10, "values=16KiB": 16 << 10} {
		b.Run(name, func(b *testing.B) {
			keys := testenv.Scale(2 << 30 / size)
			e := enginetest.OpenFast(b, int64(keys*size)*5/4+256<<20)
			value, writes := enginetest.Value(1, size), e.NewWriteGroup()
			for n := range keys {
				writes.PutAsync(numbered(n), value)
			}
			must(b, writes.Wait())
			var full, increment cost
			for b.Loop() {
				since := full.add(b, e, untorn.Position{})
				for _, n := range rand.Perm(keys)[:keys/100] {
					writes.PutAsync(numbered(n), value)
				}
				must(b, writes.Wait())
				increment.add(b, e, since)
			}
			b.ReportMetric(full.time.Seconds()/float64(b.N), "full-s")
			b.ReportMetric(increment.time.Seconds()/float64(b.N), "incremental-s")
			b.ReportMetric(100*increment.time.Seconds()/full.time.Seconds(), "%time")
			b.ReportMetric(100*float64(increment.bytes)/float64(full.bytes), "%bytes")
		})
	}
}

// A cost adds up some backups.
type cost struct {
	time  time.Duration
	bytes int64
}

func (c *cost) add(b *testing.B, e *untorn.Engine, since untorn.Position) untorn.Position {
	file, err := os.Create(filepath.Join(filepath.Dir(e.Path()), "backup"))
	must(b, err)
	start := time.Now()
	result, err := e.BackupWith(b.Context(), file, untorn.BackupOptions{Since: since})
	must(b, errors.Join(err, file.Sync()))
	c.time += time.Since(start)
	info, err := file.Stat()
	must(b, errors.Join(err, file.Close(), os.Remove(file.Name())))
	c.bytes += info.Size()
	return result.Position
}

// BenchmarkStandbyLag puts 1 KiB values under random ones of 500,000 keys, 50,000 a second for 20 seconds, while a standby follows
// through the admin socket. Both volumes start empty, and either have 1.5 GiB or grow. It samples the standby's own lag, which overstates
// the real one by up to 100 ms. UNTORN_SCALE multiplies the time.
func BenchmarkStandbyLag(b *testing.B) {
	const rate, keys = 50_000, 500_000
	for _, c := range []struct {
		name string
		mode untorn.Mode
		size int64
	}{{"sync", untorn.ModeSync, 1536 << 20}, {"fsync-free", untorn.ModeFsyncFree, 1536 << 20}, {"growing", untorn.ModeSync, untorn.MinVolumeSize}} {
		b.Run(c.name, func(b *testing.B) {
			e := enginetest.Open(b, enginetest.Path(b), untorn.Options{Size: c.size, MaxSize: 4 << 30, Mode: c.mode, Assume: enginetest.AssumeAll})
			socket := testenv.Socket(b)
			server, err := admin.ListenReadOnly(e, socket)
			must(b, err)
			defer server.Close()
			f := enginetest.Follow(b, enginetest.Path(b), admin.Primary(socket), untorn.StandbyOptions{Size: c.size, Mode: c.mode, Assume: enginetest.AssumeAll})
			must(b, f.Await(func(s untorn.StandbyStatus) bool { return s.CaughtUp && s.Connections > 1 }))

			value, puts := enginetest.Value(1, 1<<10), 0
			var lags []float64
			for b.Loop() {
				writes, start := e.NewWriteGroup(), time.Now()
				for n := range testenv.Scale(20 * rate) {
					if n%(rate/1000) == 0 {
						time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / rate)))
						lags = append(lags, f.Status().Lag.Seconds())
					}
					writes.PutAsync(numbered(rand.IntN(keys)), value)
					puts++
				}
				must(b, writes.Wait())
			}
			b.ReportMetric(float64(puts)/b.Elapsed().Seconds(), "puts/s")
			b.ReportMetric(enginetest.Median(lags), "median-lag-s")
			b.ReportMetric(enginetest.Quantile(lags, 0.99), "p99-lag-s")
			b.ReportMetric(lags[len(lags)-1], "max-lag-s")
			must(b, cmp.Or(f.Reach(e), f.Stop()))
		})
	}
}
