package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const clusterSize = 3

// A member is where one node of a cluster on this machine lives.
type member struct{ dir, httpAddress, raftAddress string }

func localMembers(dir string, firstPort int) []member {
	members := make([]member, clusterSize)
	for i := range members {
		members[i] = member{
			dir:         filepath.Join(dir, fmt.Sprint("node", i+1)),
			httpAddress: fmt.Sprint("127.0.0.1:", firstPort+i),
			raftAddress: fmt.Sprint("127.0.0.1:", firstPort+clusterSize+i),
		}
	}
	return members
}

func (m member) args() []string {
	return []string{"node", "-dir", m.dir, "-http", m.httpAddress, "-raft", m.raftAddress}
}

func bootstrapFlag(members []member) string {
	pairs := make([]string, len(members))
	for i, m := range members {
		pairs[i] = m.httpAddress + "=" + m.raftAddress
	}
	return "-bootstrap=" + strings.Join(pairs, ",")
}

// runCluster runs three nodes until ctx ends or all have exited. It restarts
// none, so that one can be killed to see the others go on.
func runCluster(ctx context.Context, dir string, firstPort int) error {
	if lastPort := firstPort + 2*clusterSize - 1; firstPort < 1 || lastPort > 65535 {
		return fmt.Errorf("-port %d asks for ports up to %d, but ports are from 1 to 65535", firstPort, lastPort)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	members := localMembers(dir, firstPort)
	// A node whose folder is gone must not found a second cluster.
	fresh := true
	for _, m := range members {
		_, err := os.Stat(filepath.Join(m.dir, volumeName))
		fresh = fresh && errors.Is(err, fs.ErrNotExist)
	}
	var nodes sync.WaitGroup
	for _, m := range members {
		args := m.args()
		if fresh {
			args = append(args, bootstrapFlag(members))
		}
		nodes.Go(func() {
			if err := runProcess(ctx, self, args); ctx.Err() == nil {
				fmt.Fprintf(os.Stderr, "%s has exited: %v\n", m.httpAddress, err)
			}
		})
	}
	nodes.Wait()
	if ctx.Err() == nil {
		return errors.New("every node has exited")
	}
	return nil
}

func runProcess(ctx context.Context, program string, args []string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second // and then it is killed
	if err := cmd.Start(); err != nil {
		return err
	}
	fmt.Printf("process %d: replicated %s\n", cmd.Process.Pid, strings.Join(args, " "))
	return cmd.Wait()
}
