package qemutest

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// engine runs the engine on raw namespaces, and lets the kernel say what it sent.
func engine(t *testing.T) {
	cached, uncached, failed := node(t, "on4k"), node(t, "off4k"), node(t, "failed")
	for _, device := range []string{cached, uncached, failed} {
		must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Force: true}))
	}
	for device, assume := range map[string]contract.Assumptions{cached: {AtomicWrites: true}, uncached: {}, failed: both} {
		if _, err := untorn.Open(device, untorn.Options{Mode: untorn.ModeFsyncFree, Assume: assume}); !errors.Is(err, untorn.ErrContractNotMet) {
			t.Fatalf("fsync-free on %s with %+v: got %v, want ErrContractNotMet", device, assume, err)
		}
	}
	t.Run("ModesAlternate", func(t *testing.T) {
		for round, c := range []struct {
			opts untorn.Options
			want untorn.Mode
		}{
			{untorn.Options{}, untorn.ModeSync},
			{untorn.Options{Mode: untorn.ModeFsyncFree, Assume: both}, untorn.ModeFsyncFree},
			{untorn.Options{Mode: untorn.ModeSync, Assume: both}, untorn.ModeSync},
			{untorn.Options{Assume: contract.Assumptions{ProtectedCache: true}}, untorn.ModeFsyncFree},
		} {
			e := open(t, cached, c.opts)
			checkPuts(t, e, cached, round, c.want)
			must(t, e.Close())
		}
	})
	t.Run("CacheComesOn", func(t *testing.T) { cacheComesOn(t, uncached) })
	t.Run("WriteThroughOverALiveCache", func(t *testing.T) {
		writeThrough(t, cached)
		if _, err := untorn.Open(cached, untorn.Options{}); !errors.Is(err, untorn.ErrContractNotMet) {
			t.Fatalf("got %v, want ErrContractNotMet", err)
		}
		must(t, open(t, cached, untorn.Options{ReadOnly: true}).Close())
	})
	t.Run("SyncsOnAFile", syncsOnAFile)
}

// syncsOnAFile holds fsync-free mode to no more syncs than sync mode, by the file
// system's own count. The device takes no forced writes, as a drive with no cache
// takes none, so Linux 6.1 runs a whole sync for each write with RWF_DSYNC.
func syncsOnAFile(t *testing.T) {
	syncs := func(t *testing.T, mode untorn.Mode) int {
		e := open(t, "/mnt/"+mode.String(), untorn.Options{Size: 16 << 20, Mode: mode, Assume: both})
		defer func() { must(t, e.Close()) }()
		return strings.Count(traced(t, "ext4/ext4_sync_file_enter", func() { smallPuts(t, e) }), "ext4_sync_file_enter")
	}
	disk := node(t, "spare4k")
	writeThrough(t, disk)
	mapped(t, "0 131072 linear "+disk+" 0", func(device string) {
		t.Run("ext4", func(t *testing.T) {
			makeExt4(t, device)
			mount(t, device, "-t", "ext4")
			flushing, free := syncs(t, untorn.ModeSync), syncs(t, untorn.ModeFsyncFree)
			t.Logf("%d puts: %d syncs in sync mode, %d in fsync-free mode", writes, flushing, free)
			if free > flushing {
				t.Error("fsync-free mode costs more than sync mode")
			}
			// Linux 6.12 lets the table take forced writes, which need no sync.
			if readText(t, sysfs(device, "queue/fua")) == "0" && flushing < writes {
				t.Error("want a sync a put in sync mode")
			}
		})
	})
}

// cacheComesOn hides only that the drive is emulated. The engine then chooses
// fsync-free mode by itself, and must leave it when the cache is switched on.
func cacheComesOn(t *testing.T, device string) {
	defer target.Simulate(device, target.Simulation{Facts: func() (contract.Facts, error) {
		facts, err := contract.Gather(device)
		disguise(facts.Device)
		return facts, err
	}})()
	e := open(t, device, untorn.Options{})
	defer func() { must(t, e.Close()) }()
	checkPuts(t, e, device, 0, untorn.ModeFsyncFree)

	setCache(t, device, "1")
	defer setCache(t, device, "0")
	for start := time.Now(); e.Mode() != untorn.ModeSync && time.Since(start) < time.Minute; {
		time.Sleep(50 * time.Millisecond)
	}
	checkPuts(t, e, device, 1, untorn.ModeSync)
}

func open(t *testing.T, device string, opts untorn.Options) *untorn.Engine {
	t.Helper()
	opts.Logger = slog.New(slog.DiscardHandler)
	e, err := untorn.Open(device, opts)
	must(t, err)
	return e
}

// checkPuts makes too few puts to start a checkpoint, which flushes in any mode,
// and then reads back those of this round and all earlier ones.
func checkPuts(t *testing.T, e *untorn.Engine, device string, round int, want untorn.Mode) {
	t.Helper()
	key := func(i int) []byte { return fmt.Appendf(nil, "key %d", i) }
	// A value this large goes through the drive's cache, and not past it.
	value := func(i int) []byte { return append(key(-i), make([]byte, 128<<10)...) }
	flushes := flushesDuring(t, device, func() {
		for i := round * writes; i < (round+1)*writes; i++ {
			must(t, e.Put(key(i), value(i)))
		}
	})
	t.Logf("%d puts in mode %v: %d flushes", writes, e.Mode(), flushes)
	if e.Mode() != want || want == untorn.ModeSync && flushes < writes || want == untorn.ModeFsyncFree && flushes != 0 {
		t.Errorf("want mode %v, with a flush a put in sync mode and none otherwise", want)
	}
	for i := range (round + 1) * writes {
		if got, err := e.Get(key(i)); err != nil || string(got) != string(value(i)) {
			t.Fatalf("%s is %.20q (%v)", key(i), got, err)
		}
	}
}
