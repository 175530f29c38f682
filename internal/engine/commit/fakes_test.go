package commit

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/engine/space"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/journal"
)

const ringBlocks = 64

// A rig is a pipeline, and the fake of all three things that it drives. Its tests run
// in a bubble of package synctest, where time passes only when every goroutine waits.
type rig struct {
	*Pipeline
	t *testing.T

	fakes sync.Mutex
	// slow makes each commit stay at the device until the test completes it.
	slow bool
	// sweeping says that the space of a range delete is being freed, which never ends.
	sweeping bool
	atDevice []chan error
	applied  []appliedCommit
	// dirty is what the store returns.
	dirty  int64
	closed sync.Once
}

type appliedCommit struct {
	journal.Commit
	id   uint64
	keys []string
}

// inBubble runs a test on a pipeline that has been started, and closes that afterwards.
func inBubble(t *testing.T, slow bool, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, slow: slow}
		r.Pipeline = New(Config{
			Health: health.New(health.Serving, slog.New(slog.DiscardHandler)), Space: r, Device: r, Store: r,
			Ring: journal.Ring{Blocks: ringBlocks}, Epoch: 1,
			CheckpointDue: func(b Backlog) bool { return b.Used > b.Ring/2 },
		})
		r.Start()
		defer r.shutDown()
		test(t, r)
	})
}

func (r *rig) shutDown() {
	r.closed.Do(func() {
		r.health.Drain()
		r.Close()
	})
}

// Place needs no blocks, since the tests only delete.
func (r *rig) Place(_ *datazone.Stage, _ space.Need, reqs []blockdev.Request) []blockdev.Request {
	return reqs
}

func (r *rig) Commit([]blockdev.Request) error {
	if !r.slow {
		return nil
	}
	result := make(chan error)
	r.fakes.Lock()
	r.atDevice = append(r.atDevice, result)
	r.fakes.Unlock()
	return <-result
}

func (*rig) Follow(*store.Commit) {}

func (r *rig) YieldToSweeps(limit time.Duration) {
	if r.sweeping {
		time.Sleep(limit)
	}
}

func (r *rig) Publish(c *store.Commit) int64 {
	records, err := journal.ParseRecords(nil, c.Records, state.MaxKeyBytes)
	if err != nil {
		r.t.Error(err)
	}
	a := appliedCommit{Commit: c.Commit, id: c.ID}
	a.Records = slices.Clone(c.Records)
	for _, record := range records {
		a.keys = append(a.keys, string(record.Key))
	}
	if r.acks.last.Load() >= c.ID {
		r.t.Errorf("commit %d was acknowledged before it was published", c.ID)
	}
	r.fakes.Lock()
	defer r.fakes.Unlock()
	r.applied = append(r.applied, a)
	return r.dirty
}

// tryWrite admits a batch that deletes some keys.
func (r *rig) tryWrite(waits bool, keys ...string) (id uint64, err error) {
	var writes []Write
	for _, key := range keys {
		writes = append(writes, Delete([]byte(key)))
	}
	cost := costOf(writes)
	return r.join(writes, &cost, nil, waits)
}

// write admits a batch asynchronously, and lets the pipeline do all that it can.
func (r *rig) write(keys ...string) (id uint64) {
	r.t.Helper()
	id, err := r.tryWrite(false, keys...)
	if err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
	return id
}

// complete ends the n-th commit that reached the device, counting from 1.
func (r *rig) complete(n int, err error) {
	r.fakes.Lock()
	result := r.atDevice[n-1]
	r.fakes.Unlock()
	result <- err
	synctest.Wait()
}

// want checks how many commits have reached a slow device, and the keys of those that were applied.
func (r *rig) want(sent int, applied string) {
	r.t.Helper()
	r.fakes.Lock()
	defer r.fakes.Unlock()
	keys := [][]string{}
	for _, c := range r.applied {
		keys = append(keys, c.keys)
	}
	if got := fmt.Sprint(keys); len(r.atDevice) != sent || got != applied {
		r.t.Errorf("%d commits were sent and %s applied, want %d and %s", len(r.atDevice), got, sent, applied)
	}
}

func (r *rig) checkpointIsWanted() bool {
	select {
	case <-r.CheckpointWanted():
		return true
	default:
		return false
	}
}

// start runs a call that may wait, until it returns or does so.
func start(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}
