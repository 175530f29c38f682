package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/untorn-kv/untorn"
)

// PutOptions configures [Store.Put]. The zero value stores only the contents, and replaces any object of that name.
type PutOptions struct {
	ContentType string
	// Metadata is stored with the object. Its keys and values may contain any bytes.
	Metadata map[string]string
	// ModTime is the object's modification time. Zero means the time at which the last byte was read.
	ModTime time.Time
	// MD5 makes the ETag the MD5 of the contents, as S3 clients expect. MD5 limits a put to
	// a few hundred MB a second. By default the ETag is the much faster XXH3-128.
	MD5 bool

	// IfAbsent stores the object only if no object has that name.
	IfAbsent bool
	// IfMatch, unless it is empty, stores the object only if it replaces an object with this ETag.
	IfMatch string
}

// recordSlack is room for a usual description, in both a head and its summary.
const recordSlack = 512

// A ChecksumReader is a reader that has its own checksum of what it has read, such as a SHA-256.
// [Store.Put] and [Upload.PutPart] call Checksum when the reader has returned [io.EOF], and store
// the result with the contents. The store does not interpret or verify the result.
type ChecksumReader interface {
	io.Reader
	Checksum() string
}

func checksumOf(r io.Reader) (string, error) {
	summed, ok := r.(ChecksumReader)
	if !ok {
		return "", nil
	}
	checksum := summed.Checksum()
	return checksum, checkChecksum(checksum)
}

// records holds memory for a head, which a put keeps for as long as its commit takes.
var records = sync.Pool{New: func() any { return new([]byte) }}

// Put reads r to its end, stores the contents under name, and returns nil once the object is
// durable. Until then readers see the old object, so the volume needs room for both. If r fails,
// ctx is cancelled or the volume fills up, the old object stays and the new one's space is freed.
// Cancelling ctx does not interrupt a call of r.Read.
//
// IfAbsent and IfMatch are checked in the same commit that makes the object visible. If they
// do not hold, Put returns [ErrCondition]. An object of up to 256 KiB takes one commit.
func (s *Store) Put(ctx context.Context, name string, r io.Reader, opts PutOptions) (Info, error) {
	info, err := s.put(ctx, name, r, opts)
	if err != nil {
		return Info{}, opError("put object", name, err)
	}
	return info, nil
}

func (s *Store) put(ctx context.Context, name string, r io.Reader, opts PutOptions) (Info, error) {
	h := head{info: Info{Name: name, ContentType: opts.ContentType, Metadata: maps.Clone(opts.Metadata), ModTime: opts.ModTime.UTC()}}
	cond := condition{absent: opts.IfAbsent, etag: opts.IfMatch}
	if err := checkInfo(h.info); err != nil {
		return Info{}, err
	}
	// This spares a long upload that is bound to be refused.
	if err := s.check(s.engine, name, cond); err != nil {
		return Info{}, err
	}
	s.sweepIfDue()

	w := writer{store: s, hash: hasher{useMD5: opts.MD5}}
	defer w.close()
	sum, err := w.readFrom(ctx, r)
	if err != nil {
		return Info{}, err
	}
	h.info.Size, h.info.ETag = w.segment.size, etagOf(sum)
	h.info.Checksum, err = checksumOf(r)
	if err != nil {
		return Info{}, err
	}
	if opts.ModTime.IsZero() {
		h.info.ModTime = time.Now().UTC()
	}
	if h.info.Size <= inlineSize {
		h.inline = w.last
	} else {
		w.name()
		h.blob, h.segments = w.blob, []segment{w.segment}
	}
	record := records.Get().(*[]byte)
	defer records.Put(record)
	*record = slices.Grow((*record)[:0], len(h.inline)+recordSlack)
	next := h.entry(*record)
	if h.blob == "" {
		w.close() // Thousands of small puts may wait for a commit, and should not each keep a chunk's memory.
	}
	if h.blob == "" && cond == (condition{}) {
		done, err := s.putPlain(ctx, name, next)
		if done {
			return h.info, err
		}
	}
	return h.info, s.replace(ctx, name, func(tx *untorn.Tx) (entry, error) {
		if err := s.check(tx, name, cond); err != nil {
			return entry{}, err
		}
		return next, w.finish(tx)
	})
}

// A condition is what a write asks of the object that it replaces.
type condition struct {
	absent bool
	etag   string
}

func (s *Store) check(src source, name string, cond condition) error {
	switch {
	case cond.absent && cond.etag != "":
		return errors.New("IfAbsent and IfMatch cannot both hold: set one")
	case cond.absent:
		found, err := exists(src, s.keys.key(kindHead, name))
		if found {
			return fmt.Errorf("%w: the object exists", ErrCondition)
		}
		return err
	case cond.etag != "":
		info, err := s.stat(src, name)
		if errors.Is(err, ErrNotFound) {
			return fmt.Errorf("%w: there is no such object", ErrCondition)
		}
		if err == nil && info.ETag != cond.etag {
			return fmt.Errorf("%w: the object's ETag is %s, not %.64q", ErrCondition, info.ETag, cond.etag)
		}
		return err
	}
	return nil
}
