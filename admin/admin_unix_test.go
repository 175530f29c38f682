//go:build unix

package admin_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
	"github.com/untorn-kv/untorn/untorntest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, e *untorn.Engine, socket string) *admin.Server {
	t.Helper()
	server, err := admin.Listen(e, socket)
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return server
}

func wantServed(t *testing.T, e *untorn.Engine, socket string) {
	t.Helper()
	client, err := remote.Dial(t.Context(), socket)
	must(t, err)
	if client.Path() != e.Path() {
		t.Errorf("%s serves %s, want %s", socket, client.Path(), e.Path())
	}
}

// leaveStale makes what a killed service leaves.
func leaveStale(t *testing.T, socket string) {
	t.Helper()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	must(t, err)
	listener.SetUnlinkOnClose(false)
	must(t, listener.Close())
}

func TestOnlyTheOwnerMayOpenTheSocketWhateverTheUmask(t *testing.T) {
	e, socket := untorntest.Open(t), testenv.Socket(t)
	defer syscall.Umask(syscall.Umask(0))
	var wider atomic.Uint32
	done, watched := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(watched)
		for len(done) == 0 && runtime.GOOS == "linux" {
			if info, err := os.Lstat(socket); err == nil {
				wider.Or(uint32(info.Mode().Perm() &^ 0o600))
			}
		}
	}()
	for i := range 200 {
		syscall.Umask([]int{0, 0o277}[i%2])
		server := listen(t, e, socket)
		info, err := os.Lstat(socket)
		must(t, err)
		if info.Mode() != fs.ModeSocket|0o600 {
			t.Errorf("its mode is %v", info.Mode())
		}
		must(t, server.Close())
	}
	done <- struct{}{}
	<-watched
	if bits := wider.Load(); bits != 0 {
		t.Errorf("for a moment its mode had the bits %o", bits)
	}
	if left, _ := os.ReadDir(filepath.Dir(socket)); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}

func TestOfServicesThatStartTogetherOneGetsAStaleSocket(t *testing.T) {
	engines := []*untorn.Engine{untorntest.Open(t), untorntest.Open(t), untorntest.Open(t), untorntest.Open(t)}
	socket := testenv.Socket(t)
	for range 30 {
		leaveStale(t, socket)
		servers, results := make([]*admin.Server, len(engines)), make(chan error)
		for i, e := range engines {
			go func() {
				var err error
				servers[i], err = admin.Listen(e, socket)
				results <- err
			}()
		}
		refused := 0
		for range engines {
			if err := <-results; errors.Is(err, syscall.EADDRINUSE) {
				refused++
			} else {
				must(t, err)
			}
		}
		for i, server := range servers {
			if server != nil {
				wantServed(t, engines[i], socket)
				must(t, server.Close())
			}
		}
		if refused != len(engines)-1 {
			t.Fatalf("%d of %d were refused", refused, len(engines))
		}
	}
}

func TestListenTakesOverNothingButAStaleSocket(t *testing.T) {
	e, folder := untorntest.Open(t), filepath.Dir(testenv.Socket(t))
	at := func(name string) string { return filepath.Join(folder, name) }
	other, err := net.Listen("unix", at("other"))
	must(t, err)
	defer other.Close()
	must(t, os.WriteFile(at("file"), []byte("precious"), 0o600))
	leaveStale(t, at("stale"))
	must(t, os.Symlink("stale", at("link")))

	for path, want := range map[string]string{
		at("other"): "a running service", at("file"): "not a socket", at("link"): "not a socket", folder: "not a socket",
		at("no/folder"): "make its folder", at(strings.Repeat("x", 120)): "shorter", "": "empty", "\x00abstract": "NUL",
	} {
		before, _ := os.Lstat(path)
		if _, err := admin.Listen(e, path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", path, err, want)
		}
		if after, _ := os.Lstat(path); before != nil && !os.SameFile(before, after) {
			t.Errorf("%q was replaced", path)
		}
	}
	if left, _ := os.ReadDir(folder); len(left) != 4 {
		t.Errorf("the folder has %v", left)
	}
}

func TestCloseRemovesOnlyItsOwnSocket(t *testing.T) {
	first, second, socket := untorntest.Open(t), untorntest.Open(t), testenv.Socket(t)
	old := listen(t, first, socket)
	must(t, os.Remove(socket))
	listen(t, second, socket)
	must(t, old.Close())
	wantServed(t, second, socket)
	must(t, first.Put([]byte("still"), []byte("open")))
}

func TestARelativeNameIsAFileEvenIfItLooksAbstract(t *testing.T) {
	e, folder := untorntest.Open(t), filepath.Dir(testenv.Socket(t))
	t.Chdir(folder)
	server := listen(t, e, "@admin")
	wantServed(t, e, "@admin")
	wantServed(t, e, filepath.Join(folder, "@admin"))
	t.Chdir(t.TempDir())
	must(t, server.Close())
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}
