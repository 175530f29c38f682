package frombolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"
	"unsafe"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockWait outlasts the lock of a program that has just been stopped.
const lockWait = time.Second

// A source is an open bbolt database. bbolt's shared lock keeps writers out until it is closed.
type source struct {
	file string
	db   *bolt.DB
	tx   *bolt.Tx
	mapping
}

func openSource(file string) (*source, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder: name the database's file, which for etcd is member/snap/db", file)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file: bbolt cannot read a pipe or a device, so save the database to a file first", file)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s is empty, so it is not a bbolt database: check the path", file)
	}
	s := &source{file: file}
	if err := s.guard(s.open); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) open() (err error) {
	s.db, err = bolt.Open(s.file, 0, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return s.explainOpen(err)
	}
	s.tx, err = s.db.Begin(false)
	if err != nil {
		return err
	}
	info, err := os.Stat(s.file)
	if err != nil {
		return err
	}
	if info.Size() < s.tx.Size() {
		return fmt.Errorf("%s is truncated: it has %d of its %d bytes; copy it again", s.file, info.Size(), s.tx.Size())
	}
	start := unsafe.Add(unsafe.Pointer(nil), s.db.Info().Data)
	s.mapping = newMapping(unsafe.Slice((*byte)(start), s.tx.Size()))
	return nil
}

func (s *source) explainOpen(err error) error {
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is locked by a program that has it open: stop that program, or import a backup "+
			"from Tx.WriteTo or 'etcdctl snapshot save'", s.file)
	case errors.Is(err, bolterrors.ErrInvalid):
		return fmt.Errorf("%s is not a bbolt database, or has lost its start: check the path, and that the volume "+
			"is named first. A compressed file must be unpacked", s.file)
	case errors.Is(err, bolterrors.ErrVersionMismatch), errors.Is(err, bolterrors.ErrChecksum):
		return s.damaged("neither meta page is valid: %v", err)
	case errors.As(err, new(*fs.PathError)):
		return err
	}
	return fmt.Errorf("bbolt cannot open %s: %w; check that it is a whole bbolt database", s.file, err)
}

// close drops its errors, because nothing was written.
func (s *source) close() {
	if s.tx != nil {
		_ = s.tx.Rollback()
	}
	if s.db != nil {
		_ = s.db.Close()
	}
}

func (s *source) damaged(format string, args ...any) error {
	return fmt.Errorf("%s is damaged: %s; import a backup of it, or repair a copy with 'bbolt surgery' and 'bbolt compact'",
		s.file, fmt.Sprintf(format, args...))
}

// guard calls read, and turns a fault in the mapped file into an error. The kernel reports a bad
// sector that way, and also a file that is cut short while it is open.
func (s *source) guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("%s cannot be read: it was cut short during the import, or its device has failed", s.file)
		default:
			panic(cause)
		}
	}()
	return read()
}
