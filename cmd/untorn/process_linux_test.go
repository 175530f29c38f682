package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A process is the program as a child. The deadline only turns a hang into a failure.
type process struct {
	*exec.Cmd
	stderr bytes.Buffer
}

func newProcess(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, "/proc/self/exe", args...)}
	p.Env = append(os.Environ(), "UNTORN_TEST_MAIN=1", "GORACE=atexit_sleep_ms=0")
	p.Stderr = &p.stderr
	return p
}

func (p *process) wantExit(t *testing.T, status int) string {
	t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		t.Fatalf("%q: %v, want status %d\n%s", p.Args[1:], err, status, &p.stderr)
	}
	return p.stderr.String()
}

func (p *process) interrupt(t *testing.T) {
	t.Helper()
	noErr(t, p.Process.Signal(os.Interrupt))
	wantText(t, p.wantExit(t, exitFailed), "untorn: interrupted")
}

func pipeEnds(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	noErr(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// bulky is more than a pipe holds, in its keys alone and in one value.
func bulky() map[string]string {
	contents := map[string]string{"big": strings.Repeat("x", 4<<20)}
	for i := range 300 {
		contents[fmt.Sprintf("%01000d", i)] = ""
	}
	return contents
}

func TestCtrlCWhileInputIsStalled(t *testing.T) {
	volume, dir := volumeWith(t, bulky()), t.TempDir()
	start := cli(t, exitYes, "backup", volume, "-").stdout[:2<<20]
	for _, args := range [][]string{{"put", volume, "half"}, {"restore", filepath.Join(dir, "v"), "-"}} {
		p := newProcess(t, args...)
		r, w := pipeEnds(t)
		p.Stdin = r
		noErr(t, p.Start())
		noErr(t, r.Close())
		_, err := w.WriteString(start) // returns once the child is reading
		noErr(t, err)
		p.interrupt(t)
	}
	wantEqual(t, contentsOf(t, volume), bulky())
	wantEqual(t, namesIn(t, dir), "")
}

func TestCtrlCWhileOutputIsStalled(t *testing.T) {
	volume := volumeWith(t, bulky())
	for _, args := range [][]string{{"get", volume, "big"}, {"list", volume}, {"backup", volume, "-"}, {"backup", volume, "/dev/stdout"}} {
		p := newProcess(t, args...)
		r, w := pipeEnds(t)
		p.Stdout = w
		noErr(t, p.Start())
		noErr(t, w.Close())
		_, err := r.Read(make([]byte, 1))
		noErr(t, err)
		p.interrupt(t)
	}
}

func TestCtrlCWhileANamedPipeHasNoOtherEnd(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	noErr(t, unix.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantEqual(t, run(ctx, []string{"put", volumeWith(t, nil), "k", fifo}, nil, io.Discard, io.Discard), exitFailed)
}

func TestCtrlCStopsEveryLongCommand(t *testing.T) {
	contents := map[string]string{"k": "v"}
	volume, dir := volumeWith(t, contents), t.TempDir()
	fresh := filepath.Join(dir, "new")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, args := range [][]string{
		{"format", fresh, "--size", "64M"}, {"import", fresh, folderWith(t, contents)}, {"export", volume, fresh},
		{"export", "--salvage", volume, fresh}, {"verify", volume}, {"backup", volume, fresh}, {"grow", volume, "--size", "64M"}, {"bench", dir},
	} {
		var stderr bytes.Buffer
		wantEqual(t, run(ctx, args, nil, io.Discard, &stderr), exitFailed)
		if !strings.Contains(stderr.String(), "interrupted") || namesIn(t, dir) != "" {
			t.Errorf("%s left %q and said: %s", args[0], namesIn(t, dir), &stderr)
		}
	}
	wantEqual(t, contentsOf(t, volume), contents)
}

func TestCtrlCDuringBench(t *testing.T) {
	volume, dir := volumeWith(t, nil), t.TempDir()
	for _, target := range []string{volume, dir} {
		p := newProcess(t, "bench", target, "--size", "16M", "--duration", "1h")
		screen, terminal := openTerminal(t)
		p.Stderr = terminal
		noErr(t, p.Start())
		readUntil(t, screen, "writing for")
		noErr(t, p.Process.Signal(os.Interrupt))
		p.wantExit(t, exitFailed)
		readUntil(t, screen, "interrupted")
	}
	wantEqual(t, len(contentsOf(t, volume)), 0)
	wantEqual(t, namesIn(t, dir), "")
}

func TestClosedPipeIsQuiet(t *testing.T) {
	volume, dir := volumeWith(t, bulky()), t.TempDir()
	for _, args := range [][]string{
		{"get", volume, "big"}, {"list", volume}, {"backup", volume, "-"}, {"info", volume}, {"verify", volume},
		{"bench", dir, "--size", "16M", "--duration", "1ms"},
	} {
		p := newProcess(t, args...)
		r, w := pipeEnds(t)
		noErr(t, r.Close())
		p.Stdout = w
		noErr(t, p.Start())
		if said := p.wantExit(t, exitFailed); strings.Contains(said, "untorn:") {
			t.Errorf("%s said: %s", args[0], said)
		}
	}
	wantEqual(t, namesIn(t, dir), "")
}

func TestGetCanFeedPutOnOneVolume(t *testing.T) {
	volume := volumeWith(t, bulky())
	get, put := newProcess(t, "get", volume, "big"), newProcess(t, "put", volume, "copy")
	r, w := pipeEnds(t)
	get.Stdout, put.Stdin = w, r
	noErr(t, put.Start())
	noErr(t, get.Start())
	noErr(t, w.Close())
	get.wantExit(t, exitYes)
	put.wantExit(t, exitYes)
	wantEqual(t, contentsOf(t, volume)["copy"], bulky()["big"])
}

// openTerminal makes a pseudo-terminal: what is written to it shows on screen.
func openTerminal(t *testing.T) (screen, terminal *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testenv.Need(t, err == nil, fmt.Sprint("needs a pseudo-terminal: ", err))
	t.Cleanup(func() { _ = screen.Close() })
	// Fd would turn the read deadline off.
	raw, err := screen.SyscallConn()
	noErr(t, err)
	var number uint32
	noErr(t, raw.Control(func(fd uintptr) {
		noErr(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		number, err = unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
		noErr(t, err)
	}))
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	noErr(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	return screen, terminal
}

func readUntil(t *testing.T, screen *os.File, want string) {
	t.Helper()
	noErr(t, screen.SetReadDeadline(time.Now().Add(time.Minute)))
	var shown []byte
	for buf := make([]byte, 4096); !bytes.Contains(shown, []byte(want)); {
		n, err := screen.Read(buf)
		if shown = append(shown, buf[:n]...); err != nil {
			t.Fatalf("waiting for %q: %v; the screen has %q", want, err, shown)
		}
	}
}

func TestBackupsStayOffTheTerminal(t *testing.T) {
	volume := volumeWith(t, nil)
	_, terminal := openTerminal(t)
	for _, args := range [][]string{{"backup", volume, "-"}, {"backup", volume, terminal.Name()}, {"restore", volume, "-"}} {
		p := newProcess(t, args...)
		p.Stdin, p.Stdout = terminal, terminal
		noErr(t, p.Start())
		wantText(t, p.wantExit(t, exitFailed), "a terminal")
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	screen, terminal := openTerminal(t)
	var piped bytes.Buffer
	for _, stderr := range []io.Writer{terminal, &piped} {
		cmd := newRootCommand()
		cmd.SetErr(newOutput(t.Context(), stderr))
		bar := newProgress(cmd, "testing")
		bar.showAt = time.Time{}
		bar.update(1<<20, 2<<20)
	}
	readUntil(t, screen, "testing  50%")
	wantEqual(t, piped.String(), "")
}
