package blockdev_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const (
	block     = blockdev.BlockSize
	testBytes = 8 << 20
)

// ways are those in which a file can be reached.
var ways = []struct {
	name string
	opts blockdev.Options
}{{"io_uring", blockdev.Options{}}, {"aio", blockdev.Options{SkipRing: true}}, {"pread", blockdev.Options{NoRing: true}}}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "device")
	must(t, os.WriteFile(path, make([]byte, testBytes), 0o600))
	return path
}

func open(t testing.TB, path string, opts blockdev.Options) *blockdev.File {
	t.Helper()
	f, err := blockdev.Open(path, opts)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func buffer(t testing.TB, n int) []byte {
	buf := blockdev.Alloc(n)
	t.Cleanup(func() { blockdev.Free(buf) })
	return buf
}

func TestFile(t *testing.T) { suite(t, newFile(t)) }

func TestRootLoopDevice(t *testing.T) {
	for _, sector := range []int{512, 4096} {
		t.Run(strconv.Itoa(sector), func(t *testing.T) { suite(t, testenv.Loop(t, testBytes, sector)) })
	}
}

// suite runs every test of a device in each of the ways.
func suite(t *testing.T, path string) {
	tests := map[string]func(*testing.T, *blockdev.File){
		"scattered": testScattered, "crowd": testCrowd, "bounds": testBounds, "dying threads": testDyingThreads,
	}
	for _, way := range ways {
		for name, test := range tests {
			t.Run(way.name+"/"+name, func(t *testing.T) { test(t, openAs(t, path, way.name, way.opts)) })
		}
	}
}

// openAs is open for a test that needs the file to be reached in the named way.
func openAs(t *testing.T, path, way string, opts blockdev.Options) *blockdev.File {
	t.Helper()
	f := open(t, path, opts)
	info := f.Info()
	got := "pread"
	if info.NoRing == nil {
		got = "io_uring"
	} else if info.AIO {
		got = "aio"
	}
	if way == "pread" && got != way {
		t.Fatalf("NoRing was ignored: it uses %s", got)
	}
	testenv.Need(t, got == way, fmt.Sprintf("needs %s: %v", way, info.NoRing))
	return f
}

// testScattered sends far more requests in one call than a ring has slots.
func testScattered(t *testing.T, f *blockdev.File) {
	seed := testenv.Seed(t)
	want, got := buffer(t, testBytes), buffer(t, testBytes)
	for round, write := range []func([]blockdev.Request) error{f.Write, f.WriteDurable} {
		rand.NewChaCha8([32]byte{byte(seed), byte(round)}).Read(want) //nolint:errcheck // it cannot fail
		var reqs []blockdev.Request
		for _, n := range rand.New(rand.NewPCG(seed, 0)).Perm(testBytes / block / (1 + 15*round)) {
			size := block * (1 + 15*round)
			reqs = append(reqs, blockdev.Request{Offset: int64(n * size), Buf: want[n*size:][:size]})
		}
		must(t, write(reqs))
		must(t, f.Flush())
		must(t, f.DropCache())
		must(t, f.Read([]blockdev.Request{{Buf: got}}))
		if !bytes.Equal(got, want) {
			t.Fatal("read back other bytes than were written")
		}
	}
}

func roundTrip(f *blockdev.File, n int, fill byte) error {
	out, in := blockdev.Alloc(block), blockdev.Alloc(block)
	defer blockdev.Free(out)
	defer blockdev.Free(in)
	for i := range out {
		out[i] = fill
	}
	offset := int64(n * block)
	if err := errors.Join(f.Write([]blockdev.Request{{Offset: offset, Buf: out}}), f.Read([]blockdev.Request{{Offset: offset, Buf: in}})); err != nil {
		return err
	}
	if !bytes.Equal(in, out) {
		return errors.New("read back other bytes than were written")
	}
	return nil
}

func testCrowd(t *testing.T, f *blockdev.File) {
	var wg sync.WaitGroup
	for n := range 300 {
		wg.Go(func() {
			for round := range 5 {
				if err := roundTrip(f, n, byte(n+round)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

// testDyingThreads ends every thread that submits, while others' requests may be its own.
func testDyingThreads(t *testing.T, f *blockdev.File) {
	for round := range 10 {
		var wg sync.WaitGroup
		for n := range 30 {
			wg.Go(func() {
				runtime.LockOSThread() // Never unlocked, so the thread exits with the goroutine.
				if err := roundTrip(f, n, byte(n+round)); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
}

func testBounds(t *testing.T, f *blockdev.File) {
	buf := buffer(t, 2*block)
	for name, r := range map[string]blockdev.Request{
		"past the end": {Offset: testBytes - block, Buf: buf}, "negative": {Offset: -block, Buf: buf},
		"odd offset": {Offset: 512, Buf: buf}, "odd length": {Buf: buf[:512]}, "empty": {},
	} {
		if f.Write([]blockdev.Request{r}) == nil || f.Read([]blockdev.Request{r}) == nil {
			t.Errorf("%s: the request was accepted", name)
		}
	}
	if f.Size() != testBytes {
		t.Errorf("Size() = %d, want %d", f.Size(), testBytes)
	}
}

func TestReadPastATruncationFails(t *testing.T) {
	for _, way := range ways {
		opts := way.opts
		path := newFile(t)
		f := open(t, path, opts)
		must(t, os.Truncate(path, block))
		if err := f.Read([]blockdev.Request{{Buf: buffer(t, 2*block)}}); err == nil {
			t.Errorf("%+v: a short read passed for a whole one", opts)
		}
	}
}

func TestOnlyReadersShareAFile(t *testing.T) {
	for _, c := range []struct{ first, second, locked bool }{{false, false, true}, {false, true, true}, {true, false, true}, {true, true, false}} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			path := newFile(t)
			open(t, path, blockdev.Options{ReadOnly: c.first})
			f, err := blockdev.Open(path, blockdev.Options{ReadOnly: c.second})
			if err == nil {
				must(t, f.Close())
			}
			if errors.Is(err, fault.ErrLocked) != c.locked {
				t.Errorf("read-only %v, then %v: got %v", c.first, c.second, err)
			}
		})
	}
}

func TestCreateLeavesAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "new")
	files := func() int {
		entries, err := os.ReadDir(dir)
		must(t, err)
		return len(entries)
	}
	failure := errors.New("failure")
	err := blockdev.Create(path, blockdev.Options{}, func(f *blockdev.File) error { return errors.Join(f.Resize(block), failure) })
	if !errors.Is(err, failure) || files() != 0 {
		t.Fatalf("a failed Create returned %v and left %d files", err, files())
	}

	must(t, os.WriteFile(path+".untorn-new", []byte("left by a killed process"), 0o600))
	must(t, blockdev.Create(path, blockdev.Options{}, func(f *blockdev.File) error {
		if _, err := os.Stat(path); err == nil || f.Size() != 0 {
			t.Error("the file is visible, or not empty, before it is filled")
		}
		return f.Resize(block)
	}))
	if size := open(t, path, blockdev.Options{}).Size(); size != block || files() != 1 {
		t.Errorf("Create left %d files, and %d bytes", files(), size)
	}
	if err := blockdev.Create(path, blockdev.Options{}, func(*blockdev.File) error { return nil }); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create over a file returned %v", err)
	}
}
