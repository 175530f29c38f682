package untorn_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var assumedFree = untorn.Options{Mode: untorn.ModeFsyncFree, Assume: enginetest.AssumeAll}

// shutDown stops a file system as a power cut would, with its log unflushed.
func shutDown(t *testing.T, dir string) {
	const goingDown, noLogFlush = 0x8004587D, 2
	folder, err := os.Open(dir)
	must(t, err)
	must(t, errors.Join(unix.IoctlSetPointerInt(int(folder.Fd()), goingDown, noLogFlush), folder.Close()))
}

// Each change keeps the file's bytes, and makes later writes depend on the file system's log.
func TestRootWritesSurviveAChangeOfExtents(t *testing.T) {
	for name, c := range map[string]struct {
		mkfs   string
		change func(path string) []string
	}{
		"reflink": {contracttest.XFS, func(path string) []string { return []string{"cp", "--reflink=always", path, path + ".copy"} }},
		"holes":   {contracttest.Ext4, func(path string) []string { return []string{"fallocate", "--dig-holes", path} }},
	} {
		t.Run(name, func(t *testing.T) {
			device := testenv.Loop(t, 320<<20, 512)
			run(t, append(strings.Fields(c.mkfs), device)...)
			dir := mount(t, device)
			path := filepath.Join(dir, "volume")
			e, _ := openExposed(t, path, assumedFree)
			// The tool punches what it has seen as zeros, also if that has been written meanwhile.
			eventually(t, "the put is confirmed, and the engine idle", func() bool { return e.Stats().Commits == 3 })
			run(t, c.change(path)...)
			run(t, "sync", "--file-system", dir)
			for n := range 20 {
				must(t, e.Put(numbered(n), enginetest.Value(uint64(n), 5000)))
			}
			shutDown(t, dir)
			wantError(t, e.Close(), untorn.ErrFailed)
			run(t, "umount", dir)
			run(t, "mount", device, dir)
			e = enginetest.Open(t, path, untorn.Options{})
			for n := range 20 {
				wantValue(t, e, numbered(n), enginetest.Value(uint64(n), 5000))
			}
		})
	}
}

func rawVolume(t *testing.T) string {
	device := testenv.Loop(t, 32<<20, 4096)
	must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{}))
	return device
}

func TestRootReadOnlyDeviceIsNamedAsSuch(t *testing.T) {
	device := rawVolume(t)
	e, _ := openExposed(t, device, untorn.Options{})
	run(t, "blockdev", "--setro", device)
	t.Cleanup(func() { run(t, "blockdev", "--setrw", device) })
	const cause = "the device is read-only"
	wantError(t, e.Put([]byte("next"), nil), untorn.ErrFailed, cause)
	wantBackupToSave(t, e)
	wantError(t, e.Close(), untorn.ErrFailed)

	_, err := untorn.Open(device, untorn.Options{})
	wantError(t, err, syscall.EROFS, cause)
	wantError(t, untorn.Format(t.Context(), device, untorn.FormatOptions{Force: true}), syscall.EROFS, cause)
	wantError(t, untorn.Grow(t.Context(), device, untorn.GrowOptions{}), syscall.EROFS, cause)
	wantValue(t, enginetest.Open(t, device, untorn.Options{ReadOnly: true}), []byte("k"), []byte("v"))
}

func TestRootReadOnlyMountIsNamedAsSuch(t *testing.T) {
	dir := mount(t, "-t", "tmpfs", "none")
	path := filepath.Join(dir, "volume")
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	run(t, "mount", "-o", "remount,ro", dir)
	_, err := untorn.Open(path, untorn.Options{})
	wantError(t, err, syscall.EROFS, "open the volume read-only")
	enginetest.Open(t, path, untorn.Options{ReadOnly: true})
}

func TestRootNoWriteIsAcknowledgedIntoAShrunkDevice(t *testing.T) {
	device := rawVolume(t)
	e, _ := openExposed(t, device, assumedFree)
	backing, err := os.ReadFile(filepath.Join("/sys/block", filepath.Base(device), "loop/backing_file"))
	must(t, err)
	must(t, os.Truncate(strings.TrimSuffix(string(backing), "\n"), 24<<20))
	run(t, "losetup", "--set-capacity", device)
	wantError(t, e.Put([]byte("next"), nil), untorn.ErrFailed, "shrunk")
	wantBackupToSave(t, e)
}

func TestFileThatNeverHadANameServes(t *testing.T) {
	fd, err := unix.MemfdCreate("volume", 0)
	must(t, err)
	defer func() { must(t, unix.Close(fd)) }()
	path := fmt.Sprintf("/proc/self/fd/%d", fd)
	must(t, unix.Ftruncate(fd, untorn.MinVolumeSize))
	_, err = unix.Pwrite(fd, volumeBytes(t), 0)
	must(t, err)
	e, _ := openExposed(t, path, untorn.Options{})
	enginetest.Close(t, e)
}

// Each change is made to a process of its own, whose engine must go on as it was.
func TestRootServiceChangesItselfAfterOpen(t *testing.T) {
	changes := map[string]func(t *testing.T, dir string) (undo func()){
		"descriptors": useUpDescriptors,
		"user":        func(t *testing.T, _ string) func() { must(t, syscall.Setuid(65534)); return func() {} },
		"root": func(t *testing.T, dir string) func() {
			// The old path names another file in the new root.
			must(t, os.MkdirAll(filepath.Join(dir, dir), 0o700))
			must(t, os.WriteFile(filepath.Join(dir, dir, "volume"), nil, 0o600))
			must(t, errors.Join(syscall.Chroot(dir), os.Chdir("/")))
			return func() {}
		},
	}
	if dir := os.Getenv("UNTORN_TEST_SERVICE"); dir != "" {
		serveThrough(t, dir, changes[filepath.Base(dir)])
		return
	}
	mounted := contracttest.FileSystem(t, contracttest.Ext4, "rw")
	for name := range changes {
		dir := filepath.Join(mounted, name)
		must(t, os.Mkdir(dir, 0o700))
		service := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		service.Env = append(os.Environ(), "UNTORN_TEST_SERVICE="+dir)
		if out, err := service.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
			continue
		}
		wantValue(t, enginetest.Open(t, filepath.Join(dir, "volume"), untorn.Options{}), []byte("last"), []byte("w"))
	}
}

func serveThrough(t *testing.T, dir string, change func(*testing.T, string) func()) {
	untorn.RecheckOften(t)
	e, log := openExposed(t, filepath.Join(dir, "volume"), assumedFree)
	undo := change(t, dir)
	for n := range 50 {
		must(t, e.Put(numbered(n), nil))
		time.Sleep(time.Millisecond) // Rechecks come in between.
	}
	undo()
	must(t, e.Put([]byte("last"), []byte("w")))
	mode := e.Mode()
	enginetest.Close(t, e)
	if mode != untorn.ModeFsyncFree || log.Count("level=ERROR")+log.Count("moved")+log.Count("sync mode until") > 0 {
		t.Errorf("mode %v, and the log is:\n%s", mode, log.String())
	}
}

func useUpDescriptors(t *testing.T, _ string) (undo func()) {
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	_, err := os.Open("/")
	wantError(t, err, syscall.EMFILE)
	return func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }
}
