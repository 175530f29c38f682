package objects

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"
)

// FS returns the store as a read-only file system, in which the slashes in names separate folders.
// Its files are [Object] values, so [net/http.FileServerFS] can serve ranges of them.
//
// The file system leaves out objects whose names are not valid paths by [fs.ValidPath], such as
// "/a" and "a//b". As in S3, an object named "a/" creates the folder "a". If an object "a" and
// a folder "a" both exist, a listing shows only the object.
func (s *Store) FS() fs.FS { return fileSystem{s} }

type fileSystem struct{ store *Store }

func (f fileSystem) Open(name string) (fs.File, error) {
	file, err := f.open(name)
	if errors.Is(err, ErrNotFound) {
		err = fs.ErrNotExist // os.IsNotExist knows only this very value.
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return file, nil
}

func (f fileSystem) open(name string) (fs.File, error) {
	switch {
	case !fs.ValidPath(name):
		return nil, fs.ErrInvalid
	case name == ".":
		return &folder{store: f.store, name: name}, nil
	case len(name) > MaxNameSize:
		return nil, ErrNotFound
	}
	o, err := f.store.open(name)
	if !errors.Is(err, ErrNotFound) {
		return o, err
	}
	_, found, err := f.store.firstKey(f.store.keys.key(kindHead, name+"/"))
	if err == nil && !found {
		err = ErrNotFound
	}
	return &folder{store: f.store, name: name, prefix: name + "/"}, err
}

// A folder is the names under a prefix, opened as a directory.
type folder struct {
	store        *Store
	name, prefix string
	// after is the last name that ReadDir has dealt with.
	after string
}

func (d *folder) Stat() (fs.FileInfo, error) {
	return fileInfo{Info{Name: d.name, IsPrefix: true}}, nil
}

func (d *folder) Close() error { return nil }

func (d *folder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.name, Err: errors.New("is a directory")}
}

// ReadDir implements [fs.ReadDirFile]. It reads no head: an entry's Info method does.
func (d *folder) ReadDir(n int) ([]fs.DirEntry, error) {
	var entries []fs.DirEntry
	for info, err := range d.store.names(ListOptions{Prefix: d.prefix, After: d.after, Delimiter: "/"}) {
		shown := false
		if err == nil {
			shown, err = d.shows(info)
		}
		if err != nil {
			return entries, &fs.PathError{Op: "readdir", Path: d.name, Err: err}
		}
		d.after = info.Name
		if shown {
			entries = append(entries, dirEntry{fileInfo{info}, d.store})
		}
		if n > 0 && len(entries) == n {
			break
		}
	}
	if n > 0 && len(entries) == 0 {
		return nil, io.EOF
	}
	return entries, nil
}

// shows says whether opening the entry's path would give that entry.
func (d *folder) shows(info Info) (bool, error) {
	base := strings.TrimSuffix(info.Name[len(d.prefix):], "/")
	if base == "." || !fs.ValidPath(base) {
		return false, nil
	}
	if !info.IsPrefix {
		return true, nil
	}
	hidden, err := exists(d.store.engine, d.store.keys.key(kindHead, d.prefix+base))
	return !hidden, err
}

// A dirEntry knows a name, and whether it is a folder's.
type dirEntry struct {
	named fileInfo
	store *Store
}

func (e dirEntry) Name() string      { return e.named.Name() }
func (e dirEntry) IsDir() bool       { return e.named.IsDir() }
func (e dirEntry) Type() fs.FileMode { return e.named.Mode().Type() }

func (e dirEntry) Info() (fs.FileInfo, error) {
	if e.IsDir() {
		return e.named, nil
	}
	info, err := e.store.Stat(e.named.info.Name)
	if err != nil {
		return nil, err
	}
	return fileInfo{info}, nil
}

// A fileInfo is an object's Info, or a folder's, as an [fs.FileInfo].
type fileInfo struct{ info Info }

func (f fileInfo) Name() string       { return path.Base(f.info.Name) }
func (f fileInfo) Size() int64        { return f.info.Size }
func (f fileInfo) ModTime() time.Time { return f.info.ModTime }
func (f fileInfo) IsDir() bool        { return f.info.IsPrefix }
func (f fileInfo) Sys() any           { return f.info }

func (f fileInfo) Mode() fs.FileMode {
	if f.IsDir() {
		return fs.ModeDir | 0o555
	}
	return 0o444
}
