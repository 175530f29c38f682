// Package untorntest provides an in-memory engine for your tests. It is the real engine, running on
// the simulated disk that untorn's own crash tests use. It creates no files, and uses memory only
// for the data that is written, whatever the volume's size.
//
// Most tests need only [Open]:
//
//	db := untorntest.Open(t)
//
// To test how your code handles a power cut, an I/O error or a full disk, use a [Disk]:
//
//	disk := untorntest.NewDisk(t)
//	db := disk.Open(untorn.Options{})
//	// ... write to db ...
//	disk.CutPower()
//	db = disk.Open(untorn.Options{}) // Recovers, as after a restart.
package untorntest

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// Open returns an engine on a new, empty in-memory volume, which grows as needed up to 4 GiB. The
// engine is closed when the test ends, unless the test has already closed it.
func Open(t testing.TB) *untorn.Engine {
	t.Helper()
	return NewDisk(t).Open(untorn.Options{})
}

// A Disk is a simulated disk that holds one file volume in memory until the test ends. It meets the
// device contract, so the volume can be opened in every [untorn.Mode].
//
// Open, Fill and Free may call t.Fatal, so call them only from the test's own goroutine. The other
// methods may be called from any goroutine.
type Disk struct {
	t    testing.TB
	path string

	mu sync.Mutex
	// sim is replaced by what a power cut left of it, when that is next needed.
	sim *simdisk.Disk
}

var disks atomic.Int64

// NewDisk returns a disk with an empty volume of [untorn.MinVolumeSize] bytes.
func NewDisk(t testing.TB) *Disk {
	t.Helper()
	d := &Disk{
		t:    t,
		path: filepath.Join(os.TempDir(), "no-such-folder", fmt.Sprint("untorntest-", disks.Add(1))),
		sim:  simdisk.New(t, newFile),
	}
	if err := format(d.sim); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(target.Simulate(d.path, target.Simulation{
		Open:  func(opts blockdev.Options) (target.Target, error) { return d.powered().Open(opts) },
		Facts: func() (contract.Facts, error) { return simdisk.Conforming.Facts(), nil },
	}))
	// An engine that was left open must not report to a test that has ended.
	t.Cleanup(d.CutPower)
	return d
}

// Path returns a path for the volume, for code under test that calls [untorn.Open] itself. That
// code must also close the engine. No real file exists at the path: it works only with package
// untorn, and only in this process.
func (d *Disk) Path() string { return d.path }

// Open opens the volume, and fails the test if it cannot. As on a real disk, any earlier engine
// must have been closed or have lost power. If opts.MaxSize is zero, the volume grows up to 4 GiB.
// If opts.Logger is nil, warnings and errors go to the test's log. The engine is closed when the
// test ends.
func (d *Disk) Open(opts untorn.Options) *untorn.Engine {
	d.t.Helper()
	opts.MaxSize = cmp.Or(opts.MaxSize, max(opts.Size, 4<<30))
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewTextHandler(testLog{d.t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	e, err := untorn.Open(d.path, opts)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() {
		// The test may have closed it, or made its disk fail.
		err := e.Close()
		if err != nil && !errors.Is(err, untorn.ErrClosed) && !errors.Is(err, untorn.ErrFailed) && !errors.Is(err, simdisk.ErrInjected) {
			d.t.Error(err)
		}
	})
	return e
}

type testLog struct{ t testing.TB }

func (l testLog) Write(line []byte) (int, error) {
	l.t.Log(strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// powered returns the disk, with the power back on if it was cut.
func (d *Disk) powered() *simdisk.Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sim.Unplugged() {
		d.sim = d.sim.Crash(uint64(d.sim.Counts().Writes))
	}
	return d.sim
}
