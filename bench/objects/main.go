// Objects measures package objects and the S3 server. From the root of the repository:
//
//	go run -C bench ./objects -only 'large|small'               # package objects, beside fio and the engine
//	go run -C bench ./objects -only 's3|stalled' -minio PROGRAM # untorn-s3, beside MinIO
//
// Each comparison runs its two sides in turn on one disk, and prints their medians as a row of
// Markdown. A run needs 3 GiB of disk. "large" needs fio, and "stalled" needs root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/contract"
)

const mib = 1 << 20

// A bench is one run's settings.
type bench struct {
	dir      string
	rounds   int
	duration time.Duration
	// largeBytes is the size of the large object. The volume has half as much again.
	largeBytes int64
	assume     bool

	// untornS3 and minio are the servers' programs. If untornS3 is empty, it is built from the folder s3Module.
	untornS3, minio, s3Module string
	listedKeys                int64
}

// A side measures one thing once, and returns a figure for each of its comparison's rows.
type side func(*bench) ([]float64, error)

type comparison struct {
	name, against string
	rows          []string
	ours, theirs  side
}

// The large object comes first, so that the process's peak memory is its own.
var comparisons = []comparison{
	{"large", "fio", []string{"one object in, MiB/s", "one object out, MiB/s"}, largeObject, largeFio},
	{"small", "`Engine.Put`", []string{"100 writers of 4 KiB objects, puts/s"}, smallObjects, smallValues},
}

func main() {
	b := bench{largeBytes: 1 << 30, s3Module: "../s3"}
	var only regexp.Regexp
	flag.TextVar(&only, "only", regexp.MustCompile("."), "run those of large, small, s3 and stalled that match this `regexp`")
	flag.StringVar(&b.dir, "dir", ".", "a `folder` on the disk to measure")
	flag.IntVar(&b.rounds, "rounds", 3, "report the median of this many rounds")
	flag.DurationVar(&b.duration, "duration", 2*time.Second, "the longest trial of small objects")
	flag.BoolVar(&b.assume, "assume", false, "assume the device contract, and so run in fsync-free mode")
	flag.StringVar(&b.minio, "minio", "minio", "MinIO's server `program`")
	flag.StringVar(&b.untornS3, "untorn-s3", "", "the untorn-s3 `program` to measure, in place of one built from this repository")
	flag.Int64Var(&b.listedKeys, "keys", 50_000, "how many objects each S3 server gets, to list and to read")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the whole run to this `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := profiled(*profile, func() error { return b.run(ctx, &only, os.Stdout) })
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "objects:", err)
		os.Exit(2)
	}
}

func profiled(path string, run func() error) error {
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return errors.Join(err, file.Close())
	}
	err = run()
	pprof.StopCPUProfile()
	return errors.Join(err, file.Close())
}

func (b bench) run(ctx context.Context, only *regexp.Regexp, out io.Writer) (err error) {
	if b.rounds < 1 || b.duration <= 0 || b.listedKeys < 1 {
		return errors.New("-rounds, -duration and -keys must all be more than zero")
	}
	machine, err := host.Describe(b.dir)
	if err != nil {
		return err
	}
	b.dir, err = filepath.Abs(b.dir)
	if err != nil {
		return err
	}
	b.dir, err = os.MkdirTemp(b.dir, "objects-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	if slices.ContainsFunc(comparisons, func(c comparison) bool { return only.MatchString(c.name) }) {
		if err := untorn.Format(ctx, b.volume(), untorn.FormatOptions{Size: b.largeBytes * 3 / 2}); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "%+v, contract assumed: %t\n\n| | untorn | against | | ratio |\n|---|--:|---|--:|--:|\n", machine, b.assume)
	for _, c := range comparisons {
		if !only.MatchString(c.name) {
			continue
		}
		if err := b.compare(ctx, c, out); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if c.name == "large" {
			fmt.Fprintf(out, "| the process's peak memory until then, MiB | %.0f | | | |\n", mibIn("/proc/self/status", "VmHWM"))
		}
	}
	if only.MatchString("s3") {
		if err := b.compareS3(ctx, out); err != nil {
			return fmt.Errorf("s3: %w", err)
		}
	}
	if only.MatchString("stalled") {
		if err := b.stallDownloads(ctx, out); err != nil {
			return fmt.Errorf("stalled: %w", err)
		}
	}
	return nil
}

func (b *bench) compare(ctx context.Context, c comparison, out io.Writer) error {
	var figures [2][][]float64
	for round := range b.rounds {
		for turn := range 2 {
			which := (round + turn) % 2
			if err := errors.Join(ctx.Err(), host.Settle(b.dir)); err != nil {
				return err
			}
			got, err := []side{c.ours, c.theirs}[which](b)
			if err != nil {
				return err
			}
			figures[which] = append(figures[which], got)
		}
	}
	for row, title := range c.rows {
		ours, theirs := median(figures[0], row), median(figures[1], row)
		fmt.Fprintf(out, "| %s | %.0f | %s | %.0f | %.2f |\n", title, ours, c.against, theirs, ours/theirs)
	}
	return nil
}

func median(rounds [][]float64, row int) float64 {
	var column []float64
	for _, round := range rounds {
		column = append(column, round[row])
	}
	slices.Sort(column)
	return (column[(len(column)-1)/2] + column[len(column)/2]) / 2
}

func (b *bench) volume() string { return filepath.Join(b.dir, "bench.untorn") }

// onVolume runs a trial on the volume, which it finds empty and leaves so.
func (b *bench) onVolume(trial func(*untorn.Engine) ([]float64, error)) ([]float64, error) {
	e, err := untorn.Open(b.volume(), untorn.Options{
		Assume: contract.Assumptions{ProtectedCache: b.assume, AtomicWrites: b.assume}, Logger: slog.New(slog.DiscardHandler),
		CacheBytes: -1, // Reading the large object would fill the cache, which is no part of what streaming needs.
	})
	if err != nil {
		return nil, err
	}
	figures, err := trial(e)
	err = errors.Join(err, e.DeleteRange(nil, nil))
	for err == nil && e.Stats().Space.Live > 0 { // The space of a long range comes back behind it.
		time.Sleep(10 * time.Millisecond)
	}
	return figures, errors.Join(err, e.Close())
}
