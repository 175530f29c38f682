package blockdev_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
)

// A crowd keeps a file busy, and counts each member's calls.
type crowd struct {
	calls [24]atomic.Int64
	stop  atomic.Bool
	wg    sync.WaitGroup
}

func (c *crowd) start(t *testing.T, f *blockdev.File) {
	for n := range c.calls {
		c.wg.Go(func() {
			for !c.stop.Load() {
				if err := roundTrip(f, 1+n, byte(n)); err != nil {
					t.Error(err)
					return
				}
				c.calls[n].Add(1)
			}
		})
	}
}

// goesOn returns nil once every member has made more calls. The limit only keeps a failure from hanging.
func (c *crowd) goesOn() error {
	start := time.Now()
	for n := range c.calls {
		for want := c.calls[n].Load() + 2; c.calls[n].Load() < want; time.Sleep(100 * time.Microsecond) {
			if time.Since(start) > 20*time.Second {
				return fmt.Errorf("caller %d is stuck", n)
			}
		}
	}
	return nil
}

// A write to a frozen file system puts its thread to sleep as a slow fsync does:
// so that not even a signal wakes it.
func TestRootBlockedThreadDelaysNoOtherCaller(t *testing.T) {
	const freeze, thaw = 0xC0045877, 0xC0045878
	other, err := os.Create(filepath.Join(contracttest.FileSystem(t, contracttest.Ext4, "rw"), "other"))
	must(t, err)
	defer other.Close()
	control := func(command uint) error { return unix.IoctlSetInt(int(other.Fd()), command, 0) }
	for _, way := range ways {
		t.Run(way.name, func(t *testing.T) {
			f := openAs(t, newFile(t), way.name, way.opts)
			var c crowd
			c.start(t, f)
			defer c.wg.Wait()
			defer c.stop.Store(true)
			must(t, control(freeze))
			var hosts sync.WaitGroup
			defer func() {
				must(t, control(thaw))
				hosts.Wait()
			}()
			for range 20 {
				called := make(chan error)
				hosts.Go(func() {
					runtime.LockOSThread()
					defer runtime.UnlockOSThread()
					go func(err error) { called <- err }(roundTrip(f, 0, 1))
					if _, err := other.WriteAt([]byte{1}, 0); err != nil {
						t.Error(err)
					}
				})
				must(t, errors.Join(<-called, c.goesOn()))
			}
		})
	}
}
