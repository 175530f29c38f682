package blockdev

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// lockPatience outlasts the lock of a killed process, which its unfinished
// io_uring requests keep for a moment.
const lockPatience = time.Second

// awaitLock is openLocked with the wait that [Options] describes.
func awaitLock(path string, flag int, raw bool, wait time.Duration) (*os.File, error) {
	wait = cmp.Or(wait, lockPatience)
	for start := time.Now(); ; {
		f, err := openLocked(path, flag, raw)
		if !errors.Is(err, fault.ErrLocked) {
			return f, err
		}
		waited := time.Since(start)
		if waited >= wait {
			return nil, lockedError(path, raw)
		}
		// The longer it has taken, the less a prompt answer matters.
		time.Sleep(min(2*time.Millisecond+waited/16, 100*time.Millisecond, wait-waited))
	}
}

func lockedError(path string, raw bool) error {
	why := "close the program that has it open"
	switch names := holders(path, raw); {
	case len(names) > 0:
		why = "it is open in " + strings.Join(names, " and ") + "; close it there"
	case raw:
		why = "the device is mounted, part of an array, or open in another program"
	}
	return &fs.PathError{Op: "open", Path: path, Err: fmt.Errorf("%w: %s", fault.ErrLocked, why)}
}
