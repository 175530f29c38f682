// Package frombolt copies a bbolt database into a volume, with a namespace for each bucket. It is
// the only package of the module that imports bbolt, and only the command uses it.
//
// An import has these stages, and writes nothing in the first two:
//
//	reading    checks that the file's pages form a tree (pages.go)
//	measuring  adds up the keys, and checks them against untorn's limits
//	creating   makes the volume, if it does not exist
//	importing  stores the keys, in the volume's order
//	checking   reads the volume back from the device, and compares it with the file
//
// [untorn.Load] keeps the volume marked as unfinished until the last stage has passed. Nothing is kept
// for each key or bucket, so memory does not grow with the database, but for a bit for each page.
package frombolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/progress"
)

// A Stage is the name of a part of an import, for a progress bar.
type Stage string

// The stages, in order.
const (
	Reading   Stage = "reading"
	Measuring Stage = "measuring"
	Creating  Stage = "creating"
	Importing Stage = "importing"
	Checking  Stage = "checking"
)

// Totals say what a database holds. Bytes counts its keys and values, as bbolt has them.
type Totals struct{ Buckets, Keys, Bytes int64 }

// Import copies the database in file to the volume at path. It sets the amounts and the
// functions in opts itself. It calls report, on the caller's goroutine, as each stage goes on.
func Import(ctx context.Context, path, file string, opts untorn.LoadOptions, report func(stage Stage, done, total int64)) (Totals, error) {
	meter := func(stage Stage, total int64) *progress.Meter {
		return &progress.Meter{Total: total, Report: func(done, total int64) { report(stage, done, total) }}
	}
	src, err := openSource(file)
	if err != nil {
		return Totals{}, err
	}
	defer src.close()
	if err := src.checkPages(ctx, meter(Reading, src.tx.Size())); err != nil {
		return Totals{}, err
	}
	totals, err := measure(ctx, src, &opts, meter(Measuring, src.tx.Size()))
	if err != nil {
		return totals, err
	}
	stored := opts.KeyBytes + opts.ValueBytes
	opts.CreateProgress = meter(Creating, 0).Report
	opts.Check = func(volume untorn.Reader) error { return compare(ctx, src, volume, meter(Checking, stored)) }
	err = untorn.Load(ctx, path, opts, func(volume *untorn.Engine) error { return store(ctx, src, volume, meter(Importing, stored)) })
	if named := (*fs.PathError)(nil); errors.As(err, &named) {
		named.Op = "import into"
	}
	return totals, err
}

// measure adds up the database, and sets the amounts in opts to what the volume will hold.
func measure(ctx context.Context, src *source, opts *untorn.LoadOptions, meter *progress.Meter) (totals Totals, err error) {
	err = src.walk(ctx, meter, func(e entry) error {
		opts.Keys++
		opts.KeyBytes += int64(len(e.storedKey))
		opts.ValueBytes += int64(len(e.value))
		if e.key == nil {
			totals.Buckets++
		} else {
			totals.Keys++
			totals.Bytes += int64(len(e.key) + len(e.value))
		}
		return nil
	})
	return totals, err
}

// A batch is sent once it has this many bytes of journal records, or of values. The smallest journal holds it.
const (
	batchRecordBytes = 48 << 10
	batchValueBytes  = 256 << 10
	batchesInFlight  = 96
)

// store writes every entry, and leaves the last waits to [untorn.Load]. A batch copies what it is given. So if the
// file cannot be read, the fault comes here, and never while the engine holds a lock.
func store(ctx context.Context, src *source, volume *untorn.Engine, meter *progress.Meter) error {
	var batch untorn.Batch
	var valueBytes int
	// Waiting for the oldest of these keeps the device busy, and still ends the import soon after a failure.
	var sent [batchesInFlight]untorn.Pending
	oldest := 0
	send := func() error {
		if err := sent[oldest].Wait(); err != nil {
			return err
		}
		sent[oldest] = volume.ApplyAsync(&batch)
		oldest = (oldest + 1) % len(sent)
		batch.Reset()
		valueBytes = 0
		return nil
	}
	err := src.walk(ctx, meter, func(e entry) error {
		batch.Put(e.storedKey, e.value)
		valueBytes += len(e.value)
		if batch.Size() < batchRecordBytes && valueBytes < batchValueBytes {
			return nil
		}
		return send()
	})
	if err != nil {
		return err
	}
	return send()
}

// compare checks that the volume has every entry of the database, and nothing else.
func compare(ctx context.Context, src *source, volume untorn.Reader, meter *progress.Meter) error {
	c := volume.Cursor(untorn.ScanOptions{})
	defer c.Close() //nolint:errcheck // Each move's error is checked.
	differs := func(key []byte) error {
		if c.Err() != nil {
			return c.Err()
		}
		return fmt.Errorf("the volume differs from %s at key %s: check the device, and that nothing writes to the database",
			src.file, fault.QuoteKey(key))
	}
	err := src.walk(ctx, meter, func(e entry) error {
		if !c.Next() || !bytes.Equal(c.Key(), e.storedKey) {
			return differs(e.storedKey)
		}
		value, err := c.Value()
		if err == nil && !bytes.Equal(value, e.value) {
			return differs(e.storedKey)
		}
		return err
	})
	if err == nil && (c.Next() || c.Err() != nil) {
		return differs(c.Key())
	}
	return err
}
