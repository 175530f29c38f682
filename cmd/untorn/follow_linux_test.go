package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// stepBatch returns a primary's n-th batch, and makes the same changes in a model. The keys are so long
// that a few steps are more than a standby can apply in one batch.
func stepBatch(n int, model map[string]string) *untorn.Batch {
	var b untorn.Batch
	put := func(key, value string) {
		b.Put([]byte(key), []byte(value))
		model[key] = value
	}
	key := func(i int) string { return fmt.Sprintf("%03d%3000s", i%400, "") }
	put("step", strconv.Itoa(n))
	b.DeleteRange([]byte(key(7 * n)[:3]), []byte(key(7 * n)[:3]+"."))
	delete(model, key(7*n))
	for i := range 20 {
		put(key(20*n+i), strings.Repeat(strconv.Itoa(n), i*10))
	}
	return &b
}

// TestPrimaryProcess is no test of its own. As a child process, it serves a socket and writes until it is killed.
func TestPrimaryProcess(t *testing.T) {
	path, socket := os.Getenv("UNTORN_TEST_PRIMARY"), os.Getenv("UNTORN_TEST_SOCKET")
	if path == "" {
		return
	}
	e := enginetest.Open(t, path, untorn.Options{MaxSize: 1 << 30})
	_, err := admin.ListenReadOnly(e, socket)
	noErr(t, err)
	last, _ := e.Get([]byte("step"))
	for n, _ := strconv.Atoi(string(last)); ; time.Sleep(2 * time.Millisecond) {
		n++
		noErr(t, e.Apply(stepBatch(n, map[string]string{})))
	}
}

func startPrimary(t *testing.T, path, socket string) *process {
	p := newProcess(t, "-test.run=^TestPrimaryProcess$")
	p.Env = append(os.Environ(), "UNTORN_TEST_PRIMARY="+path, "UNTORN_TEST_SOCKET="+socket)
	p.Stdout = &p.stderr
	noErr(t, p.Start())
	enginetest.Eventually(t, "the primary's socket", func() bool {
		_, err := admin.Primary(socket).Position(t.Context())
		return err == nil
	})
	return p
}

// killRunning fails the test if the process had already ended.
func (p *process) killRunning(t *testing.T) {
	t.Helper()
	noErr(t, p.Process.Kill())
	p.wantExit(t, -1)
}

// stepOf checks that a volume holds exactly what its own step says, and returns that step. It is zero for an unfinished first copy.
func stepOf(t *testing.T, path string) int {
	t.Helper()
	e, err := untorn.Open(path, untorn.Options{ReadOnly: true, Logger: enginetest.Quiet})
	if errors.Is(err, untorn.ErrNotFormatted) || errors.Is(err, os.ErrNotExist) {
		return 0
	}
	noErr(t, err)
	last, _ := e.Get([]byte("step"))
	step, _ := strconv.Atoi(string(last))
	model := map[string]string{}
	for n := max(1, step-30); n <= step; n++ { // Twenty steps replace every key.
		stepBatch(n, model)
	}
	enginetest.WantEverything(t, e, model)
	enginetest.Close(t, e)
	return step
}

func TestStandbySurvivesKillsOfEitherSide(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	path, standby, socket := enginetest.Path(t), enginetest.Path(t), testenv.Socket(t)
	longest := 100 * time.Millisecond
	pause := func() { time.Sleep(time.Duration(rng.Int64N(int64(longest)))) }
	primary, reached := startPrimary(t, path, socket), 0
	for advances := 0; advances < testenv.Scale(5); {
		follower := newProcess(t, "follow", socket, standby)
		noErr(t, follower.Start())
		pause()
		if reached > 0 && rng.IntN(2) == 0 {
			primary.killRunning(t)
			primary = startPrimary(t, path, socket)
			pause()
			pause()
		}
		follower.killRunning(t)
		step := stepOf(t, standby)
		switch {
		case step < reached:
			t.Fatalf("the standby went back from step %d to %d", reached, step)
		case step > reached:
			advances, reached, longest = advances+1, step, longest*3/4
		default:
			longest = longest * 3 / 2 // So the kills stay near the end of a catch-up, however fast the machine is.
		}
	}
	primary.killRunning(t)
	last := stepOf(t, path)
	followUntilCaughtUp(t, socketFor(t, enginetest.Open(t, path, untorn.Options{})), standby)
	wantEqual(t, stepOf(t, standby), last)
}

// The tunnel has the options that the manual gives. Its sshd is the test's own, and serves this one connection over a pipe.
func TestRootStandbyFollowsThroughSSH(t *testing.T) {
	const sshd = "/usr/sbin/sshd"
	testenv.NeedRoot(t)
	testenv.Need(t, !missing(sshd), "it needs openssh-server")
	noErr(t, os.MkdirAll("/run/sshd", 0o755))
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	for _, key := range []string{"host", "user"} {
		noErr(t, exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", at(key)).Run())
	}
	config := fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nUsePAM yes\n", at("host"), at("user.pub"))
	noErr(t, errors.Join(
		os.WriteFile(at("config"), []byte(config), 0o600),
		os.WriteFile(at("known"), []byte("primary "+textOf(t, at("host.pub"))), 0o600),
	))

	primary, forwarded := enginetest.OpenFast(t, 0), testenv.Socket(t)
	socket := socketFor(t, primary)
	tunnel := func() *process {
		p := &process{Cmd: exec.CommandContext(t.Context(), "ssh", "-F", "/dev/null", "-i", at("user"), "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes",
			"-o", "UserKnownHostsFile="+at("known"), "-o", "ProxyCommand="+sshd+" -i -f "+at("config"),
			"-N", "-o", "StreamLocalBindUnlink=yes", "-o", "ExitOnForwardFailure=yes", "-o", "ServerAliveInterval=5",
			"-L", forwarded+":"+socket, "root@primary")}
		p.Stderr = os.Stderr
		noErr(t, p.Start())
		enginetest.Eventually(t, "the tunnel", func() bool {
			_, err := admin.Primary(forwarded).Position(t.Context())
			return err == nil
		})
		return p
	}

	ssh, path := tunnel(), enginetest.Path(t)
	standby := enginetest.Follow(t, path, admin.Primary(forwarded), untorn.StandbyOptions{})
	enginetest.PutNumbered(t, primary, 2000, 1000, 0)
	noErr(t, standby.Reach(primary))
	ssh.killRunning(t)
	noErr(t, primary.DeleteRange(enginetest.Numbered(1000), nil))
	ssh = tunnel()
	noErr(t, errors.Join(standby.Reach(primary), standby.Stop()))
	ssh.killRunning(t)
	enginetest.WantCopy(t, path, enginetest.AllStored(t, primary))
}
