package erasetest

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// The engine opened a device of 48 MiB. It must erase what lies between the volume's new end and the
// device's new end, and must not stop at the blocks that are gone.
func TestRootScrubOfADeviceThatWasReducedWhileOpen(t *testing.T) {
	device := testenv.Loop(t, 48<<20, 4096)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{})
	enginetest.Fill(t, e, enginetest.Mark(1, 64<<10))
	must(t, e.DeleteRange(nil, nil))
	must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{Size: 16 << 20}))

	name, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(device), "loop/backing_file"))
	must(t, err)
	backing := strings.TrimSuffix(string(name), "\n")
	must(t, os.Truncate(backing, 32<<20))
	contracttest.Run(t, "losetup", "--set-capacity", device)
	markedFrom := func(offset int) bool {
		raw, err := os.ReadFile(backing)
		must(t, err)
		return bytes.Contains(raw[offset:], enginetest.Mark(1, enginetest.MarkBytes))
	}
	if !markedFrom(16 << 20) {
		t.Fatal("nothing lies beyond the volume")
	}
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
	if markedFrom(0) {
		t.Error("a deleted value is left")
	}
	must(t, e.Put([]byte("after"), nil))
}
