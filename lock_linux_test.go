package untorn_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func wantHolder(t *testing.T, path, holder string) {
	t.Helper()
	_, err := untorn.Open(path, untorn.Options{LockWait: -1})
	if !errors.Is(err, untorn.ErrLocked) || !strings.Contains(err.Error(), "open in "+holder+";") {
		t.Errorf("got %v, want ErrLocked that names %s alone", err, holder)
	}
}

func TestErrLockedNamesTheHolder(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{})
	wantHolder(t, path, fmt.Sprintf("this process (%d)", os.Getpid()))
	enginetest.Close(t, e)

	flock, err := exec.LookPath("flock")
	testenv.Need(t, err == nil, "needs flock from util-linux")
	holder := exec.Command(flock, path, "cat")
	in, inErr := holder.StdinPipe()
	out, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	// The echo shows that it has the lock.
	fmt.Fprintln(in)
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Error(err)
	}
	wantHolder(t, path, fmt.Sprintf(`process %d ("flock")`, holder.Process.Pid))
	if err := errors.Join(in.Close(), holder.Wait()); err != nil {
		t.Error(err)
	}
}

func TestRootErrLockedNamesTheHolderOfADevice(t *testing.T) {
	device := testenv.Loop(t, untorn.MinVolumeSize, 4096)
	if err := untorn.Format(t.Context(), device, untorn.FormatOptions{}); err != nil {
		t.Fatal(err)
	}
	enginetest.Open(t, device, untorn.Options{})
	// udev may be looking at the device too.
	_, err := untorn.Open(device, untorn.Options{LockWait: -1})
	if want := fmt.Sprintf("this process (%d)", os.Getpid()); !errors.Is(err, untorn.ErrLocked) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want ErrLocked that names %s", err, want)
	}
}

func TestLockWaitOutlastsAHolderThatTheDefaultDoesNot(t *testing.T) {
	t.Parallel()
	path := enginetest.Path(t)
	first := enginetest.Open(t, path, untorn.Options{})
	patient := make(chan error)
	go func() {
		e, err := untorn.Open(path, untorn.Options{LockWait: time.Hour, Logger: enginetest.Quiet})
		if err == nil {
			err = e.Close()
		}
		patient <- err
	}()
	start := time.Now()
	if _, err := untorn.Open(path, untorn.Options{}); !errors.Is(err, untorn.ErrLocked) || time.Since(start) < time.Second {
		t.Errorf("by default: %v after %v, want ErrLocked after a second", err, time.Since(start))
	}
	time.Sleep(200 * time.Millisecond)
	enginetest.Close(t, first)
	if err := <-patient; err != nil {
		t.Error(err)
	}
}
