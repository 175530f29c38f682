package enginetest

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
)

// OpenFast opens a new file in fsync-free mode. A size of zero is the smallest.
func OpenFast(tb testing.TB, size int64) *untorn.Engine {
	return Open(tb, Path(tb), untorn.Options{Size: size, Assume: AssumeAll})
}

// SimulatedVolume formats a simulated disk. A size of zero is the smallest.
func SimulatedVolume(t *testing.T, size int64) *simdisk.Disk {
	disk := simdisk.New(t, simdisk.Config{Size: size})
	Must(t, untorn.Format(t.Context(), disk.Path(), untorn.FormatOptions{}))
	return disk
}

// SmallJournalVolume formats a simulated disk on which checkpoints come often, and returns its path.
func SmallJournalVolume(t *testing.T) string {
	path := simdisk.New(t, simdisk.Config{}).Path()
	Must(t, untorn.Format(t.Context(), path, untorn.FormatOptions{JournalSize: 256 << 10}))
	return path
}

// Unzipped returns the contents of a gzip file.
func Unzipped(t *testing.T, name string) []byte {
	zipped, err := os.ReadFile(name)
	Must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(zipped))
	Must(t, err)
	data, err := io.ReadAll(r)
	Must(t, err)
	return data
}
