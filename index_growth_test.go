package untorn_test

import (
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// The last write is larger than the volume, so it waits while the journal moves, which takes a checkpoint.
func TestGrowthForAWaitingWriteLeavesTheRunsInPlace(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{File: true})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	opts := scatteredOptions
	opts.MaxSize = 1 << 30
	e := enginetest.Open(t, disk.Path(), opts)
	writeScattered(func(b *untorn.Batch) { must(t, e.Apply(b)) }, func() { must(t, e.Checkpoint()) })
	must(t, e.Checkpoint())
	before := e.Stats().Checkpoints
	var b untorn.Batch
	for n := range 3 {
		b.Put(numbered(n), make([]byte, 12<<20))
	}
	must(t, e.Apply(&b))
	if e.Stats().Checkpoints == before {
		t.Fatal("the volume grew with no checkpoint")
	}
	twinsOn(t, disk.Crash(1)) // It fails if there are no runs.
}
