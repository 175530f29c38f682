//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// asProgram makes the test binary the service.
const asProgram = "REPLICATED_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		os.Exit(m.Run())
	}
	main()
}

// freePorts finds a run of ports below those that the kernel gives to outgoing
// connections, which could take the port of a node while it is down.
func freePorts(t *testing.T) (first int) {
	t.Helper()
	for range 100 {
		first, free := 10000+rand.IntN(20000), 0
		for port := first; port < first+2*clusterSize; port++ {
			if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
				must(t, listener.Close())
				free++
			}
		}
		if free == 2*clusterSize {
			return first
		}
	}
	t.Fatal("found no free ports")
	return 0
}

// start runs the service until it is stopped or the test ends, and shows its
// output if the test fails.
func start(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, output
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = stop(cmd, os.Interrupt) // it may have been stopped already
		must(t, output.Close())
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("replicated %s\n%s", strings.Join(args, " "), text[max(len(text)-4000, 0):])
		}
	})
	return cmd
}

// stop returns how the process ended.
func stop(cmd *exec.Cmd, signal os.Signal) error {
	if err := cmd.Process.Signal(signal); err != nil {
		return err
	}
	defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	return cmd.Wait()
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// httpClient makes a connection for each request, so that a refused one proves
// that nothing was sent. It uses no proxy.
var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}

func (m member) call(method, path, body string) (code int, reply string, err error) {
	request, err := http.NewRequest(method, "http://"+m.httpAddress+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// insist repeats a call until it succeeds.
func (m member) insist(t *testing.T, method, path, body string) (reply string) {
	t.Helper()
	eventually(t, method+" "+path, func() bool {
		code, text, err := m.call(method, path, body)
		reply = text
		return err == nil && code == http.StatusOK
	})
	return reply
}

// status is the zero status for a node that is down.
func (m member) status() (s status) {
	if _, reply, err := m.call("GET", "/status", ""); err == nil {
		_ = json.Unmarshal([]byte(reply), &s)
	}
	return s
}
