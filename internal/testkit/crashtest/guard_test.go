package crashtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A witness keeps the offence that would have failed a test.
type witness struct {
	testing.TB
	offence string
}

func (w *witness) Error(args ...any) { w.offence = fmt.Sprint(args...) }

// The other tests lean on the disk's guard, so it must be seen to object.
func TestTheGuardObjects(t *testing.T) {
	w, r := &witness{TB: t}, syncOnVolatile
	disk := r.format(w, 0)
	var live, freed int64
	must(t, with(disk, r.options(), func(e *untorn.Engine) error {
		freed = putAndLocate(t, disk, e, []byte("key"), noise[:4096])
		live = putAndLocate(t, disk, e, []byte("key"), noise[1:4097])
		return nil
	}))
	disk = r.crashAfter(t, disk, func(e *untorn.Engine) error { return e.Delete([]byte("missing")) })
	sb, err := superblock.Decode(disk.Peek(blockdev.BlockSize, blockdev.BlockSize))
	must(t, err)
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	objection := func(offset int64) string {
		d := disk.Crash(0)
		d.Guard()
		dev, err := d.Open(blockdev.Options{})
		must(t, err)
		w.offence = ""
		must(t, dev.Write([]blockdev.Request{{Offset: offset, Buf: buf}}))
		return w.offence
	}
	if got := objection(freed); got != "" {
		t.Errorf("a free block: %s", got)
	}
	root, err := datazone.Zone{Blocks: sb.DataBlocks()}.Parse(sb.IndexRoot)
	must(t, err)
	for want, offset := range map[string]int64{
		"a value":       live,
		"journal block": (superblock.JournalStart + int64(sb.JournalSeq)) * blockdev.BlockSize,
		"a checkpoint":  sb.DataStart()*blockdev.BlockSize + root.Address(),
	} {
		if got := objection(offset); !strings.Contains(got, want) {
			t.Errorf("got %q, want an objection about %s", got, want)
		}
	}
}
