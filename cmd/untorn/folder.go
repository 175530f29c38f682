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
// harm the volume or anything else that was there.
type folder struct {
	path    string
	root    *os.Root
	madeDir string // keys come in order, so most share the last one's folder
}

// open creates the folder on first use, so that a bad volume leaves nothing.
func (f *folder) open() (err error) {
	if f.root != nil {
		return nil
	}
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return err
	}
	f.root, err = os.OpenRoot(f.path)
	return err
}

func (f *folder) close() {
	if f.root != nil {
		_ = f.root.Close()
	}
}

func (f *folder) asidePath() string { return filepath.Join(f.path, asideFolder) }

// fileName returns the one relative path that stands for key, and for no other.
func fileName(key string) (string, error) {
	// Localize wants UTF-8, but only Windows does.
	_, err := filepath.Localize(strings.ToValidUTF8(key, "_"))
	if err != nil || key == "." || (runtime.GOOS == "windows" && !utf8.ValidString(key)) {
		return "", errors.New("not a plain relative path")
	}
	if top, _, _ := strings.Cut(key, "/"); strings.EqualFold(top, asideFolder) {
		return "", errors.New("export keeps that name for itself")
	}
	return filepath.FromSlash(key), nil
}

func (f *folder) saveNamed(key, value []byte) error {
	name, err := fileName(string(key))
	if err != nil {
		return err
	}
	return f.create(name, value)
}

// saveAside names its files after their contents, so that another export into
// the same folder neither repeats them nor collides with them.
func (f *folder) saveAside(key, value []byte) (string, error) {
	keySum, valueSum := sha256.Sum256(key), sha256.Sum256(value)
	name := filepath.Join(asideFolder, fmt.Sprintf("%x-%x", keySum[:12], valueSum[:4]))
	if err := f.create(name+".value", value); err != nil {
		return "", err
	}
	return name + ".value", f.create(name+".key", key)
}

func (f *folder) create(name string, content []byte) error {
	if dir := filepath.Dir(name); dir != f.madeDir {
		err := f.root.MkdirAll(dir, 0o777)
		if errors.Is(err, fs.ErrExist) {
			return errors.New("a file has the name of its folder")
		}
		if err != nil {
			return err
		}
		f.madeDir = dir
	}
	file, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		if f.holds(name, content) {
			return nil
		}
		return errors.New("something else has that name")
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = f.root.Remove(name) // part of a value must not pass for all of it
	}
	return err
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
