package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// openTarget adds the way out to the errors that have one.
func openTarget(path string, opts blockdev.Options) (target.Target, error) {
	if path == "" {
		return nil, errors.New("the path is empty: name a file or a block device")
	}
	t, err := target.Open(path, opts)
	switch cause := withoutPath(err, path); {
	case errors.Is(err, fs.ErrNotExist):
		if err := brokenLink(path); err != nil {
			return nil, err
		}
		err = fmt.Errorf("%w: check the path, or create a volume there by giving a size", cause)
	case errors.Is(err, fs.ErrPermission):
		err = fmt.Errorf("%w: run as its owner, or give this user access to it", cause)
	case cause == syscall.EROFS: //nolint:errorlint // where it is wrapped, it has its advice
		err = fmt.Errorf("%w: mount it for writing, or open the volume read-only", cause)
	}
	return t, err
}

// brokenLink returns an error if path is, or leads through, a symbolic link to
// nothing. No volume is created there, as the target may be on a disk that is not mounted.
func brokenLink(path string) error {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if to, err := os.Readlink(path); err == nil {
			return fmt.Errorf("%q is a symbolic link to %q, which is missing (%w): put that in place, or remove the link",
				path, to, syscall.ENOENT)
		}
	}
	return nil
}

// withoutPath leaves it to the caller to name the path, once.
func withoutPath(err error, path string) error {
	if named, ok := err.(*fs.PathError); ok && named.Path == path { //nolint:errorlint // only the outermost can be cut off
		return named.Err
	}
	return err
}

// closeInto is deferred, so that the lock goes also if a caller's function panics.
// An earlier error takes precedence over its own.
func closeInto(err *error, c io.Closer) {
	closeErr := c.Close()
	if *err == nil {
		*err = closeErr
	}
}
