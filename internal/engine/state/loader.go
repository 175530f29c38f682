package state

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/cache"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A sector counts as bad once it has failed this often, with pauses between, while
// the device read another block each time.
const (
	sectorTries = 3
	sectorPause = 10 * time.Millisecond
)

// A Loader is the [index.Loader] of a checkpoint's tree.
//
// A failed read is no proof of loss, so readers get the device's error and the tree
// keeps the blob. But a record that is in the journal must be applied, and at last
// saved. For that alone, a blob on a bad sector counts as damaged, and the tree gives it up.
type Loader struct {
	reader      atomic.Pointer[datazone.Reader]
	root, spare []byte
	// cache, if set, keeps blobs once evicting says that the index does not fit its budget.
	cache    *cache.Cache
	evicting func() bool
	// condemned has for its keys the *unreadableError of each blob that is being given up.
	condemned sync.Map
}

// NewLoader returns the loader of the tree that a superblock names.
func NewLoader(r *datazone.Reader, sb *superblock.Superblock) *Loader {
	l := &Loader{root: sb.IndexRoot, spare: sb.SpareRoot}
	l.reader.Store(r)
	return l
}

// An unreadableError is the device's error for one blob.
type unreadableError struct {
	ref []byte
	err error
}

func (e *unreadableError) Error() string { return "the index cannot be read: " + e.err.Error() }

func (e *unreadableError) Unwrap() error { return e.err }

// Load implements [index.Loader].
func (l *Loader) Load(ref, buf []byte) ([]byte, error) { return l.load(ref, buf, cache.ForIndex) }

// Passing returns a loader that finds blobs in the cache, but adds none to it.
func (l *Loader) Passing() index.Loader { return passingLoader{l} }

type passingLoader struct{ l *Loader }

func (p passingLoader) Load(ref, buf []byte) ([]byte, error) {
	return p.l.load(ref, buf, cache.ForRewrite)
}

func (l *Loader) load(ref, buf []byte, use cache.Use) ([]byte, error) {
	blob, err := l.read(ref, buf, use)
	if err == nil {
		return blob, nil
	}
	if bytes.Equal(ref, l.root) {
		if blob, spareErr := l.reader.Load().ReadEncoded(l.spare, buf); spareErr == nil {
			return blob, nil
		}
	}
	if errors.Is(err, fault.ErrCorrupt) || l.isCondemned(ref) {
		return nil, fmt.Errorf("%w: %w", index.ErrDamaged, err)
	}
	return nil, &unreadableError{ref: bytes.Clone(ref), err: err}
}

func (l *Loader) read(ref, buf []byte, use cache.Use) ([]byte, error) {
	reader := l.reader.Load()
	p, err := reader.Zone.Parse(ref)
	switch {
	case err != nil:
		return nil, err
	case l.cache == nil || !l.evicting():
		return reader.Read(&p, buf)
	}
	return l.cache.ReadThrough(reader, &p, buf, use)
}

func (l *Loader) isCondemned(ref []byte) (condemned bool) {
	l.condemned.Range(func(key, _ any) bool {
		condemned = bytes.Equal(key.(*unreadableError).ref, ref)
		return !condemned
	})
	return condemned
}

// insist calls again for as long as it, and err before it, failed to read one blob
// from a device that otherwise works.
func (l *Loader) insist(err error, again func() error) error {
	// A blob that reads at the next try may fail again, but not for ever.
	const maxRelapses = 100
	for relapses := 0; relapses < maxRelapses; {
		var unreadable *unreadableError
		if !errors.As(err, &unreadable) {
			break
		}
		switch l.diagnose(unreadable.ref) {
		case deadDevice:
			return err
		case badSector:
			l.condemned.Store(unreadable, nil)
			defer l.condemned.Delete(unreadable)
		case readable:
			relapses++
		}
		err = again()
	}
	return err
}

// onBadSector says that err is about a blob which stays unreadable on a working device.
func (l *Loader) onBadSector(err error) bool {
	var unreadable *unreadableError
	return errors.As(err, &unreadable) && l.diagnose(unreadable.ref) == badSector
}

type diagnosis int

const (
	readable diagnosis = iota
	badSector
	deadDevice
)

func (l *Loader) diagnose(ref []byte) diagnosis {
	for try := range sectorTries {
		time.Sleep(time.Duration(try) * sectorPause)
		if _, err := l.reader.Load().ReadEncoded(ref, nil); err == nil || errors.Is(err, fault.ErrCorrupt) {
			return readable
		}
		if !l.deviceReads() {
			return deadDevice
		}
	}
	return badSector
}

// deviceReads says whether the device can read either copy of the superblock.
func (l *Loader) deviceReads() bool {
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	for _, block := range superblock.CopyBlocks {
		if l.reader.Load().Dev.Read([]blockdev.Request{{Offset: block * blockdev.BlockSize, Buf: buf}}) == nil {
			return true
		}
	}
	return false
}
