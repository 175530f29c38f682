// Space measures how much disk space each store gives back after a large delete, and what a shrink
// costs untorn's writers. From the root of the repository:
//
//	go run -C bench ./space -dir /mnt/disk delete
//	go run -C bench ./space -dir /mnt/disk writers
//
// The exit status is 0 if the measurement ran, and otherwise 2.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/measure"
)

const mib = 1 << 20

// A trial is the settings of one run.
type trial struct {
	dir        string
	records    int64
	valueBytes int
	values     measure.Values
	// wait is how long a store gets after the delete, or how long the quiet phase of the writers takes.
	wait    time.Duration
	writers int
	stores  []string
	out     io.Writer
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "space:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	t := trial{out: stdout}
	flags := flag.NewFlagSet("space", flag.ContinueOnError)
	flags.SetOutput(stderr)
	dir := flags.String("dir", ".", "a `folder` on the disk to measure")
	size := flags.Int64("mib", 2048, "the `MiB` of values to load")
	flags.IntVar(&t.valueBytes, "value", 4096, "the `bytes` of each value")
	flags.DurationVar(&t.wait, "wait", 0, "the wait after the delete (default 1m), or the writers' quiet phase (default 5s)")
	flags.IntVar(&t.writers, "writers", 16, "how many goroutines put 4 KiB values")
	stores := flags.String("stores", "untorn,bbolt,pebble,badger", "the `stores` for delete")
	if err := flags.Parse(args); err != nil {
		return err
	}
	measurement := map[string]func(context.Context) error{"delete": t.afterDelete, "writers": t.besideWriters}[flags.Arg(0)]
	if measurement == nil || flags.NArg() != 1 {
		return errors.New("name one measurement after the flags: delete or writers")
	}
	if t.valueBytes < 1 || t.writers < 1 || *size*mib < keptOneIn*int64(t.valueBytes) {
		return fmt.Errorf("give at least one writer, values of at least one byte, and room for %d of them", keptOneIn)
	}
	t.records, t.values, t.stores = *size*mib/int64(t.valueBytes), measure.NewValues(t.valueBytes), strings.Split(*stores, ",")
	t.dir, err = os.MkdirTemp(*dir, "untorn-space-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	return measurement(ctx)
}

// keptOneIn is the share of the records that the delete leaves.
const keptOneIn = 10

// loadAndDelete stores all records under scattered keys, calls loaded, and deletes nine in ten of them.
func (t *trial) loadAndDelete(ctx context.Context, db database, loaded func() error) error {
	inBatches := func(change func(record int64) (value []byte, include bool)) error {
		var batch []write
		for record := range t.records {
			if value, include := change(record); include {
				batch = append(batch, write{new(measure.Key).Set(record), value})
			}
			if len(batch) < min(1000, max(1, 4*mib/t.valueBytes)) && record < t.records-1 {
				continue
			}
			if err := errors.Join(ctx.Err(), db.apply(batch)); err != nil {
				return err
			}
			batch = nil
		}
		return nil
	}
	if err := inBatches(func(record int64) ([]byte, bool) { return t.values.Of(record), true }); err != nil {
		return err
	}
	if err := loaded(); err != nil {
		return err
	}
	return inBatches(func(record int64) ([]byte, bool) { return nil, record%keptOneIn != 0 })
}
