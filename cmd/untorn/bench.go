package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
)

type bench struct {
	opts      untorn.Options
	writers   int
	valueSize int64
	duration  time.Duration
	size      int64
	json      bool
}

func newBenchCommand() *cobra.Command {
	b := bench{valueSize: 4 << 10}
	cmd := &cobra.Command{
		Use:   "bench [PATH]",
		Short: "Measure the throughput and latency of durable puts",
		Long: `Measure the throughput and latency of durable puts. Each writer waits for its
put to be durable before it sends the next one. Afterwards, bench reopens the
volume and checks that every key holds the last value that was written to it.

PATH is either a directory in which to create a temporary volume (by default,
the current directory), or an empty volume, which is left empty again. A volume
that holds keys is refused, unless they were all left by a bench run that was
killed.`,
		Example: `  untorn bench
  untorn bench /mnt/ssd --writers 1 --value-size 300 --duration 10s
  untorn bench /dev/nvme1n1 --mode fsync-free`,
		Args: argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := b.validate(); err != nil {
				return err
			}
			result, err := b.runAt(cmd, append(args, ".")[0])
			if err != nil {
				return err
			}
			if b.json {
				return printJSON(cmd.OutOrStdout(), result)
			}
			result.print(cmd.OutOrStdout())
			return nil
		},
	}
	cmd.Flags().IntVar(&b.writers, "writers", 100, "the number of concurrent writers")
	sizeFlag(cmd, &b.valueSize, "value-size", "the size of each value")
	cmd.Flags().DurationVar(&b.duration, "duration", 3*time.Second, "how long to write, such as 500ms or 1m")
	sizeFlag(cmd, &b.size, "size", "the size of the temporary volume (default 512MiB, or more if the writers need it)")
	cmd.Flags().BoolVar(&b.json, "json", false, "print JSON")
	writeFlags(cmd, &b.opts.Mode, &b.opts.Assume)
	return cmd
}

func (b *bench) validate() error {
	const maxWriters, maxInFlightBytes = 10000, 2 << 30
	switch {
	case b.writers < 1 || b.writers > maxWriters:
		return fmt.Errorf("--writers is %d: give from 1 to %d", b.writers, maxWriters)
	case b.valueSize > untorn.MaxValueSize:
		return fmt.Errorf("--value-size is %w", errValueTooLarge)
	case int64(b.writers)*b.valueSize > maxInFlightBytes:
		return fmt.Errorf("--writers times --value-size is over %s of memory: lower one", formatSize(maxInFlightBytes))
	case b.duration <= 0:
		return fmt.Errorf("--duration is %v: give a time such as 3s", b.duration)
	}
	return nil
}

// roundBytes is the space that one key for each writer needs. Keys fill under
// half of the volume, which leaves room for overwrites on their way in and out.
func (b *bench) roundBytes() int64 {
	const block = 4096
	blocks := max(1, (b.valueSize+block-1)/block)
	return int64(b.writers) * blocks * block * 5 / 2
}

func (b *bench) runAt(cmd *cobra.Command, path string) (result benchResult, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return result, advise(err, "Give a folder, or an empty volume")
	}
	if err := refuseSocket("bench", path); err != nil {
		return result, err
	}
	if !info.IsDir() {
		warnUnusedSize(cmd, path, b.size)
		// A writable Open may upgrade the volume, so a refusal has to come before it.
		if err := withEngine(cmd, path, readOnly, b.checkVolume); err != nil {
			return result, err
		}
		return b.runOn(cmd, path)
	}
	dir, remove, err := makeBenchFolder(path)
	if err != nil {
		return result, fmt.Errorf("make a temporary volume in %s: %w", path, cause(err))
	}
	defer func() { err = errors.Join(err, remove()) }()
	size := b.size
	if size == 0 {
		size = max(512<<20, 2*b.roundBytes())
	}
	volume := filepath.Join(dir, "bench.untorn")
	if err := formatVolume(cmd, volume, untorn.FormatOptions{Size: size}); err != nil {
		return result, err
	}
	return b.runOn(cmd, volume)
}

// makeBenchFolder makes a temporary folder in parent, and removes those of killed runs.
func makeBenchFolder(parent string) (dir string, remove func() error, err error) {
	root, err := os.OpenRoot(parent)
	if err != nil {
		return "", nil, err
	}
	benchDraft.sweep(root, ".")
	claim, err := benchDraft.create(root, ".")
	if err != nil {
		return "", nil, errors.Join(err, root.Close())
	}
	remove = func() error { return errors.Join(claim.discard(), root.Close()) }
	if err := root.Mkdir(claim.folder(), 0o700); err != nil {
		return "", nil, errors.Join(err, remove())
	}
	return filepath.Join(parent, claim.folder()), remove, nil
}

// checkVolume refuses a volume that is too small, or holds any key that a killed bench did not leave.
func (b *bench) checkVolume(engine *untorn.Engine) error {
	stats := engine.Stats()
	foreign, err := holdsOtherKeys(engine)
	switch {
	case err != nil:
		return err
	case foreign:
		return fmt.Errorf("%s holds %s: bench needs an empty volume, or a folder", engine.Path(), counted(stats.Keys, "key"))
	case roomIn(stats) < b.roundBytes():
		return fmt.Errorf("the volume has %s free, and this load needs %s: use a larger one, or lower --writers or --value-size",
			formatSize(roomIn(stats)), formatSize(b.roundBytes()))
	}
	return nil
}

// roomIn is the space for values once all keys are deleted. What they took is free as soon as a put needs it.
func roomIn(stats untorn.Stats) int64 {
	return stats.Space.Free + stats.Space.Reclaimable + stats.Space.Live
}

// runOn measures, reopens, checks, and deletes what it wrote whatever happened.
func (b *bench) runOn(cmd *cobra.Command, path string) (result benchResult, err error) {
	var work *workload
	err = withEngine(cmd, path, b.opts, func(engine *untorn.Engine) error {
		if err := b.checkVolume(engine); err != nil {
			return err
		}
		stats := engine.Stats()
		if stats.Keys > 0 {
			if err := engine.DeleteRange([]byte(benchPrefix), []byte(benchEnd)); err != nil {
				return err
			}
			stats = engine.Stats()
		}
		work = newWorkload(b.writers, b.valueSize, roomIn(stats)/b.roundBytes())
		if isTerminal(cmd.ErrOrStderr()) {
			say(cmd, "writing for %v...", b.duration)
		}
		elapsed, err := work.run(cmd.Context(), engine, b.duration)
		result = b.summarize(work, elapsed, stats, engine.Stats())
		return err
	})
	if work == nil {
		return result, err
	}
	runErr := err
	err = withEngine(cmd, path, b.opts, func(engine *untorn.Engine) (err error) {
		if runErr == nil {
			result.CheckedKeys, err = work.check(cmd.Context(), engine)
		}
		return errors.Join(err, engine.DeleteRange([]byte(benchPrefix), []byte(benchEnd)))
	})
	return result, errors.Join(runErr, err)
}

type benchResult struct {
	ioPath
	Writers       int     `json:"writers"`
	ValueSize     int64   `json:"value_size"`
	Seconds       float64 `json:"seconds"`
	Puts          int64   `json:"puts"`
	PutsPerSecond float64 `json:"puts_per_second"`
	Commits       uint64  `json:"commits"`
	Flushes       uint64  `json:"flushes"`
	Latency       struct {
		P50  time.Duration `json:"p50"`
		P90  time.Duration `json:"p90"`
		P99  time.Duration `json:"p99"`
		P999 time.Duration `json:"p999"`
		Max  time.Duration `json:"max"`
	} `json:"latency_ns"`
	CheckedKeys int64 `json:"checked_keys"`
}

func (b *bench) summarize(work *workload, elapsed time.Duration, before, after untorn.Stats) benchResult {
	all := work.latencies()
	r := benchResult{
		ioPath: newIOPath(after), Writers: b.writers, ValueSize: b.valueSize,
		Seconds: elapsed.Seconds(), Puts: all.count, PutsPerSecond: float64(all.count) / elapsed.Seconds(),
		Commits: after.Commits - before.Commits, Flushes: after.Flushes - before.Flushes,
	}
	l := &r.Latency
	l.P50, l.P90, l.P99, l.P999, l.Max = all.quantile(0.5), all.quantile(0.9), all.quantile(0.99), all.quantile(0.999), all.longest
	return r
}

func (r benchResult) print(w io.Writer) {
	r.ioPath.print(w)
	printRow(w, "load", "%s, %s values, %.1f s", counted(int64(r.Writers), "writer"), formatSize(r.ValueSize), r.Seconds)
	printRow(w, "rate", "%s puts/s, %s/s", grouped(int64(r.PutsPerSecond)), formatSize(int64(r.PutsPerSecond*float64(r.ValueSize))))
	l := r.Latency
	printRow(w, "latency", "p50 %s, p90 %s, p99 %s, p99.9 %s, max %s",
		formatLatency(l.P50), formatLatency(l.P90), formatLatency(l.P99), formatLatency(l.P999), formatLatency(l.Max))
	printRow(w, "commits", "%s for %s; flushes: %s", grouped(int64(r.Commits)), counted(r.Puts, "put"), grouped(int64(r.Flushes)))
	printRow(w, "check", "ok: reopened, and read back %s", counted(r.CheckedKeys, "key"))
}

func formatLatency(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%d µs", d.Microseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}
