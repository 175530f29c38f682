package qemutest

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/untorn-kv/untorn"
)

// traced returns the kernel's record of one kind of event while work ran.
func traced(t *testing.T, event string, work func()) string {
	t.Helper()
	const dir = "/sys/kernel/tracing/"
	run(t, "mount", "-t", "tracefs", "none", dir)
	defer run(t, "umount", dir)
	must(t, os.WriteFile(dir+"trace", nil, 0))
	must(t, os.WriteFile(dir+"events/"+event+"/enable", []byte("1"), 0))
	work()
	must(t, os.WriteFile(dir+"events/"+event+"/enable", []byte("0"), 0))
	return readText(t, dir+"trace")
}

func smallPuts(t *testing.T, e *untorn.Engine) {
	for i := range writes {
		must(t, e.Put(fmt.Appendf(nil, "small %d", i), make([]byte, 4096)))
	}
}

// forcedWrites checks that in sync mode every write of a small commit carries FUA,
// and that no flush follows.
func forcedWrites(t *testing.T) {
	device := node(t, "on4k")
	// A request's letters are W for a write, then F for FUA.
	forced, plain := regexp.MustCompile(`issue: \S+ WF`), regexp.MustCompile(`issue: \S+ W[^F]`)
	check := func(t *testing.T, path string) {
		must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 32 << 20, Force: true}))
		e := open(t, path, untorn.Options{Mode: untorn.ModeSync})
		defer func() { must(t, e.Close()) }()
		var flushes int
		trace := traced(t, "block/block_rq_issue", func() { flushes = flushesDuring(t, device, func() { smallPuts(t, e) }) })
		with, without := len(forced.FindAllString(trace, -1)), len(plain.FindAllString(trace, -1))
		t.Logf("%d puts: %d writes with FUA, %d without, %d flushes", writes, with, without, flushes)
		if with < 2*writes || without > 0 || flushes > 0 {
			t.Error("want FUA on every write, and no flush")
		}
	}
	t.Run("raw", func(t *testing.T) { check(t, device) })
	t.Run("ext4", func(t *testing.T) {
		makeExt4(t, device)
		mount(t, device, "-t", "ext4", "-o", "commit=600")
		check(t, "/mnt/volume")
	})
}
