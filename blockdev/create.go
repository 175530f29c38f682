package blockdev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// draftSuffix names a file until it is complete. The name is fixed, so that the
// next try takes over what an interrupted one left.
const draftSuffix = ".untorn-new"

// Create makes a new file at path. It is handed to fill empty and under another
// name, and appears at path, durably, only if fill succeeds. If fill fails or
// panics, nothing is left. If path has come to exist meanwhile, the error
// wraps [fs.ErrExist].
func Create(path string, opts Options, fill func(*File) error) (err error) {
	draft := path + draftSuffix
	f, err := openDraft(draft, opts)
	if err != nil {
		if named := (*fs.PathError)(nil); errors.As(err, &named) {
			named.Path = path
		}
		return err
	}
	filled := false
	defer func() {
		if !filled {
			err = errors.Join(err, f.closeWith(func() error { return os.Remove(draft) }))
		}
	}()
	if err := absent(path); err != nil {
		return err
	}
	if err := f.Resize(0); err != nil {
		return err
	}
	if err := fill(f); err != nil {
		return err
	}
	if err := absent(path); err != nil {
		return err
	}
	filled = true
	if err := f.closeWith(func() error { return os.Rename(draft, path) }); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// openDraft locks the file that bears the draft's name now. The one first opened
// may since have been finished and renamed by whoever held its lock.
func openDraft(draft string, opts Options) (*File, error) {
	for range 10 {
		if named, err := os.Lstat(draft); err == nil && !named.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is in the way and is not a regular file: remove it", draft)
		}
		f, err := open(draft, false, os.O_CREATE, opts)
		if err != nil {
			return nil, err
		}
		opened, err := f.f.Stat()
		if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		if named, err := os.Lstat(draft); err == nil && os.SameFile(opened, named) {
			return f, nil
		}
		if err := f.Close(); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: others keep creating it", fault.ErrLocked)
}

func absent(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return nil
}

// Resize sets a regular file's length, and has the file system set aside all of
// its blocks. If there is no room, the file keeps its length. New blocks must
// still be written, and flushed, before writes to them change no metadata.
func (f *File) Resize(size int64) error {
	if f.raw {
		return errNotAFile
	}
	if f.Size() == 0 {
		overwriteInPlace(f.f)
	}
	if size > 0 {
		if err := preallocate(f.f, 0, size, false); err != nil {
			return errors.Join(fmt.Errorf("set aside %d bytes: %w", size, err), f.f.Truncate(f.Size()))
		}
	}
	if err := f.f.Truncate(size); err != nil {
		return err
	}
	f.size.Store(size)
	// The file may be one that its owner has only just made.
	return syncDir(filepath.Dir(f.path))
}
