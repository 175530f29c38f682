package main

import (
	"crypto/sha256"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func digestTree(t *testing.T, dir string) map[string][sha256.Size]byte {
	t.Helper()
	sums := map[string][sha256.Size]byte{}
	eachFile(t, dir, func(name string, content []byte) { sums[name] = sha256.Sum256(content) })
	return sums
}

// roundTripGoSource passes Go's source tree through a volume in each mode.
func roundTripGoSource(t *testing.T, newVolume func(*testing.T) string) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	noErr(t, err)
	source, err := filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(root)), "src"))
	noErr(t, err)
	if testing.Short() {
		source = filepath.Join(source, "encoding")
	}
	want := digestTree(t, source)
	if len(want) < 100 {
		t.Fatalf("%s has only %d files", source, len(want))
	}
	for _, mode := range []string{"sync", "fsync-free"} {
		t.Run(mode, func(t *testing.T) {
			volume, out := newVolume(t), t.TempDir()
			args := []string{"import", volume, source, "--mode", mode, "--verbose"}
			if mode == "fsync-free" {
				report, err := contract.Check(volume, contract.Assumptions{ProtectedCache: true, AtomicWrites: true})
				noErr(t, err)
				testenv.Need(t, report.Met, "needs a place where fsync-free mode can be assumed: "+report.Reasons())
				args = append(args, "--assume", "cache,atomic")
			}
			wantText(t, cli(t, exitYes, args...).stderr, "mode="+mode)
			cli(t, exitYes, "verify", volume)
			cli(t, exitYes, "export", volume, out)
			wantEqual(t, digestTree(t, out), want)
		})
	}
}

func TestGoSourceThroughAFile(t *testing.T) {
	roundTripGoSource(t, func(t *testing.T) string { return filepath.Join(t.TempDir(), "v") })
}

func TestRootGoSourceThroughALoopDevice(t *testing.T) {
	testenv.NeedRoot(t)
	roundTripGoSource(t, func(t *testing.T) string {
		device := testenv.Loop(t, 512<<20, 4096)
		cli(t, exitYes, "format", device)
		return device
	})
}

func TestImportSkipsTheVolumeItself(t *testing.T) {
	files := map[string]string{"a": "1", "sub/dir/b": "", "with space": "3"}
	dir := folderWith(t, files)
	volume := filepath.Join(dir, "sub", "v")
	for range 2 { // created, then found
		wantText(t, cli(t, exitYes, "import", volume, dir).stderr, "skipped sub/v: the volume itself", "imported 3 files")
		wantEqual(t, contentsOf(t, volume), files)
	}
}

func TestImportStoresTheRestWhenAFileIsTooLarge(t *testing.T) {
	largest := strings.Repeat("x", untorn.MaxValueSize)
	dir := folderWith(t, map[string]string{"a": largest, "big": largest + "x", "z": "2"})
	volume := filepath.Join(t.TempDir(), "v")
	wantText(t, cli(t, exitFailed, "import", volume, dir).stderr, "skipped big: too large", "16 MiB")
	wantEqual(t, contentsOf(t, volume), map[string]string{"a": largest, "z": "2"})
}

func TestImportIntoTooSmallAVolume(t *testing.T) {
	dir := folderWith(t, map[string]string{"a": "1", "big": strings.Repeat("x", untorn.MaxValueSize)})
	volume := filepath.Join(t.TempDir(), "v")
	wantText(t, cli(t, exitFailed, "import", volume, dir, "--size", "16M").stderr, "imported 1 file,", "big", "full", "untorn grow")
	cli(t, exitYes, "grow", volume, "--size", "48M")
	cli(t, exitYes, "import", volume, dir)
	wantEqual(t, contentsOf(t, volume), filesIn(t, dir))
}

func TestEmptyFolderRoundTrip(t *testing.T) {
	volume, out := filepath.Join(t.TempDir(), "v"), filepath.Join(t.TempDir(), "new", "out")
	cli(t, exitYes, "import", volume, t.TempDir())
	cli(t, exitYes, "export", volume, out)
	wantEqual(t, namesIn(t, out), "")
}

func TestRefusedModeLeavesNoVolume(t *testing.T) {
	dir := t.TempDir()
	if report, err := contract.Check(dir, contract.Assumptions{}); err != nil || report.Met {
		t.Skip("needs a disk that does not meet the contract", err)
	}
	volume := filepath.Join(dir, "v")
	wantText(t, cli(t, exitNo, "import", volume, t.TempDir(), "--mode", "fsync-free").stderr, "contract not met")
	if _, err := os.Stat(volume); err == nil {
		t.Error("the volume was left behind")
	}
}
