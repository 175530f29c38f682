package main

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
)

// A draft is a temporary file that its command keeps locked. The lock ends with
// the process, so a later run can tell what a killed one left from the work of
// one that is still running.
type draft struct {
	*os.File
	root *os.Root
	name string // within root
}

// A draftKind is the command that makes a draft, and is part of the draft's name.
type draftKind string

const (
	backupDraft draftKind = "backup"
	exportDraft draftKind = "export"
	// A bench's draft is empty. Its lock stands for the folder of the same name,
	// less the suffix, which holds the temporary volume.
	benchDraft draftKind = "bench"
)

const draftSuffix = ".partial"

var draftName = regexp.MustCompile(`^untorn-([a-z]+)-[A-Z2-7]{26}\.partial$`)

// names reports whether the last part of path is the name of a draft of this kind.
func (k draftKind) names(path string) bool {
	parts := draftName.FindStringSubmatch(filepath.Base(path))
	return parts != nil && parts[1] == string(k)
}

// create makes a new draft in root's folder dir, which only its owner can read.
func (k draftKind) create(root *os.Root, dir string) (*draft, error) {
	for {
		name := filepath.Join(dir, "untorn-"+string(k)+"-"+rand.Text()[:26]+draftSuffix)
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return nil, err
		}
		// Where the file system has no locks, no sweep gets one either.
		_ = lockFile(file, true)
		if _, err := root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return &draft{file, root, name}, nil
		}
		// Another run's sweep came between the file's creation and its lock.
		if err := file.Close(); err != nil {
			return nil, err
		}
	}
}

// sweep removes the drafts that killed runs left in root's folder dir. One that
// cannot be removed, such as another user's, is in nobody's way.
func (k draftKind) sweep(root *os.Root, dir string) {
	folder, err := root.Open(dir)
	if err != nil {
		return
	}
	defer func() { _ = folder.Close() }()
	for err == nil {
		var entries []fs.DirEntry
		entries, err = folder.ReadDir(1024)
		for _, entry := range entries {
			if entry.Type().IsRegular() && k.names(entry.Name()) {
				removeIfAbandoned(root, filepath.Join(dir, entry.Name()))
			}
		}
	}
}

func removeIfAbandoned(root *os.Root, name string) {
	file, err := root.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	if err := lockFile(file, false); err != nil {
		_ = file.Close()
		return
	}
	_ = (&draft{file, root, name}).discard()
}

// folder is where a bench's draft keeps its volume.
func (d *draft) folder() string { return strings.TrimSuffix(d.name, draftSuffix) }

// discard removes the draft's name, if it still has it, and closes it.
func (d *draft) discard() error {
	if benchDraft.names(d.name) {
		if err := d.root.RemoveAll(d.folder()); err != nil {
			return errors.Join(err, d.Close())
		}
	}
	err := d.root.Remove(d.name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return errors.Join(err, d.Close())
}

// nameAs gives the draft a name that nothing has, or fails with [fs.ErrExist].
func (d *draft) nameAs(name string) error {
	err := d.root.Link(d.name, name)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// FAT and many network file systems have no hard links.
	if _, err := d.root.Lstat(name); err == nil {
		return fs.ErrExist
	}
	return d.root.Rename(d.name, name)
}

// syncFile makes a file or folder durable, if its file system has a way to.
func syncFile(file *os.File) error {
	err := file.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// syncOutput makes what a command has written to w durable, if w is a regular file.
func syncOutput(w io.Writer) error {
	if info, err := fileOf(w).Stat(); err == nil && info.Mode().IsRegular() {
		return syncFile(fileOf(w))
	}
	return nil
}

// syncDir makes the names in a folder durable.
func syncDir(open func(string) (*os.File, error), path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := open(path)
	if err != nil {
		return err
	}
	return errors.Join(syncFile(dir), dir.Close())
}
