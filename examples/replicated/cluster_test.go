//go:build unix

package main

import (
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/google/go-cmp/cmp"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// A cluster is three node processes, which snapshot and truncate often.
type cluster struct {
	t *testing.T
	history
	processes [clusterSize]*exec.Cmd
}

func (c *cluster) start(i int, extra ...string) {
	c.processes[i] = start(c.t, slices.Concat(c.members[i].args(), []string{"-size=32", "-snapshot-every=64"}, extra)...)
}

func (c *cluster) kill(i int) {
	err := stop(c.processes[i], os.Kill)
	if err == nil || !strings.Contains(err.Error(), "killed") {
		c.t.Fatalf("node %d was not running when it was killed: %v", i, err)
	}
}

func (c *cluster) leader() (i int) {
	eventually(c.t, "a leader", func() bool {
		i = slices.IndexFunc(c.members, func(m member) bool { return m.status().State == "Leader" })
		return i >= 0
	})
	return i
}

// serveMore waits until the clients have had n more answers.
func (c *cluster) serveMore(n int64) {
	goal := c.answered.Load() + n
	eventually(c.t, "the clients to be served", func() bool { return c.answered.Load() >= goal })
}

func (c *cluster) catchUp(i int) {
	var goal uint64
	for _, m := range c.members {
		goal = max(goal, m.status().Applied)
	}
	eventually(c.t, "a node to catch up", func() bool { return c.members[i].status().Applied >= max(goal, 1) })
}

// wipe replaces a node with an empty one, as docs/replication.md says to.
func (c *cluster) wipe(i int) {
	wiped, other := c.members[i], c.members[(i+1)%clusterSize]
	c.kill(i)
	must(c.t, os.RemoveAll(wiped.dir))
	other.insist(c.t, "DELETE", "/members/"+wiped.httpAddress, "")
	c.start(i)
	eventually(c.t, "the wiped node to start", func() bool { return wiped.status().State != "" })
	other.insist(c.t, "PUT", "/members/"+wiped.httpAddress, wiped.raftAddress)
	c.catchUp(i)
	if wiped.status().Restores == 0 {
		c.t.Fatal("the wiped node caught up with no snapshot")
	}
}

func (c *cluster) startClients(seed uint64) (stopClients func()) {
	var clients sync.WaitGroup
	var stopped atomic.Bool
	for id := range 6 {
		clients.Go(func() { c.client(id, rand.New(rand.NewPCG(seed, uint64(id))), &stopped) })
	}
	stopClients = func() { stopped.Store(true); clients.Wait() }
	c.t.Cleanup(stopClients)
	return stopClients
}

func TestNoAcknowledgedWriteIsLost(t *testing.T) {
	c := &cluster{t: t}
	c.members, c.origin, c.once = localMembers(t.TempDir(), freePorts(t)), time.Now(), map[string]string{}
	for i := range c.members {
		c.start(i, bootstrapFlag(c.members))
	}
	stopClients := c.startClients(testenv.Seed(t))
	for range testenv.Scale(1) {
		c.serveMore(300)
		leader := c.leader()
		c.kill(leader)
		c.serveMore(300)
		c.start(leader)
		c.catchUp(leader)
		c.wipe((c.leader() + 1) % clusterSize)
		c.serveMore(100)
		// Now nothing but the volumes and the snapshots holds the writes.
		for i := range c.members {
			c.kill(i)
		}
		for i := range c.members {
			c.start(i)
		}
	}
	c.serveMore(100)
	stopClients()

	if result := porcupine.CheckOperationsTimeout(registers, c.ops, 2*time.Minute); result != porcupine.Ok {
		t.Errorf("porcupine's verdict on %d operations is %v", len(c.ops), result)
	}
	t.Logf("%d operations, %d of unknown outcome", len(c.ops), int64(len(c.ops))-c.answered.Load())
	c.checkVolumes()
}

// checkVolumes stops the nodes, and looks into each one's volume.
func (c *cluster) checkVolumes() {
	c.members[0].insist(c.t, "PUT", "/kv/last", "write")
	for i := range c.members {
		c.catchUp(i)
	}
	var first map[string]string
	for i, m := range c.members {
		must(c.t, stop(c.processes[i], os.Interrupt))
		data := dataIn(c.t, openEngine(c.t, m.dir))
		for key, value := range c.once {
			if data[key] != value {
				c.t.Fatalf("node %d has %q for %q, but %q was acknowledged", i, data[key], key, value)
			}
		}
		if i == 0 {
			first = data
		} else if diff := cmp.Diff(first, data); diff != "" {
			c.t.Errorf("(-node 0 +node %d):\n%s", i, diff)
		}
	}
}

func TestOneCommandRunsACluster(t *testing.T) {
	dir, port := t.TempDir(), freePorts(t)
	members := localMembers(dir, port)
	launcher := start(t, "-dir", dir, "-port", strconv.Itoa(port))
	members[0].insist(t, "PUT", "/kv/a/%00%FF%20b", "world")
	members[0].insist(t, "PUT", "/kv/a//%00%FF%20b", "under another key")
	for _, m := range members {
		if got := m.insist(t, "GET", "/kv/a/%00%FF%20b", ""); got != "world" {
			t.Errorf("%s has %q", m.httpAddress, got)
		}
	}
	members[1].insist(t, "PUT", "/kv/"+strings.Repeat("k", maxKeyBytes), strings.Repeat("v", maxValueBytes))
	for _, c := range []struct {
		method, path, body string
		want               int
	}{
		{"PUT", "/kv/", "v", http.StatusBadRequest},
		{"PUT", "/kv/" + strings.Repeat("k", maxKeyBytes+1), "v", http.StatusBadRequest},
		{"PUT", "/kv/k", strings.Repeat("v", maxValueBytes+1), http.StatusRequestEntityTooLarge},
		{"POST", "/kv/k", "v", http.StatusMethodNotAllowed},
		{"PUT", "/members/nobody", "", http.StatusBadRequest},
	} {
		if code, reply, err := members[2].call(c.method, c.path, c.body); code != c.want {
			t.Errorf("%s %.20s = %d %q %v, want %d", c.method, c.path, code, reply, err, c.want)
		}
	}
	must(t, stop(launcher, os.Interrupt))
	for _, m := range members {
		openEngine(t, m.dir) // which a node that was left running would still hold
	}
}

func TestBadFlagsCreateNothing(t *testing.T) {
	dir := t.TempDir()
	for args, want := range map[string]string{
		"":                                 "-dir",
		"-dir DIR nodes":                   `"nodes"`,
		"-dir DIR -port 65531":             "65535",
		"node -dir DIR -size 15":           "the least is 16",
		"node -dir DIR -bootstrap a:1,b:2": "HTTP=RAFT",
		"node -dir DIR -http 7001":         "-http",
	} {
		fields := strings.Fields(args)
		if i := slices.Index(fields, "DIR"); i >= 0 {
			fields[i] = dir
		}
		if err := run(t.Context(), fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("replicated %s = %v, want an error with %s", args, err, want)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v was created", left)
	}
}
