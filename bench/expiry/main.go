// Expiry stores sessions with a short life at full speed, in untorn and in Badger, and
// shows each store's rate and its size on disk as time passes. From the root of the repository:
//
//	go run -C bench ./expiry -dir /mnt/disk -length 10m
//
// Every put is durable, and has a new random key. The exit status is 2 if a store
// failed or gave a wrong answer, and 0 if it was only slow or large.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
)

// samples is the number of parts of a run, each of which gets a row.
const samples = 10

type config struct {
	dir                 string
	length, life        time.Duration
	writers, valueBytes int
	fsyncFree           bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "expiry:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var c config
	flags := flag.NewFlagSet("expiry", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&c.dir, "dir", "", "a folder on the disk to measure")
	flags.DurationVar(&c.length, "length", 10*time.Minute, "how long to write to each store")
	flags.DurationVar(&c.life, "life", 5*time.Second, "how long a session lives")
	flags.IntVar(&c.writers, "writers", 100, "the number of goroutines that write")
	flags.IntVar(&c.valueBytes, "value", 1024, "the size of a session in bytes")
	flags.BoolVar(&c.fsyncFree, "fsync-free", false, "have untorn assume that the disk needs no flush")
	names := flags.String("stores", "untorn,badger", "the stores to measure")
	if err := flags.Parse(args); err != nil {
		return err
	}
	switch {
	case c.dir == "" || flags.NArg() > 0:
		return errors.New("give a folder with -dir, and no other argument")
	case c.length <= 0 || c.life <= 0 || c.writers < 1 || c.valueBytes < 8:
		return errors.New("-length, -life and -writers must be positive, and -value at least 8")
	}
	stores := strings.Split(*names, ",")
	if i := slices.IndexFunc(stores, func(name string) bool { return openers[name] == nil }); i >= 0 {
		return fmt.Errorf("there is no store %q: use untorn or badger", stores[i])
	}
	rates := map[string]float64{}
	for _, name := range stores {
		rate, err := c.measure(ctx, name, stdout)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		rates[name] = rate
	}
	if len(rates) == len(openers) {
		fmt.Fprintf(stdout, "untorn's rate is %.1f times Badger's. The target is 2.\n", rates["untorn"]/rates["badger"])
	}
	return nil
}

// measure prints one store's table, and returns its puts per second.
func (c config) measure(ctx context.Context, name string, out io.Writer) (rate float64, err error) {
	dir, err := os.MkdirTemp(c.dir, name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s, err := openers[name](dir, c)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	values, workers := measure.NewValues(c.valueBytes), make([]*measure.Worker, c.writers)
	for w := range workers {
		var key measure.Key
		workers[w] = &measure.Worker{Do: func(n int64) error {
			record := n*int64(c.writers) + int64(w)
			return errors.Join(ctx.Err(), s.PutFor(key.Set(record), values.Of(record), c.life))
		}}
	}
	fmt.Fprintf(out, "| %s, seconds | puts/s | p99 | live MiB | on disk MiB |\n|--:|--:|--:|--:|--:|\n", name)
	var puts int64
	var elapsed time.Duration
	var sizes []int64
	for range samples {
		latency, took, err := (&measure.Phase{Duration: c.length / samples, Limit: math.MaxInt64}).Run(workers)
		if err != nil {
			return 0, err
		}
		size, err := bytesOnDisk(dir)
		if err != nil {
			return 0, err
		}
		puts, elapsed, sizes = puts+latency.Count(), elapsed+took, append(sizes, size)
		rate := float64(latency.Count()) / took.Seconds()
		live := rate * min(c.life, elapsed).Seconds() * float64(c.valueBytes+len(measure.Key{}))
		fmt.Fprintf(out, "| %.0f | %.0f | %v | %.0f | %d |\n", elapsed.Seconds(), rate, latency.Quantile(0.99).Round(10*time.Microsecond), live/(1<<20), size>>20)
	}
	rate = float64(puts) / elapsed.Seconds()
	fmt.Fprintf(out, "\n%s: %.0f puts/s. Its largest size in the second half is %.2f times that in the first.\n\n",
		name, rate, float64(slices.Max(sizes[samples/2:]))/float64(slices.Max(sizes[:samples/2])))
	return rate, c.check(s, elapsed)
}

// check makes sure that the store keeps a session that lives, and hides one whose life is over.
func (c config) check(s store, elapsed time.Duration) error {
	var first measure.Key
	live := []byte("live")
	if err := s.PutFor(live, live, time.Hour); err != nil {
		return err
	}
	if found, err := s.Has(live); err != nil || !found {
		return errors.Join(errors.New("a live session is missing"), err)
	}
	if found, err := s.Has(first.Set(0)); err != nil || found && elapsed > 2*c.life {
		return errors.Join(errors.New("the first session has not expired"), err)
	}
	return nil
}

func bytesOnDisk(dir string) (sum int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) { // A compaction has removed it.
			return nil
		}
		if err == nil {
			sum += host.AllocatedBytes(info)
		}
		return err
	})
	return sum, err
}
