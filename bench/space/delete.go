package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/bench/internal/measure"
)

// afterDelete prints a row for each store: what its files take before the delete and after the wait, and
// when they were first within the bound that untorn promises.
func (t *trial) afterDelete(ctx context.Context) error {
	live := (t.records + keptOneIn - 1) / keptOneIn * int64(len(measure.Key{})+t.valueBytes)
	bound := 2*live + 32*mib
	fmt.Fprintf(t.out, "%d MiB stay live, so the bound is %d MiB.\n\n", live/mib, bound/mib)
	fmt.Fprintln(t.out, "| store | MiB before the delete | MiB after the wait | within the bound after |\n|---|--:|--:|--:|")
	for _, name := range t.stores {
		if err := t.afterDeleteIn(ctx, name, bound); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (t *trial) afterDeleteIn(ctx context.Context, name string, bound int64) (err error) {
	open := openers[name]
	if open == nil {
		return errors.New("there is no such store")
	}
	dir := filepath.Join(t.dir, name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	db, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.close(), os.RemoveAll(dir)) }()
	var before, after int64
	err = t.loadAndDelete(ctx, db, func() (err error) {
		before, err = diskBytes(dir)
		return err
	})
	const looks = 120
	wait, within := cmp.Or(t.wait, time.Minute), "never"
	for start := time.Now(); err == nil && time.Since(start) < wait; {
		time.Sleep(wait / looks)
		if db.tend != nil {
			err = db.tend()
		}
		err = errors.Join(err, ctx.Err())
		if err == nil {
			after, err = diskBytes(dir)
		}
		if after <= bound && within == "never" {
			within = fmt.Sprintf("%.0f s", time.Since(start).Seconds())
		}
	}
	if err == nil {
		fmt.Fprintf(t.out, "| %s | %d | %d | %s |\n", name, before/mib, after/mib, within)
	}
	return err
}

// diskBytes returns what the files of a folder take. A store may delete some of them meanwhile.
func diskBytes(dir string) (sum int64, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		info, infoErr := entry.Info()
		if infoErr == nil {
			sum += host.Allocated(info)
		} else if !errors.Is(infoErr, fs.ErrNotExist) {
			return 0, infoErr
		}
	}
	return sum, err
}
