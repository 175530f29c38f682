//go:build unix

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/untorn-kv/untorn"
)

func TestFullNodeRefusesPutsAndServesTheRest(t *testing.T) {
	t.Parallel()
	members := localMembers(t.TempDir(), freePorts(t))[:1]
	node, value := members[0], strings.Repeat("v", maxValueBytes)
	args := slices.Concat(node.args(), []string{"-size=16", bootstrapFlag(members)})
	process := start(t, args...)
	node.insist(t, "PUT", "/kv/0", value)

	// Some refusals last only until the log has been cut short.
	stored := 1
	for refusals := 0; refusals < 2 || stored < 140; {
		code, reply, err := node.call("PUT", fmt.Sprint("/kv/", stored), value)
		switch {
		case code == http.StatusOK:
			stored, refusals = stored+1, 0
		case code == http.StatusInsufficientStorage && refusals < 200:
			refusals++
			time.Sleep(snapshotInterval)
		default:
			t.Fatalf("put %d = %d %q %v", stored, code, reply, err)
		}
	}
	_ = stop(process, os.Kill) // The error says that it was killed.
	start(t, args...)
	if got := node.insist(t, "GET", fmt.Sprint("/kv/", stored-1), ""); got != value {
		t.Errorf("the last value put has %d bytes", len(got))
	}
	for i := range 40 {
		node.insist(t, "DELETE", fmt.Sprint("/kv/", i), "")
	}
	node.insist(t, "PUT", "/kv/again", value)
}

func TestMachineThatCannotApplyHaltsAndCatchesUpOnceGrown(t *testing.T) {
	dir, value := t.TempDir(), strings.Repeat("v", maxValueBytes)
	m := machineOn(t, openEngine(t, dir))
	var last uint64
	for m.halted.Err() == nil {
		last += 16
		m.ApplyBatch(puts(last-15, last, value))
	}
	m.ApplyBatch([]*raft.Log{entry(last+1, deleteCommand, "key1", "")})
	_, getErr := m.get([]byte("key1"))
	_, snapshotErr := m.Snapshot()
	for _, err := range []error{getErr, snapshotErr} {
		if !errors.Is(err, untorn.ErrFull) || !strings.Contains(err.Error(), "untorn grow") {
			t.Errorf("got %v, want ErrFull with the way out", err)
		}
	}
	if applied := m.applied.Load(); applied != last-16 {
		t.Errorf("the machine is at %d, want %d: it went on past entries that it lacks", applied, last-16)
	}

	must(t, m.engine.Close())
	must(t, untorn.Grow(t.Context(), filepath.Join(dir, volumeName), untorn.GrowOptions{Size: 48 << 20}))
	m = machineOn(t, openEngine(t, dir))
	m.ApplyBatch(puts(last-31, last, value))
	if got, err := m.get(fmt.Append(nil, "key", last)); string(got) != value {
		t.Errorf("got %d bytes and %v after growing", len(got), err)
	}
}
