package check_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/check"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

const (
	keys  = 60
	block = blockdev.BlockSize
)

var must = storetest.Must

func key(n int) []byte { return fmt.Appendf(nil, "%03d%s", n, bytes.Repeat([]byte{'k'}, 400)) }

func putAll(r *storetest.Rig, fill byte) {
	var writes []commit.Write
	for n := range keys {
		writes = append(writes, commit.Put(key(n), bytes.Repeat([]byte{fill}, []int{100, block}[n%2])))
	}
	r.Commit(writes...)
}

// loaded returns a store with a checkpoint, and some commits after it.
func loaded(t *testing.T) *storetest.Rig {
	r := storetest.New(t, store.Options{})
	putAll(r, 'a')
	r.Checkpoint()
	putAll(r, 'b')
	r.Confirm()
	return r
}

// churn replaces every value, blob and journal block, several times over.
func churn(r *storetest.Rig) {
	for lap := range byte(4) {
		putAll(r, 'c'+lap)
		for range 70 {
			r.Commit()
		}
		r.Checkpoint()
	}
}

// duringRead calls do once, after the device has read its n-th block from now.
func duringRead(r *storetest.Rig, n int64, do func()) {
	var reads atomic.Int64
	r.Disk.AfterRead = func(int64, []byte) error {
		if reads.Add(1) == n {
			do()
		}
		return nil
	}
}

func TestVerifyNamesEachKindOfDamage(t *testing.T) {
	for name, c := range map[string]struct {
		offset func(r *storetest.Rig, sb superblock.Superblock) int64
		want   string
		intact int64
	}{
		"the label":         {func(*storetest.Rig, superblock.Superblock) int64 { return 0 }, check.Header, keys},
		"a superblock copy": {func(*storetest.Rig, superblock.Superblock) int64 { return 8*block + 100 }, check.Header, keys},
		"the spare root":    {func(r *storetest.Rig, sb superblock.Superblock) int64 { return r.Offset(sb.SpareRoot) }, check.Header, keys},
		"the space map":     {func(r *storetest.Rig, sb superblock.Superblock) int64 { return r.Offset(sb.MapRoot[1:]) }, check.SpaceMap, keys},
		"a value":           {func(r *storetest.Rig, _ superblock.Superblock) int64 { return r.Offset(r.Pointer(key(8))) }, check.Value, keys - 1},
		"a commit": {func(_ *storetest.Rig, sb superblock.Superblock) int64 {
			return (superblock.JournalStart + int64(sb.JournalSeq)) * block
		}, check.Journal, keys},
	} {
		t.Run(name, func(t *testing.T) {
			r := loaded(t)
			r.Disk.Flip(c.offset(r, r.Store.Superblock()))
			report, err := check.Verify(t.Context(), r.Store, r.Checkpoints, nil)
			must(t, err)
			if len(report.Damage) != 1 || report.Damage[0].Kind != c.want || report.Keys != c.intact {
				t.Errorf("%d keys are intact, with %+v", report.Keys, report.Damage)
			}
		})
	}
}

func TestVerifyFindsASuperblockCopyWhoseWriteWasLost(t *testing.T) {
	r := loaded(t)
	old := r.Disk.Block(superblock.CopyBlocks[1])
	r.Checkpoint()
	r.Disk.SetBlock(superblock.CopyBlocks[1], old)
	report, err := check.Verify(t.Context(), r.Store, r.Checkpoints, nil)
	if err != nil || len(report.Damage) != 1 || report.Damage[0].Kind != check.Header {
		t.Errorf("got %+v, %v", report.Damage, err)
	}
}

func wantSound(ctx context.Context, t *testing.T, r *storetest.Rig, when string) {
	t.Helper()
	report, err := check.Verify(ctx, r.Store, r.Checkpoints, nil)
	if held := r.Store.Space().Stats().Held; err != nil || len(report.Damage) > 0 || report.Keys != keys || held != 0 {
		t.Errorf("%s, %d keys are intact and %d bytes held, with %+v, %v", when, report.Keys, held, report.Damage, err)
	}
}

func TestACheckpointBetweenTheSuperblockCopiesIsNotTakenForDamage(t *testing.T) {
	for n := range int64(4) {
		r := loaded(t)
		duringRead(r, n+1, r.Checkpoint)
		wantSound(t.Context(), t, r, fmt.Sprint("with a checkpoint at read ", n+1))
	}
}

// A busyContext calls do the n-th time that it is asked for its error, which is between two reads.
type busyContext struct {
	context.Context
	n  int
	do func()
}

func (c *busyContext) Err() error {
	c.n--
	if c.n == 0 {
		c.do()
	}
	return nil
}

func TestReuseOfWhatVerifyHasYetToReadIsNotTakenForDamage(t *testing.T) {
	for n := 1; n <= 16; n++ { // That is before and after each step, and into the values.
		r := loaded(t)
		ctx := &busyContext{t.Context(), n, func() { churn(r) }}
		wantSound(ctx, t, r, fmt.Sprint("with churn at pause ", n))
		if ctx.n > 0 {
			t.Fatalf("Verify does not pause %d times", n)
		}
	}
}

func TestVerifyThatLosesItsViewReportsNoDamage(t *testing.T) {
	for _, n := range []int64{1, 12, 14, 100} {
		r := loaded(t)
		duringRead(r, n, func() {
			r.Health.Drain() // A store that is closing waits for no reader.
			r.Store.PressViews()
		})
		report, err := check.Verify(t.Context(), r.Store, r.Checkpoints, nil)
		if !errors.Is(err, fault.ErrExpired) || len(report.Damage) > 0 {
			t.Errorf("ended at read %d, Verify gives %+v, %v", n, report.Damage, err)
		}
	}
}

func backUp(ctx context.Context, s *store.Store, w io.Writer) error {
	_, err := check.Backup(ctx, s, w, archive.Format2, history.Position{})
	return err
}

func TestBackupIsOfTheMomentWhenItBegan(t *testing.T) {
	r := loaded(t)
	var quiet, busy bytes.Buffer
	must(t, backUp(t.Context(), r.Store, &quiet))
	ctx := &busyContext{t.Context(), 1, func() { churn(r) }}
	must(t, backUp(ctx, r.Store, &busy))
	if ctx.n > 0 || !slices.Equal(quiet.Bytes(), busy.Bytes()) {
		t.Error("commits and checkpoints changed a backup that was running, or there were none")
	}
}

func TestBackupFailsOnDamageAndKeepsNoView(t *testing.T) {
	r := loaded(t)
	r.Disk.Flip(r.Offset(r.Pointer(key(8))))
	if err := backUp(t.Context(), r.Store, io.Discard); !errors.Is(err, fault.ErrCorrupt) || r.Store.Stats().Open != 0 {
		t.Errorf("got %v, and %d views are open", err, r.Store.Stats().Open)
	}
}
