package untorn_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// Every later release must read this file. Neither it nor grownContents may change.
const grownVolume = "testdata/format2-grown.volume.gz"

// grownSizes are those that the volume has had. Its journal moved to reach each but the first.
var grownSizes = []int64{16 << 20, 18 << 20, 41 << 20}

func grownContents() map[string]string {
	all := map[string]string{}
	for _, size := range grownSizes {
		key := fmt.Sprint(size)
		all[key] = format1Value(key, int(size/3))
	}
	return all
}

func TestAVolumeWhoseJournalHasMovedOpens(t *testing.T) {
	disk := simdisk.New(t, simdisk.Config{Size: 41 << 20})
	disk.Poke(0, unzipped(t, grownVolume))
	for i, readOnly := range []bool{true, false, true} {
		e := enginetest.Open(t, disk.Path(), untorn.Options{ReadOnly: readOnly})
		wantEverything(t, e, grownContents())
		if s := e.Stats(); s.FormatVersion != min(2+i, 3) || s.MaxBatchBytes < 1<<20 {
			t.Errorf("format %d, with batches of %d bytes", s.FormatVersion, s.MaxBatchBytes)
		}
		enginetest.Close(t, e)
	}
}

// TestMakeGrownVolume is how the file was made. The last value is only in the journal.
func TestMakeGrownVolume(t *testing.T) {
	if os.Getenv("UNTORN_MAKE_TESTDATA") == "" {
		t.Skip("needs UNTORN_MAKE_TESTDATA=1")
	}
	disk := simdisk.New(t, simdisk.Config{File: true})
	must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{JournalSize: 256 << 10}))
	e, want := enginetest.Open(t, disk.Path(), untorn.Options{}), grownContents()
	for _, size := range grownSizes {
		must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: size}))
		must(t, e.Put(fmt.Append(nil, size), []byte(want[fmt.Sprint(size)])))
	}
	writeOnce(t, grownVolume, disk.Crash(1).Peek(0, int(disk.Size())))
}
