package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Gather collects the facts about a block device or a file. For a directory, or a path that does
// not exist yet, it returns the facts for a volume that would be created there.
//
// Gather fails only if the path cannot be examined or could never hold a volume, or if the process
// has run out of file descriptors or memory. Anything else that it cannot find out is recorded in
// the facts, and [Judge] reports it as unknown.
func Gather(path string) (Facts, error) {
	w, facts, err := watch(path)
	if err != nil {
		return Facts{}, err
	}
	return facts, w.Close()
}

// locate resolves path or, if it does not exist, the nearest folder above it.
func locate(path string) (string, fs.FileInfo, error) {
	if path == "" {
		return "", nil, errors.New("the path is empty")
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return locateMissing(path, err)
	}
	if err != nil {
		return "", nil, err
	}
	if t := info.Mode().Type(); t != 0 && t != fs.ModeDir && t != fs.ModeDevice {
		hint := ""
		if strings.HasPrefix(path, "/dev/n") && path != "/dev/null" {
			hint = "; name an NVMe drive by its namespace, such as /dev/nvme0n1"
		}
		return "", nil, fmt.Errorf("%q is not a block device, a file or a folder%s", path, hint)
	}
	resolved, err := resolve(path)
	return resolved, info, err
}

// locateMissing never cleans the path: after a link, ".." is not the folder that
// the text suggests, and may be on another disk.
func locateMissing(path string, notExist error) (string, fs.FileInfo, error) {
	parent, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if parent == path || parent == "" && (name == "" || name == ".") {
		return "", nil, notExist // there is nothing above it
	}
	next := parent
	if target, err := os.Readlink(parent + name); err == nil {
		// A file made through a dangling link lands where the link points.
		next = parent + target
		if filepath.IsAbs(target) {
			next = target
		}
	}
	if next == "" {
		next = "."
	}
	dir, info, err := locate(next)
	if err == nil && strings.HasPrefix(dir+"/", "/dev/") && !strings.HasPrefix(dir+"/", "/dev/shm/") {
		err = notExist // a mistyped device, not a file to be made
	}
	return dir, info, err
}

func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	// What is left may start with "..", so the working folder must hold no links either.
	wd, err := os.Getwd()
	if err == nil {
		wd, err = filepath.EvalSymlinks(wd)
	}
	return filepath.Join(wd, path), err
}
