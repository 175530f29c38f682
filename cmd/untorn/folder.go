package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode/utf8"
)

// asideFolder holds the keys that cannot be saved under their own names.
const asideFolder = "untorn-set-aside"

// A folder is where export saves keys. It writes through an [os.Root], so no
// key or link leads out of it, and only to files that it creates, so it cannot
// harm the volume or anything else that was there. What it creates is for its owner
// alone, as a volume is.
//
// Only create may be called by several goroutines.
type folder struct {
	path    string
	root    *os.Root
	entered map[string]bool // the folders that exist, and have been swept
	// parents are the folders outside root that have gained a name.
	parents []string
}

// open creates the folder on first use, so that a bad volume leaves nothing.
func (f *folder) open() (err error) {
	if f.root != nil {
		return nil
	}
	for dir := filepath.Clean(f.path); dir != filepath.Dir(dir) && missing(dir); dir = filepath.Dir(dir) {
		f.parents = append(f.parents, filepath.Dir(dir))
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	f.entered = map[string]bool{}
	f.root, err = os.OpenRoot(f.path)
	return err
}

func (f *folder) close() {
	if f.root != nil {
		_ = f.root.Close()
	}
}

// sync makes the names of the files and folders durable. Their contents already are.
func (f *folder) sync() error {
	synced := map[string]bool{}
	for dir := range f.entered {
		for ; !synced[dir]; dir = filepath.Dir(dir) {
			synced[dir] = true
			if err := syncDir(f.root.Open, dir); err != nil {
				return err
			}
		}
	}
	for _, dir := range f.parents {
		if err := syncDir(os.Open, dir); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) asidePath() string { return filepath.Join(f.path, asideFolder) }

// fileName returns the one relative path that stands for key, and for no other.
func fileName(key string) (string, error) {
	// Localize wants UTF-8, but only Windows does.
	_, err := filepath.Localize(strings.ToValidUTF8(key, "_"))
	if err != nil || key == "." || (runtime.GOOS == "windows" && !utf8.ValidString(key)) {
		return "", errors.New("not a plain relative path")
	}
	if top, _, _ := strings.Cut(key, "/"); strings.EqualFold(top, asideFolder) || exportDraft.names(key) {
		return "", errors.New("export keeps that name for itself")
	}
	return filepath.FromSlash(key), nil
}

// prepare returns the name of a key's file, and makes the folder for it.
func (f *folder) prepare(key []byte) (name string, err error) {
	name, err = fileName(string(key))
	if err != nil {
		return "", err
	}
	return name, f.enter(filepath.Dir(name))
}

// saveAside names its files after their contents, so that another export into
// the same folder neither repeats them nor collides with them.
func (f *folder) saveAside(key, value []byte) (string, error) {
	keySum, valueSum := sha256.Sum256(key), sha256.Sum256(value)
	name := filepath.Join(asideFolder, fmt.Sprintf("%x-%x", keySum[:12], valueSum[:4]))
	if err := f.enter(asideFolder); err != nil {
		return "", err
	}
	if err := f.create(name+".value", value); err != nil {
		return "", err
	}
	return name + ".value", f.create(name+".key", key)
}

// create writes a file in a folder that has been entered. The file gets its name only once it
// is whole and synced, so that neither a kill nor a power cut leaves part of a value to pass
// for all of it, or to stand in its way.
func (f *folder) create(name string, content []byte) error {
	_, err := f.root.Lstat(name)
	switch {
	case err == nil:
		err = fs.ErrExist
	case errors.Is(err, fs.ErrNotExist):
		err = f.write(name, content)
	}
	switch {
	case !errors.Is(err, fs.ErrExist):
		return err
	case f.holds(name, content):
		return f.syncExisting(name)
	}
	return errors.New("something else has that name")
}

// enter makes a folder, and clears it of what a killed export left.
func (f *folder) enter(dir string) error {
	if f.entered[dir] {
		return nil
	}
	err := f.root.MkdirAll(dir, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return errors.New("a file has the name of its folder")
	}
	if err != nil {
		return err
	}
	exportDraft.sweep(f.root, dir)
	f.entered[dir] = true
	return nil
}

func (f *folder) write(name string, content []byte) error {
	partial, err := exportDraft.create(f.root, filepath.Dir(name))
	if err != nil {
		return err
	}
	_, err = partial.Write(content)
	if err == nil {
		err = syncFile(partial.File)
	}
	if err == nil {
		err = partial.nameAs(name)
	}
	if err != nil {
		_ = partial.discard() // The first error is the one to tell.
		return err
	}
	// A network file system may report a failed write only at the close.
	if err := partial.discard(); err != nil {
		return errors.Join(err, f.root.Remove(name))
	}
	return nil
}

// syncExisting makes durable a file that something else has written.
func (f *folder) syncExisting(name string) error {
	flag := os.O_RDONLY
	if runtime.GOOS == "windows" {
		flag = os.O_WRONLY // It flushes only what is open for writing.
	}
	file, err := f.root.OpenFile(name, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(syncFile(file), file.Close())
}

// holds reports whether name is a regular file with just this content.
func (f *folder) holds(name string, content []byte) bool {
	info, err := f.root.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(content)) {
		return false
	}
	found, err := f.root.ReadFile(name)
	return err == nil && bytes.Equal(found, content)
}
