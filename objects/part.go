package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/untorn-kv/untorn"
)

// A Part describes one part of an [Upload].
type Part struct {
	Number  int
	Size    int64
	ModTime time.Time
	ETag    string
	// Checksum is the caller's own checksum of the part, or empty. See [ChecksumReader].
	Checksum string
}

// PutPart reads r to its end and stores the contents as the part with this number, which is from
// 1 to [MaxParts]. It replaces any earlier part with that number. A part may have any size. Like
// an object, a part is stored either whole or not at all.
func (u *Upload) PutPart(ctx context.Context, number int, r io.Reader) (Part, error) {
	part, err := u.putPart(ctx, number, r)
	if err != nil {
		return Part{}, opError("put part of", u.name, err)
	}
	return part, nil
}

func (u *Upload) putPart(ctx context.Context, number int, r io.Reader) (Part, error) {
	if number < 1 || number > MaxParts {
		return Part{}, fmt.Errorf("%w: its number is %d, and must be from 1 to %d", ErrPart, number, MaxParts)
	}
	s := u.store
	s.hold(u.key())
	defer s.release(u.key())
	if err := u.checkOpen(s.engine); err != nil {
		return Part{}, err
	}
	s.sweepIfDue()

	w := writer{store: s, blob: u.blob, hash: hasher{useMD5: u.opts.MD5}}
	defer w.close()
	sum, err := w.readFrom(ctx, r)
	if err != nil {
		return Part{}, err
	}
	checksum, err := checksumOf(r)
	if err != nil {
		return Part{}, err
	}
	w.name()
	part := Part{Number: number, Size: w.segment.size, ModTime: time.Now().UTC(), ETag: etagOf(sum), Checksum: checksum}
	key := s.keys.part(u.blob, number)
	return part, s.engine.Update(ctx, func(tx *untorn.Tx) error {
		if err := u.checkOpen(tx); err != nil {
			return err
		}
		if err := u.freeEarlier(tx, key); err != nil {
			return err
		}
		stored := storedPart{Part: part, sum: sum, segment: w.segment, arrived: s.clock.now()}
		return errors.Join(w.finish(tx), tx.Put(key, stored.encode()), tx.Put(s.versionKey(), s.clock.encode()))
	})
}

// freeEarlier frees the part that key has, if it has one.
func (u *Upload) freeEarlier(tx *untorn.Tx, key []byte) error {
	value, err := tx.Get(key)
	if errors.Is(err, untorn.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	earlier, err := decodePart(key, value)
	if err != nil {
		return err
	}
	return u.freePart(tx, earlier)
}

// freePart needs no mark, because nobody can read a part.
func (u *Upload) freePart(tx *untorn.Tx, p storedPart) error {
	return tx.DeleteRange(u.store.keys.under(kindChunk, u.blob+p.segment.id))
}

// Parts returns the parts that have been stored, in the order of their numbers.
func (u *Upload) Parts() ([]Part, error) {
	var stored []storedPart
	err := u.store.engine.Update(context.Background(), func(tx *untorn.Tx) (err error) {
		stored, err = u.readParts(tx)
		return err
	})
	if err != nil {
		return nil, opError("list parts of", u.name, err)
	}
	return describeParts(stored), nil
}

func describeParts(stored []storedPart) []Part {
	parts := make([]Part, len(stored))
	for i, p := range stored {
		parts[i] = p.Part
	}
	return parts
}

func (u *Upload) readParts(tx *untorn.Tx) (parts []storedPart, err error) {
	if err := u.checkOpen(tx); err != nil {
		return nil, err
	}
	for item, err := range tx.Scan(untorn.ScanOptions{Prefix: u.store.keys.key(kindPart, u.blob)}) {
		if err != nil {
			return nil, err
		}
		p, err := decodePart(item.Key, item.Value)
		if err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}

// CompleteOptions configures [Upload.Complete]. The zero value uses every part, and sets no condition.
type CompleteOptions struct {
	// Parts, unless it is nil, lists the parts to use, in ascending order of Number. If an entry's
	// ETag is not empty, it must match the stored part. Parts that are not listed are freed.
	Parts []Part
	// Check, if it is set, is called with the parts that will make up the object. It returns the
	// object's Checksum, or an error that stops the completion. Check may be called more than
	// once, and must not write to the store.
	Check func(parts []Part) (checksum string, err error)
	// ModTime, IfAbsent and IfMatch have the same meaning as in [PutOptions].
	ModTime  time.Time
	IfAbsent bool
	IfMatch  string
}

// Complete joins the parts into an object, in the order of their numbers, and ends the upload.
// It takes one commit and copies no data. After [ErrPart], [ErrCondition] or an error from
// opts.Check, the upload is unchanged and Complete can be called again.
func (u *Upload) Complete(ctx context.Context, opts CompleteOptions) (Info, error) {
	var h head
	err := u.store.replace(ctx, u.name, func(tx *untorn.Tx) (entry, error) {
		stored, err := u.readParts(tx)
		if err != nil {
			return entry{}, err
		}
		taken, left, err := choose(stored, opts.Parts)
		if err != nil {
			return entry{}, err
		}
		if err := u.store.check(tx, u.name, condition{absent: opts.IfAbsent, etag: opts.IfMatch}); err != nil {
			return entry{}, err
		}
		for _, p := range left {
			if err := u.freePart(tx, p); err != nil {
				return entry{}, err
			}
		}
		h = u.join(taken, opts.ModTime)
		if opts.Check != nil {
			h.info.Checksum, err = opts.Check(describeParts(taken))
			if err := cmp.Or(err, checkChecksum(h.info.Checksum)); err != nil {
				return entry{}, err
			}
		}
		return h.entry(nil), u.end(tx)
	})
	if err != nil {
		return Info{}, opError("complete upload of", u.name, err)
	}
	return h.info, nil
}

// choose divides the stored parts into those that are wanted and the rest.
func choose(stored []storedPart, wanted []Part) (taken, left []storedPart, err error) {
	if wanted == nil {
		taken, stored = stored, nil
	}
	for i, want := range wanted {
		if i > 0 && want.Number <= wanted[i-1].Number {
			return nil, nil, fmt.Errorf("%w: number %d follows %d, and they must rise", ErrPart, want.Number, wanted[i-1].Number)
		}
		at := slices.IndexFunc(stored, func(p storedPart) bool { return p.Number == want.Number })
		if at < 0 {
			return nil, nil, fmt.Errorf("%w: number %d has not been stored", ErrPart, want.Number)
		}
		if want.ETag != "" && want.ETag != stored[at].ETag {
			return nil, nil, fmt.Errorf("%w: number %d has the ETag %s, not %.64q", ErrPart, want.Number, stored[at].ETag, want.ETag)
		}
		left = append(left, stored[:at]...)
		taken = append(taken, stored[at])
		stored = stored[at+1:]
	}
	if len(taken) == 0 {
		return nil, nil, fmt.Errorf("%w: an object needs at least one, which may be empty", ErrPart)
	}
	return taken, append(left, stored...), nil
}

// join returns the head of the object that these parts make.
func (u *Upload) join(parts []storedPart, modTime time.Time) head {
	if modTime.IsZero() {
		modTime = time.Now()
	}
	h := head{info: Info{Name: u.name, ModTime: modTime.UTC(), ContentType: u.opts.ContentType, Metadata: maps.Clone(u.opts.Metadata)}}
	h.parts = describeParts(parts)
	var sums []byte
	for _, p := range parts {
		sums = append(sums, p.sum...)
		h.info.Size += p.Size
		if p.Size > 0 {
			h.blob, h.segments = u.blob, append(h.segments, p.segment)
		}
	}
	hash := hasher{useMD5: u.opts.MD5}
	h.info.ETag = fmt.Sprintf("%s-%d", etagOf(hash.sum(sums)), len(parts))
	return h
}
