//go:build linux

package untorn_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// onOwnThread runs do on a thread that ends with it, so that do may restrict that thread.
func onOwnThread(do func()) {
	done := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer close(done)
		do()
	}()
	<-done
}

// refuseCall makes one system call fail on this thread, as a container's filter does.
func refuseCall(call uint32, errno syscall.Errno) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// tigerbeetle/tigerbeetle 1995.
func TestRefusedIOUringFallsBack(t *testing.T) {
	const aio, pread = "Linux AIO (io_uring: io_uring_", "pread/pwrite (io_uring: io_uring_"
	for _, c := range []struct {
		calls []uint32
		errno syscall.Errno
		want  string
	}{
		{[]uint32{unix.SYS_IO_URING_SETUP}, unix.EPERM, aio},
		{[]uint32{unix.SYS_IO_URING_SETUP}, unix.ENOSYS, aio},
		{[]uint32{unix.SYS_IO_URING_SETUP}, unix.ENOMEM, aio},
		{[]uint32{unix.SYS_IO_URING_ENTER}, unix.EPERM, aio},
		{[]uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_SETUP}, unix.EAGAIN, pread},
		{[]uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_SUBMIT}, unix.EPERM, pread},
		{[]uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_GETEVENTS}, unix.EPERM, pread},
	} {
		var e *untorn.Engine
		var log logBuffer
		var filterErr, err error
		path := enginetest.Path(t)
		onOwnThread(func() {
			for _, call := range c.calls {
				filterErr = errors.Join(filterErr, refuseCall(call, c.errno))
			}
			if filterErr == nil {
				e, err = untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize, Logger: log.Logger()})
			}
		})
		testenv.Need(t, filterErr == nil, "needs seccomp")
		must(t, err)
		must(t, e.Put([]byte("k"), []byte("v")))
		wantValue(t, e, []byte("k"), []byte("v"))
		stats := e.Stats()
		enginetest.Close(t, e)
		testenv.Need(t, stats.DirectIO && (c.want == pread || log.Count("io_setup") == 0), "needs direct I/O and Linux AIO")
		if stats.IOUring || stats.AIO != (c.want == aio) || log.Count(c.want) != 1 {
			t.Errorf("%v for calls %v: io_uring %v, AIO %v, and the log: %s", c.errno, c.calls, stats.IOUring, stats.AIO, log.String())
		}
	}
}

func TestDisableIOUringMeansPreadAndPwrite(t *testing.T) {
	if stats := enginetest.Open(t, enginetest.Path(t), untorn.Options{DisableIOUring: true}).Stats(); stats.IOUring || stats.AIO {
		t.Errorf("io_uring %v, AIO %v", stats.IOUring, stats.AIO)
	}
}

func TestNoPermission(t *testing.T) {
	path := enginetest.Path(t)
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	must(t, os.Chmod(path, 0))
	var err error
	onOwnThread(func() {
		_ = unix.Setfsuid(65534) // It takes root's privilege away, and does nothing for others.
		_, err = untorn.Open(path, untorn.Options{})
	})
	wantError(t, err, fs.ErrPermission, path, "access")
}

func run(t *testing.T, command ...string) {
	t.Helper()
	out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	testenv.Need(t, err == nil, "needs "+strings.Join(command, " ")+": "+string(out))
}

func mount(t *testing.T, args ...string) string {
	testenv.NeedRoot(t)
	dir := t.TempDir()
	run(t, append(append([]string{"mount"}, args...), dir)...)
	t.Cleanup(func() { run(t, "umount", dir) })
	return dir
}

func TestRootBufferedWhereODirectIsRefused(t *testing.T) {
	path := filepath.Join(mount(t, "-t", "ramfs", "none"), "volume")
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll})
	must(t, e.Put([]byte("k"), []byte("v")))
	wantValue(t, e, []byte("k"), []byte("v"))
	if why := e.Contract().Reasons(); e.Stats().DirectIO || e.Mode() != untorn.ModeSync || !strings.Contains(why, "O_DIRECT") {
		t.Errorf("direct %v in mode %v, because %s", e.Stats().DirectIO, e.Mode(), why)
	}
}

func TestRootFileSystemTooFullAndMounted(t *testing.T) {
	device := testenv.Loop(t, 48<<20, 512)
	run(t, "mkfs.ext4", "-q", "-b", "4096", device)
	wantError(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}), untorn.ErrNotBlank, "ext4")
	dir := mount(t, device)
	wantError(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Force: true}), untorn.ErrLocked, "mounted")

	path := filepath.Join(dir, "volume")
	_, err := untorn.Open(path, untorn.Options{Size: 64 << 20})
	wantError(t, err, syscall.ENOSPC, "smaller size")
	if left, _ := filepath.Glob(path + "*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	wantError(t, untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 64 << 20, Force: true}), syscall.ENOSPC)
	wantError(t, untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: 64 << 20}), syscall.ENOSPC)
	enginetest.Open(t, path, untorn.Options{})
}

// rook/rook 6530: a second device node is no way round the lock.
func TestRootRawDeviceHasOneOpener(t *testing.T) {
	device := testenv.Loop(t, 32<<20, 4096)
	wantError(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Size: 33 << 20}), nil, "only")
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	e := enginetest.Open(t, device, untorn.Options{Mode: untorn.ModeFsyncFree, Assume: enginetest.AssumeAll})
	must(t, e.Put([]byte("k"), []byte("v")))

	var stat unix.Stat_t
	must(t, unix.Stat(device, &stat))
	twin := filepath.Join(mount(t, "-t", "tmpfs", "none"), "twin")
	must(t, unix.Mknod(twin, unix.S_IFBLK|0o600, int(stat.Rdev)))
	_, err := untorn.Open(twin, untorn.Options{ReadOnly: true})
	wantError(t, err, untorn.ErrLocked)
	enginetest.Close(t, e)
	wantValue(t, enginetest.Open(t, twin, untorn.Options{}), []byte("k"), []byte("v"))
}
