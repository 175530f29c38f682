package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestOddNamesAndSpecialFiles(t *testing.T) {
	files := map[string]string{"latin1-\xe9/\xff": "1", "two\nlines": "2", `back\slash`: "3", "-rf": "4", "...": "5"}
	dir, out := folderWith(t, files), t.TempDir()
	noErr(t, os.Symlink("-rf", filepath.Join(dir, "link\x1b")))
	noErr(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	volume, linkToDir := filepath.Join(t.TempDir(), "v"), filepath.Join(t.TempDir(), "link")
	noErr(t, os.Symlink(dir, linkToDir))

	wantText(t, cli(t, exitYes, "import", volume, linkToDir).stderr, `skipped "link\x1b": a symbolic link`, "skipped fifo: not a regular file")
	cli(t, exitYes, "export", volume, out)
	wantEqual(t, filesIn(t, out), files)
}

func TestExportFollowsNoLinkOut(t *testing.T) {
	outside, out := folderWith(t, map[string]string{"file": "mine"}), t.TempDir()
	untouched(t, outside)
	for name, target := range map[string]string{"dir": "", "file": "file", "dangling": "new"} {
		noErr(t, os.Symlink(filepath.Join(outside, target), filepath.Join(out, name)))
	}
	contents := map[string]string{"dir/x": "1", "file": "2", "dangling": "3"}
	cli(t, exitFailed, "export", volumeWith(t, contents), out)
	wantEqual(t, exportedKeys(t, out), contents)
}

func TestNoPermission(t *testing.T) {
	dir := folderWith(t, map[string]string{"in/ok": "1", "in/secret": "2", "in/shut/f": "3", "work/.keep": ""})
	for _, name := range []string{"private", "readable"} {
		noErr(t, os.Rename(volumeWith(t, map[string]string{"k": "v"}), filepath.Join(dir, name)))
	}
	for name, mode := range map[string]os.FileMode{
		"..": 0o755, ".": 0o555, "private": 0, "readable": 0o444, "work": 0o777, "in": 0o755, "in/ok": 0o644, "in/secret": 0, "in/shut": 0,
	} {
		noErr(t, os.Chmod(filepath.Join(dir, name), mode))
		t.Cleanup(func() { _ = os.Chmod(filepath.Join(dir, name), 0o700) })
	}
	asUser := func(status int, line string) string {
		t.Helper()
		p := newProcess(t, strings.Fields(line)...)
		p.Dir = dir
		if os.Geteuid() == 0 {
			const nobody = 65534
			p.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		noErr(t, p.Start())
		return p.wantExit(t, status)
	}
	for _, line := range []string{"get private k", "put readable k", "format new --size 16M", "bench", "export readable out", "backup readable out"} {
		wantText(t, asUser(exitFailed, line), "permission denied")
	}
	asUser(exitYes, "get readable k")
	wantText(t, asUser(exitFailed, "import work/v in"), "skipped secret: permission denied", "skipped shut: permission denied")
	wantEqual(t, contentsOf(t, filepath.Join(dir, "work/v")), map[string]string{"ok": "1"})
}

func TestRootFullFileSystemLeavesNothing(t *testing.T) {
	device, dir := testenv.Loop(t, 8<<20, 512), t.TempDir()
	if out, err := exec.Command("mkfs.ext4", "-q", device).CombinedOutput(); err != nil {
		t.Fatalf("mkfs.ext4: %v: %s", err, out)
	}
	noErr(t, unix.Mount(device, dir, "ext4", 0, ""))
	t.Cleanup(func() { noErr(t, unix.Unmount(dir, 0)) })

	contents := map[string]string{"big": strings.Repeat("x", 9<<20)}
	volume, fresh := volumeWith(t, contents), filepath.Join(dir, "new")
	for _, args := range [][]string{
		{"format", fresh, "--size", "16M"}, {"import", fresh, folderWith(t, contents)}, {"bench", dir}, {"backup", volume, fresh},
	} {
		wantText(t, cli(t, exitFailed, args...).stderr, "no space")
		wantEqual(t, namesIn(t, dir), "lost+found")
	}
	wantText(t, cli(t, exitFailed, "export", volume, dir).stderr, "no space")
	wantEqual(t, len(filesIn(t, dir)), 0)
	wantText(t, cli(t, exitFailed, "backup", volume, device).stderr, "not a file or a pipe")
}
