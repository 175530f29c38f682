package untorn_test

import (
	"bytes"
	"math"
	"strconv"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestRefusedSizeIsQuotedAsItWasGiven(t *testing.T) {
	ctx, open := t.Context(), enginetest.Open(t, enginetest.Path(t), untorn.Options{})
	var backup bytes.Buffer
	must(t, open.Backup(ctx, &backup))
	closed := enginetest.Path(t)
	must(t, untorn.Format(ctx, closed, untorn.FormatOptions{Size: untorn.MinVolumeSize}))
	for name, try := range map[string]func(size int64) error{
		"Options.Size": func(size int64) error { return second(untorn.Open(enginetest.Path(t), untorn.Options{Size: size})) },
		"FormatOptions.Size": func(size int64) error {
			return untorn.Format(ctx, enginetest.Path(t), untorn.FormatOptions{Size: size})
		},
		"FormatOptions.JournalSize": func(size int64) error {
			return untorn.Format(ctx, enginetest.Path(t), untorn.FormatOptions{Size: untorn.MinVolumeSize, JournalSize: size})
		},
		"RestoreOptions.Size": func(size int64) error {
			return untorn.Restore(ctx, enginetest.Path(t), bytes.NewReader(backup.Bytes()), untorn.RestoreOptions{Size: size})
		},
		"Grow":        func(size int64) error { return untorn.Grow(ctx, closed, untorn.GrowOptions{Size: size}) },
		"Engine.Grow": func(size int64) error { return open.Grow(ctx, untorn.GrowOptions{Size: size}) },
	} {
		t.Run(name, func(t *testing.T) {
			for _, size := range []int64{1000, -1000, 100_001, math.MaxInt64, math.MinInt64} {
				wantError(t, try(size), nil, " "+strconv.FormatInt(size, 10))
			}
		})
	}
}

func TestLimitIsQuotedAsItWasGiven(t *testing.T) {
	_, e := growingDisk(t, 17_000_000)
	wantError(t, putUntilRefused(e, 1<<20), untorn.ErrFull, "MaxSize of 17000000 bytes")
}

func TestLargestLimitsMeanNoLimit(t *testing.T) {
	const keys = 2000
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{MaxSize: math.MaxInt64, IndexBytes: math.MaxInt64, LockWait: math.MaxInt64})
	putNumbered(t, e, keys, 10_000, 0)
	must(t, e.Apply(deletesOf(2<<20)))
	if got := len(list(t, e, untorn.ListOptions{Limit: math.MaxInt})); got != keys {
		t.Errorf("%d keys are listed", got)
	}
	if checkpoints := e.Stats().Checkpoints; checkpoints > 10 {
		t.Errorf("%d checkpoints, as if the index had no memory", checkpoints)
	}
	enginetest.Close(t, e)
	report, err := untorn.Salvage(t.Context(), path, untorn.SalvageOptions{IndexBytes: math.MaxInt64}, func(_, _ []byte) error { return nil })
	if err != nil || report.Keys != keys {
		t.Errorf("salvage gives %+v, %v", report, err)
	}
	if size := untorn.SizeFor(math.MaxInt64, math.MaxInt64, math.MaxInt64); size < 128<<40 {
		t.Errorf("SizeFor has overflowed to %d", size)
	}
}
