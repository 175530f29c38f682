package main

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const deviceBytes = 24 << 20

// runInitContainer runs the command of the manual's Kubernetes template on device,
// checks its exit status, and returns what it printed.
func runInitContainer(t *testing.T, device string, status int) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/operations.md")
	noErr(t, err)
	command := regexp.MustCompile(`command: \[sh, -c, "(.+)"\]`).FindSubmatch(manual)
	if command == nil {
		t.Fatal("the manual has no init container")
	}
	self, err := os.Executable()
	noErr(t, err)
	bin := t.TempDir()
	noErr(t, os.Symlink(self, filepath.Join(bin, "untorn")))
	sh := exec.Command("sh", "-c", strings.ReplaceAll(string(command[1]), "/dev/untorn", device))
	sh.Env = append(os.Environ(), "UNTORN_TEST_MAIN=1", "PATH="+bin)
	out, err := sh.CombinedOutput()
	if sh.ProcessState.ExitCode() != status {
		t.Fatalf("%s: %v, want status %d\n%s", command[1], err, status, out)
	}
	return string(out)
}

func wantInitContainerToRefuse(t *testing.T, device string, phrases ...string) {
	t.Helper()
	before := sumOf(t, device)
	out := runInitContainer(t, device, exitFailed)
	wantText(t, out, phrases...)
	if strings.Contains(out, "format it") || sumOf(t, device) != before {
		t.Errorf("the device was changed, or a format was advised:\n%s", out)
	}
}

func sumOf(t *testing.T, path string) [sha256.Size]byte {
	t.Helper()
	data, err := os.ReadFile(path)
	noErr(t, err)
	return sha256.Sum256(data)
}

func writeAt(t *testing.T, path string, offset int64, data []byte) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_SYNC, 0)
	noErr(t, err)
	_, err = f.WriteAt(data, offset)
	noErr(t, err)
	noErr(t, f.Close())
}

func randomDevice(t *testing.T) string {
	device, noise := testenv.Loop(t, deviceBytes, 512), make([]byte, deviceBytes)
	_, err := io.ReadFull(rand.NewChaCha8([32]byte{}), noise)
	noErr(t, err)
	writeAt(t, device, 0, noise)
	return device
}

func TestRootInitContainerRefusesAnInterruptedRestore(t *testing.T) {
	testenv.NeedRoot(t)
	contents := bulky()
	backup := cli(t, exitYes, "backup", volumeWith(t, contents), "-").stdout
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			device := testenv.Loop(t, deviceBytes, 512)
			runInitContainer(t, device, exitYes)

			restore := newProcess(t, "restore", device, "-")
			r, w := pipeEnds(t)
			restore.Stdin = r
			noErr(t, restore.Start())
			// This is more than the pipe and the reader's buffers hold, so the restore has begun.
			_, err := w.WriteString(backup[:len(backup)-100])
			noErr(t, err)
			noErr(t, restore.Process.Signal(signal))
			if restore.Wait() == nil {
				t.Fatal("the restore finished")
			}

			wantInitContainerToRefuse(t, device, "restore that was interrupted", "to finish it")
			cliFed(t, backup, exitYes, "restore", device, "-")
			runInitContainer(t, device, exitYes)
			wantEqual(t, contentsOf(t, device), contents)
		})
	}
}

func TestRootInitContainerFormatsADeviceOfRandomBytes(t *testing.T) {
	device := randomDevice(t)
	wantText(t, cli(t, exitFailed, "format", device).stderr, "looks random", "--allow-random")
	runInitContainer(t, device, exitYes)
	cliFed(t, "v", exitYes, "put", device, "k")
	runInitContainer(t, device, exitYes)
	wantEqual(t, contentsOf(t, device), map[string]string{"k": "v"})
}

func TestRootInitContainerRefusesDataAmongRandomBytes(t *testing.T) {
	mark := func(offset int64, text string) func(*testing.T, string) {
		return func(t *testing.T, device string) { writeAt(t, device, offset, []byte(text)) }
	}
	for holds, spoil := range map[string]func(t *testing.T, device string){
		"LUKS":         mark(0, "LUKS\xba\xbe"),
		"DOS":          mark(446, strings.Repeat("\x00", 64)+"\x55\xaa"),
		"unknown data": mark(deviceBytes-8192, "a header at the end"+strings.Repeat("\x00", 200)),
		"ext4":         func(t *testing.T, device string) { contracttest.Run(t, "mkfs.ext4", "-q", "-E", "nodiscard", device) },
		"damaged untorn volume": func(t *testing.T, device string) {
			cli(t, exitYes, "format", device, "--allow-random", "--no-discard")
			writeAt(t, device, 0, make([]byte, 1<<20))
		},
	} {
		t.Run(holds, func(t *testing.T) {
			device := randomDevice(t)
			spoil(t, device)
			wantInitContainerToRefuse(t, device, holds)
		})
	}
}
