// Package objects stores named objects of any size in an untorn volume, beside any other keys.
//
//	store, err := objects.New(db, []byte("files"))
//	...
//	info, err := store.Put(ctx, "talks/keynote.mp4", file, objects.PutOptions{ContentType: "video/mp4"})
//	...
//	http.Handle("/", http.FileServerFS(store.FS()))
//
// Objects are streamed in and out, so an object of any size needs only a few MiB of memory.
// Readers see either the whole new object or the old one. When a call that writes returns nil,
// its change survives a power cut. If an upload fails, is cancelled or is killed, its space is
// freed automatically.
//
// Errors of the engine, such as [untorn.ErrFull], are wrapped: test for them with [errors.Is].
// docs/objects.md is the manual, and also describes the stored layout.
package objects

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/untorn-kv/untorn"
)

// A prefix, name, metadata or checksum that is past its limit is refused with [untorn.ErrTooLarge].
const (
	// MaxPrefixSize is the greatest length of a store's prefix, in bytes.
	MaxPrefixSize = 1024
	// MaxNameSize is the greatest length of a name, in bytes. A name must not be empty, and may contain any bytes.
	MaxNameSize = 2048
	// MaxMetadataSize is the limit on an object's content type plus the keys and values of its metadata, in bytes.
	MaxMetadataSize = 16 << 10
	// MaxChecksumSize is the greatest length of the checksum that a [ChecksumReader] gives, in bytes.
	MaxChecksumSize = 128
	// MaxParts is the highest number that a part of an upload may have.
	MaxParts = 10_000
)

// A Store holds the objects under one prefix of an engine's keys. It is safe for concurrent
// use, and several Stores may share a prefix. A Store does not need to be closed.
type Store struct {
	engine *untorn.Engine
	keys   layout
	clock  *clock
	// nextSweep is when a write should next look for space to give back.
	nextSweep atomic.Pointer[time.Time]
}

// Info describes an object.
type Info struct {
	Name string
	Size int64
	// ModTime is when the object was stored, in UTC, unless [PutOptions] gave another time.
	ModTime     time.Time
	ContentType string
	Metadata    map[string]string
	// ETag is a hash of the contents, as 32 hex digits without quotes. If the object was uploaded
	// in parts, the ETag is a hash of the parts' hashes, followed by a hyphen and the number of parts.
	ETag string
	// Checksum is the caller's own checksum of the contents, or empty. See [ChecksumReader].
	Checksum string
	// IsPrefix marks an entry of a listing that stands for all names that begin with Name, like
	// a folder. Name then ends in the delimiter, and the other fields are zero.
	IsPrefix bool
}

// New returns the store at prefix, and creates the store if it does not exist. The prefix may be empty.
//
// The store owns all keys that begin with the prefix followed by a zero byte. If such keys
// exist and are not a store, New returns [untorn.ErrNotBlank]. If the store was written by a
// later release, New returns [untorn.ErrVersion].
//
// New also frees the space that a crash left in use, as [Store.Sweep] does.
func New(e *untorn.Engine, prefix []byte) (*Store, error) {
	if len(prefix) > MaxPrefixSize {
		return nil, tooLarge("the prefix of an object store", len(prefix), MaxPrefixSize)
	}
	s := &Store{engine: e, keys: layoutAt(prefix)}
	if err := s.claim(); err != nil {
		return nil, opError("open object store", string(prefix), err)
	}
	s.clock = s.sharedClock()
	s.sweepIfDue()
	return s, nil
}

// claim checks the version of the layout, and records the present version if the store is new or older.
func (s *Store) claim() error {
	// The keys are looked at first, because a store that another goroutine is
	// creating has its version before it has any other key.
	_, used, err := s.firstKey([]byte(s.keys))
	if err != nil && !errors.Is(err, untorn.ErrCorrupt) {
		return err
	}
	used = used || err != nil
	version, found, err := s.firstKey(s.keys.key(kindVersion, ""))
	switch {
	case err != nil:
		return err
	case found && s.keys.suffix(version) == layoutVersion:
		return nil
	case found && s.keys.suffix(version) != firstVersion:
		return fmt.Errorf("its layout has version %q, and this release reads up to %q: %w", s.keys.suffix(version), layoutVersion, untorn.ErrVersion)
	case used && !found:
		return fmt.Errorf("other keys begin with this prefix and a zero byte, so choose another prefix: %w", untorn.ErrNotBlank)
	case s.engine.Stats().ReadOnly:
		return nil
	}
	var batch untorn.Batch
	if found {
		batch.Delete(version)
	}
	batch.Put(s.versionKey(), nil)
	return s.engine.Apply(&batch)
}

func (s *Store) versionKey() []byte { return s.keys.key(kindVersion, layoutVersion) }

func (s *Store) firstKey(prefix []byte) (key []byte, found bool, err error) {
	for entry, err := range s.engine.List(untorn.ListOptions{Prefix: prefix, Limit: 1}) {
		return entry.Key, err == nil, err
	}
	return nil, false, nil
}

// Stat describes an object, or returns [ErrNotFound]. It costs one small read.
func (s *Store) Stat(name string) (Info, error) {
	info, err := s.stat(s.engine, name)
	return info, opError("stat object", name, err)
}

// stat reads the summary, or the head if the summary is missing or damaged.
func (s *Store) stat(src source, name string) (Info, error) {
	if err := checkName(name); err != nil {
		return Info{}, err
	}
	if value, err := src.Get(s.keys.key(kindSummary, name)); err == nil {
		if info, err := decodeSummary(name, value); err == nil {
			return info, nil
		}
	}
	h, err := s.readHead(src, name)
	return h.info, err
}

// A source is the engine or a transaction.
type source interface {
	Get(key []byte) ([]byte, error)
	Stat(key []byte) (untorn.Entry, error)
}

func (s *Store) readHead(src source, name string) (head, error) {
	if err := checkName(name); err != nil {
		return head{}, err
	}
	value, err := src.Get(s.keys.key(kindHead, name))
	if err != nil {
		return head{}, orNotFound(err)
	}
	return decodeHead(name, value)
}

// exists says whether a key has a value, and reads none.
func exists(src source, key []byte) (bool, error) {
	_, err := src.Stat(key)
	if errors.Is(err, untorn.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
