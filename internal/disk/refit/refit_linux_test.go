package refit

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const mib = 1 << 20

var run = contracttest.Run

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents has data, then 9 MiB of zeros, more data and a last partial block.
func contents() []byte {
	data := bytes.Repeat([]byte("0123456789abcde\n"), mib/16)
	return bytes.Join([][]byte{data, make([]byte, 9*mib), data, []byte("tail")}, nil)
}

// copied returns the original and a copy that cp made in dir with the flag.
func copied(t *testing.T, dir, flag string) (original, duplicate string) {
	t.Helper()
	original, duplicate = filepath.Join(dir, "original"), filepath.Join(dir, "copy")
	must(t, os.WriteFile(original, contents(), 0o600))
	run(t, "cp", "--reflink=never", flag, original, duplicate)
	return original, duplicate
}

func expect(t *testing.T, path, direct string) {
	t.Helper()
	r, err := contract.Check(path, contract.Assumptions{ProtectedCache: true, AtomicWrites: true})
	must(t, err)
	contracttest.Expect(t, r, "assumed assumed met "+direct)
	run(t, "dd", "if="+path, "iflag=nocache", "count=0") // so that the next read is of the disk
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, contents()) {
		t.Errorf("the contents of %s have changed (%v)", path, err)
	}
}

func TestRootRefit(t *testing.T) {
	for name, c := range map[string]struct {
		mkfs, flag string
		fallocate  bool
		mended     int64
	}{
		"ext4 holes":     {contracttest.Ext4, "--sparse=always", false, 9 * mib},
		"ext4 unwritten": {contracttest.Ext4, "--sparse=always", true, 9 * mib},
		"xfs holes":      {contracttest.XFS, "--sparse=always", false, 9 * mib},
		"xfs unwritten":  {contracttest.XFS, "--sparse=always", true, 9 * mib},
		"xfs shared":     {contracttest.XFS, "--reflink=always", false, 11 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			original, duplicate := copied(t, contracttest.FileSystem(t, c.mkfs, "rw"), c.flag)
			if c.fallocate {
				run(t, "fallocate", "--length=10MiB", duplicate)
			}
			expect(t, duplicate, "not-met")
			for _, want := range []int64{c.mended, 0} {
				if mended, err := File(t.Context(), duplicate); err != nil || mended != want {
					t.Errorf("mended %d bytes (%v), want %d", mended, err, want)
				}
				expect(t, duplicate, "met")
			}
			run(t, "sync", original)
			expect(t, original, "met")
		})
	}
}

// stopsAfter is a context that ends once it has been asked so many times.
type stopsAfter struct {
	context.Context
	asks int
}

func (s *stopsAfter) Err() error {
	if s.asks--; s.asks < 0 {
		return context.Canceled
	}
	return nil
}

// A file system that is shut down without writing its log is left as a power cut
// would leave it.
func TestRootCutHalfWay(t *testing.T) {
	for name, c := range map[string][2]string{
		"ext4 holes": {contracttest.Ext4, "--sparse=always"},
		"xfs holes":  {contracttest.XFS, "--sparse=always"},
		"xfs shared": {contracttest.XFS, "--reflink=always"},
	} {
		t.Run(name, func(t *testing.T) {
			device := testenv.Loop(t, 320*mib, 512)
			run(t, append(strings.Fields(c[0]), device)...)
			dir := contracttest.Mount(t, device)
			_, duplicate := copied(t, dir, c[1])
			run(t, "sync", "--file-system", dir)
			if _, err := File(&stopsAfter{t.Context(), 2}, duplicate); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v, want an interruption", err)
			}
			run(t, "xfs_io", "-x", "-c", "shutdown", dir)
			run(t, "umount", dir)
			run(t, "mount", device, dir)

			expect(t, duplicate, "not-met")
			_, err := File(t.Context(), duplicate)
			must(t, err)
			expect(t, duplicate, "met")
		})
	}
}

func TestRootRefusals(t *testing.T) {
	_, duplicate := copied(t, contracttest.FileSystem(t, contracttest.Ext4, "rw"), "--sparse=always")
	engine, err := blockdev.Open(duplicate, blockdev.Options{ReadOnly: true})
	must(t, err)
	if _, err := File(t.Context(), duplicate); !errors.Is(err, fault.ErrLocked) {
		t.Errorf("on an open volume: %v", err)
	}
	must(t, engine.Close())
	expect(t, duplicate, "not-met")

	_, inMemory := copied(t, contracttest.Mount(t, "-t", "tmpfs", "tmpfs"), "--sparse=always")
	for path, want := range map[string]string{inMemory: "would not help", testenv.Loop(t, mib, 512): "block device"} {
		if _, err := File(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", path, err, want)
		}
	}
}
