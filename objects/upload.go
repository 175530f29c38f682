package objects

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/untorn-kv/untorn"
)

// UploadOptions configures [Store.StartUpload].
type UploadOptions struct {
	// ContentType, Metadata and MD5 have the same meaning as in [PutOptions].
	ContentType string
	Metadata    map[string]string
	MD5         bool
	// MaxIdle is how long the upload may go without a new part before [Store.Sweep] aborts it.
	// Only time during which the store is open counts, and changes to the system's date
	// have no effect. Zero means 24 hours.
	MaxIdle time.Duration
}

// An Upload is an object that is sent in numbered parts, which may arrive in any order and in
// parallel. The upload is durable, so a later process can continue it: see [Store.Upload]. It is
// safe for concurrent use.
//
// After the upload has been completed, aborted or swept, its methods return [ErrNotFound].
type Upload struct {
	store   *Store
	blob    string
	name    string
	started time.Time
	// began is the store's clock at the start.
	began time.Duration
	opts  UploadOptions
}

// StartUpload begins an upload in parts. Any object of that name stays visible until [Upload.Complete].
func (s *Store) StartUpload(name string, opts UploadOptions) (*Upload, error) {
	opts.Metadata = maps.Clone(opts.Metadata)
	opts.MaxIdle = cmp.Or(opts.MaxIdle, 24*time.Hour)
	u := &Upload{store: s, blob: randomID(blobIDSize), name: name, started: time.Now().UTC(), began: s.clock.now(), opts: opts}
	err := checkInfo(Info{Name: name, ContentType: opts.ContentType, Metadata: opts.Metadata})
	if opts.MaxIdle < 0 {
		err = fmt.Errorf("MaxIdle is %v, and must not be negative", opts.MaxIdle)
	}
	if err == nil {
		s.sweepIfDue()
		var batch untorn.Batch
		batch.Put(u.key(), u.encode())
		batch.Put(s.versionKey(), s.clock.encode())
		err = s.engine.Apply(&batch)
	}
	if err != nil {
		return nil, opError("start upload of", name, err)
	}
	return u, nil
}

// Upload returns the unfinished upload that has this ID, or [ErrNotFound].
func (s *Store) Upload(id string) (*Upload, error) {
	blob, err := hex.DecodeString(id)
	if err != nil || len(blob) != blobIDSize {
		return nil, opError("find upload", id, ErrNotFound)
	}
	u, err := s.readUpload(s.engine, string(blob))
	return u, opError("find upload", id, err)
}

func (s *Store) readUpload(src source, blob string) (*Upload, error) {
	value, err := src.Get(s.keys.key(kindUpload, blob))
	if err != nil {
		return nil, orNotFound(err)
	}
	return s.decodeUpload(blob, value)
}

// Uploads yields the unfinished uploads, in the order of their IDs.
func (s *Store) Uploads() iter.Seq2[*Upload, error] {
	return func(yield func(*Upload, error) bool) {
		for item, err := range s.engine.Scan(untorn.ScanOptions{Prefix: s.keys.key(kindUpload, "")}) {
			var u *Upload
			if err == nil {
				u, err = s.decodeUpload(s.keys.suffix(item.Key), item.Value)
			}
			if err != nil {
				err = fmt.Errorf("list uploads: %w", err)
			}
			if !yield(u, err) {
				return
			}
		}
	}
}

// ID returns the upload's unique identifier, which is 32 hex digits.
func (u *Upload) ID() string { return hex.EncodeToString([]byte(u.blob)) }

// Name returns the name that the object will have.
func (u *Upload) Name() string { return u.name }

// Metadata returns the metadata that the object will have. The caller must not change the map.
func (u *Upload) Metadata() map[string]string { return u.opts.Metadata }

// Started returns when the upload began, in UTC.
func (u *Upload) Started() time.Time { return u.started }

func (u *Upload) key() []byte { return u.store.keys.key(kindUpload, u.blob) }

// checkOpen returns ErrNotFound if the upload has ended.
func (u *Upload) checkOpen(src source) error {
	_, err := src.Stat(u.key())
	return orNotFound(err)
}

// Abort ends the upload, and frees its parts.
func (u *Upload) Abort() error {
	err := u.store.engine.Update(context.Background(), func(tx *untorn.Tx) error {
		if err := u.checkOpen(tx); err != nil {
			return err
		}
		return u.discard(tx)
	})
	return opError("abort upload of", u.name, err)
}

// discard deletes the upload with all of its chunks. A part that is still arriving has its
// own mark, and frees the rest of itself when it finds the upload gone.
func (u *Upload) discard(tx *untorn.Tx) error {
	return errors.Join(u.end(tx), tx.DeleteRange(u.store.keys.under(kindChunk, u.blob)))
}

// end deletes the records of the upload and its parts.
func (u *Upload) end(tx *untorn.Tx) error {
	return errors.Join(tx.Delete(u.key()), tx.DeleteRange(u.store.keys.under(kindPart, u.blob)))
}

// expire aborts an upload if it has been idle for too long, and no part is arriving.
func (s *Store) expire(ctx context.Context, blob string) error {
	u, err := s.readUpload(s.engine, blob)
	if err == nil && s.clock.now()-u.began > u.opts.MaxIdle && !s.held(u.key()) {
		err = s.engine.Update(ctx, func(tx *untorn.Tx) error {
			parts, err := u.readParts(tx)
			if err != nil {
				return err
			}
			for _, p := range parts {
				if s.clock.now()-p.arrived <= u.opts.MaxIdle {
					return nil
				}
			}
			return u.discard(tx)
		})
	}
	if errors.Is(err, ErrNotFound) {
		return nil // It has ended meanwhile.
	}
	return err
}
