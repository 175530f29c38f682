package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An answer is what a device says when it is asked about the contract.
type answer func() (contract.Facts, error)

func yes() (contract.Facts, error)        { return contracttest.Conforming(), nil }
func notDurable() (contract.Facts, error) { return contracttest.BackupFailed(), nil }
func cached() (contract.Facts, error)     { return contracttest.Volatile(), nil }
func silence() (contract.Facts, error)    { return contract.Facts{}, errors.New("no answer") }

func cacheOff() (contract.Facts, error) {
	facts := contracttest.Volatile()
	*facts.Device.Drive.CacheOn = false
	return facts, nil
}

func onFile() (contract.Facts, error) {
	facts := contracttest.Conforming()
	facts.File = &contract.File{Exists: true, FileSystem: "xfs", BlockBytes: 4096}
	return facts, nil
}

// A rig is a serving volume on a disk with a volatile cache, whatever it answers.
// The test makes the rechecks.
type rig struct {
	*Volume
	disk *simdisk.Disk
	says answer
}

func serve(t *testing.T, fua bool, says answer, opts Options) *rig {
	t.Helper()
	usual := RecheckInterval
	RecheckInterval = time.Hour
	defer func() { RecheckInterval = usual }()
	r := &rig{disk: simdisk.New(t, simdisk.Config{Character: simdisk.Volatile, FUA: fua}), says: says}
	path := r.disk.Path()
	must(t, Format(t.Context(), path, FormatOptions{}))
	target.Simulate(path, target.Simulation{Open: r.disk.Open, Facts: func() (contract.Facts, error) { return r.says() }})
	opts.Log, opts.Health = quiet, health.New(health.Serving, quiet)
	var err error
	r.Volume, err = Open(path, opts)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	_, err = r.Mount(superblock.Ready)
	must(t, err)
	must(t, r.Serve())
	return r
}

// scattered returns n requests of this many blocks each.
func scattered(t *testing.T, n, blocks int) (reqs []blockdev.Request) {
	buf := blockdev.Alloc(blocks * blockSize)
	t.Cleanup(func() { blockdev.Free(buf) })
	for i := range n {
		reqs = append(reqs, blockdev.Request{Offset: int64(1000+2*i*blocks) * blockSize, Buf: buf})
	}
	return reqs
}

// cost returns what the disk was sent while do ran.
func (r *rig) cost(t *testing.T, do func() error) string {
	t.Helper()
	log := r.disk.LogWrites()
	must(t, do())
	var forced, flushes int
	for _, op := range log() {
		if op.Forced {
			forced++
		}
		if op.Kind == simdisk.Flush {
			flushes++
		}
	}
	return fmt.Sprintf("%d forced, %d flushes", forced, flushes)
}

func TestWhatACommitCosts(t *testing.T) {
	const nothing, flush = "0 forced, 0 flushes", "0 forced, 1 flushes"
	assumed := Options{Assume: contract.Assumptions{ProtectedCache: true}}
	for name, c := range map[string]struct {
		says             answer
		opts             Options
		fua              bool
		few, many, large string
	}{
		"no cache":               {yes, Options{}, false, nothing, nothing, nothing},
		"assumed":                {cached, assumed, true, nothing, nothing, nothing},
		"sync":                   {cached, Options{}, false, flush, flush, flush},
		"sync, asked for":        {yes, Options{Mode: Sync}, false, flush, flush, flush},
		"sync, FUA":              {cached, Options{}, true, "2 forced, 0 flushes", flush, flush},
		"file":                   {onFile, Options{}, false, flush, flush, flush},
		"file, assumed":          {onFile, assumed, false, flush, flush, flush},
		"file, assumed, FUA":     {onFile, assumed, true, "2 forced, 0 flushes", flush, flush},
		"cache that is off":      {cacheOff, Options{}, false, flush, flush, flush},
		"cache that is off, FUA": {cacheOff, Options{}, true, "2 forced, 0 flushes", "9 forced, 0 flushes", "1 forced, 0 flushes"},
	} {
		t.Run(name, func(t *testing.T) {
			r := serve(t, c.fua, c.says, c.opts)
			for _, commit := range []struct {
				reqs []blockdev.Request
				want string
			}{{scattered(t, 2, 1), c.few}, {scattered(t, 9, 1), c.many}, {scattered(t, 1, 64), c.large}} {
				if got := r.cost(t, func() error { return r.Commit(commit.reqs) }); got != commit.want {
					t.Errorf("a commit of %d requests: %s, want %s", len(commit.reqs), got, commit.want)
				}
				if commit.want != nothing && r.disk.Unsettled() > 0 {
					t.Error("the commit is still in the cache")
				}
			}
			// A checkpoint's writes are flushed by their writer.
			if got := r.cost(t, func() error { return r.Write(scattered(t, 2, 1)) }); got != nothing {
				t.Errorf("a plain write: %s", got)
			}
		})
	}
}

func TestModeFollowsTheAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		asked   Mode
		answers []answer
		want    string
	}{
		"silence passes":         {Auto, []answer{yes, silence, silence, yes}, "free sync sync free "},
		"silence passes, strict": {FsyncFree, []answer{yes, silence, yes}, "free sync free "},
		"silence at Open":        {Auto, []answer{silence, yes}, "sync free "},
		"no stays":               {Auto, []answer{yes, cached, yes}, "free sync sync "},
		"no after silence stays": {Auto, []answer{yes, silence, cached, yes}, "free sync sync sync "},
		"no at Open stays":       {Auto, []answer{cached, yes}, "sync sync "},
		"no stops":               {FsyncFree, []answer{yes, cached, yes}, "free stopped stopped "},
		"no after silence stops": {FsyncFree, []answer{yes, silence, cached}, "free sync stopped "},
		"sync, asked for":        {Sync, []answer{yes, silence, yes, cached}, "sync sync sync sync "},
		"not durable stops":      {Auto, []answer{yes, notDurable, yes}, "free stopped stopped "},
		"also once in sync mode": {Auto, []answer{cached, notDurable}, "sync stopped "},
		"also if sync was asked": {Sync, []answer{yes, notDurable}, "sync stopped "},
		"a guard comes and goes": {Auto, []answer{yes, cacheOff, yes}, "free free free "},
	} {
		t.Run(name, func(t *testing.T) {
			r := serve(t, false, c.answers[0], Options{Mode: c.asked})
			got := ""
			for _, r.says = range c.answers {
				r.recheck()
				if now := r.verdict.Load(); (!now.Met || now.NeedsDSync) && r.disk.Unsettled() > 0 {
					t.Errorf("after %s: acknowledged writes still rest on an earlier answer", got)
				}
				switch err := r.opts.Health.Failure(); {
				case errors.Is(err, fault.ErrContractNotMet):
					got += "stopped "
					continue
				case r.Stats().FsyncFree:
					got += "free "
				default:
					got += "sync "
				}
				must(t, r.Commit(scattered(t, 1, 1)))
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestNothingIsSentAfterAFailedForcedCommit(t *testing.T) {
	r := serve(t, true, cached, Options{})
	r.disk.Inject(simdisk.Write, 1, simdisk.Fault{Fail: true})
	reqs, before := scattered(t, 1, 1), r.disk.Counts()
	for _, err := range []error{r.Commit(reqs), r.Commit(reqs), r.Write(reqs), r.Flush()} {
		if !errors.Is(err, simdisk.ErrInjected) {
			t.Errorf("got %v", err)
		}
	}
	if now := r.disk.Counts(); now.Writes != before.Writes+1 || now.Flushes != before.Flushes {
		t.Errorf("the counts went from %+v to %+v", before, now)
	}
}

// mountOrCreate is how package untorn opens a path when it is given a size.
func mountOrCreate(path string) error {
	mount := func() (err error) {
		v, err := Open(path, Options{Log: quiet})
		if err != nil {
			return err
		}
		defer closeInto(&err, v)
		_, err = v.Mount(superblock.Ready)
		return err
	}
	if err := mount(); !Missing(path, err) {
		return err
	}
	if err := Create(context.Background(), path, MinSize, superblock.Ready, Options{}); err != nil {
		return err
	}
	return mount()
}

func emptyFile(t *testing.T) *simdisk.Disk {
	disk := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile, File: true})
	disk.SetSize(0)
	return disk
}

func TestCrashWhileFillingAnEmptyFileBlocksNoLaterTry(t *testing.T) {
	disk, seed := emptyFile(t), testenv.Seed(t)
	var cuts []*simdisk.Disk
	disk.Watch(func(op simdisk.Op) {
		if op.Kind != simdisk.Read {
			seed++
			cuts = append(cuts, disk.Crash(seed), disk.Kill(seed))
		}
	})
	must(t, mountOrCreate(disk.Path()))
	if len(cuts) == 0 {
		t.Fatal("nothing was written")
	}
	for n, cut := range cuts {
		if err := mountOrCreate(cut.Path()); err != nil {
			t.Errorf("cut %d: %v", n, err)
		}
	}
}

func TestCreateLeavesAnEmptyFileEmptyOrWhole(t *testing.T) {
	disk := emptyFile(t)
	create := func() error { return Create(t.Context(), disk.Path(), MinSize, superblock.Ready, Options{}) }
	disk.Inject(simdisk.Write, 6, simdisk.Fault{Fail: true})
	if err := create(); !errors.Is(err, simdisk.ErrInjected) || disk.Size() != 0 {
		t.Errorf("a failed Create returned %v, and left %d bytes", err, disk.Size())
	}
	must(t, create())
	writes := disk.Counts().Writes
	if err := create(); !errors.Is(err, fs.ErrExist) || disk.Counts().Writes != writes {
		t.Errorf("Create over a volume returned %v", err)
	}
}
