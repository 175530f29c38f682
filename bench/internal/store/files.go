package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/untorn-kv/untorn/bench/internal/host"
)

// Files keeps a file for each object, named by its key of hex digits, in 256
// folders so that writers do not queue on one.
//
// It syncs the file and not the folder: ext4 and XFS commit a new file's name
// with the file. Portable code would pay for a second sync.
type Files struct{ Direct bool }

// Open creates the folders.
func (f Files) Open(c Config) (KV, error) {
	for i := range 256 {
		if err := os.MkdirAll(filepath.Join(c.Dir, fmt.Sprintf("%02x", i)), 0o700); err != nil {
			return nil, err
		}
	}
	kv := &filesKV{dir: c.Dir, direct: f.Direct}
	kv.aligned.New = func() any { return new(host.Aligned(c.ValueBytes)) }
	return kv, nil
}

type filesKV struct {
	dir     string
	direct  bool
	aligned sync.Pool
}

func (f *filesKV) path(key []byte) string { return f.dir + "/" + string(key[:2]) + "/" + string(key) }

func (f *filesKV) Put(key, value []byte) error {
	flag := os.O_WRONLY | os.O_CREATE
	if f.direct {
		buf := f.aligned.Get().(*[]byte)
		defer f.aligned.Put(buf)
		flag, value = flag|host.Direct, append((*buf)[:0], value...)
	}
	file, err := os.OpenFile(f.path(key), flag, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(value); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (f *filesKV) Get(key, buf []byte) ([]byte, error) {
	file, err := os.Open(f.path(key))
	if err != nil {
		return nil, err
	}
	n, err := io.ReadAtLeast(file, buf[:cap(buf)], 1)
	return buf[:n], errors.Join(err, file.Close())
}

func (*filesKV) Close() error { return nil }
