//go:build unix

package main

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestNoWriteGoesAroundRaftThroughTheSocket(t *testing.T) {
	t.Parallel()
	node := localMembers(filepath.Dir(testenv.Socket(t)), freePorts(t))[0]
	start(t, append(node.args(), "-size=16")...)
	var client *remote.Client
	eventually(t, "the socket", func() bool {
		var err error
		client, err = remote.Dial(t.Context(), filepath.Join(node.dir, socketName))
		return err == nil
	})
	key := []byte("key")
	for _, err := range []error{client.PutUntil(t.Context(), key, key, time.Time{})(), client.Delete(t.Context(), [][]byte{key})} {
		if !errors.Is(err, untorn.ErrReadOnly) {
			t.Errorf("a write gives %v, want ErrReadOnly", err)
		}
	}
	if _, err := client.Get(t.Context(), key); !errors.Is(err, untorn.ErrNotFound) {
		t.Errorf("a get gives %v, want ErrNotFound", err)
	}
}
