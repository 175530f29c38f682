package state

import (
	"bytes"
	"errors"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Twins returns the pointers to what a checkpoint stores twice: the index's root,
// its top page if that is not the root, and the directory of its runs.
func Twins(r *datazone.Reader, sb *superblock.Superblock) [][2][]byte {
	if len(sb.IndexRoot) == 0 {
		return nil
	}
	// A walk names both copies of each before it reads anything but the root.
	var refs [][]byte
	_ = index.Walk(rootLoader{NewLoader(r, sb)}, sb.IndexRoot, index.Visitor{Blob: func(ref []byte) error {
		refs = append(refs, bytes.Clone(ref))
		return nil
	}})
	pairs := [][2][]byte{{sb.IndexRoot, sb.SpareRoot}}
	for i := 1; i+1 < len(refs); i += 2 {
		pairs = append(pairs, [2][]byte{refs[i], refs[i+1]})
	}
	return pairs
}

var errEnough = errors.New("enough")

// A rootLoader ends a walk at the first blob that is not the root.
type rootLoader struct{ *Loader }

func (l rootLoader) Load(ref, buf []byte) ([]byte, error) {
	if !bytes.Equal(ref, l.root) {
		return nil, errEnough
	}
	return l.Loader.Load(ref, buf)
}

// MendTwins rewrites a bad twin from the good one. It does so in place: those blocks
// hold nothing of worth, and the index knows its blobs by them. It is for Open, whose
// checkpoint then flushes it.
func (s *State) MendTwins() error {
	for _, pair := range Twins(s.Reader(), &s.last.sb) {
		first, firstErr := s.Reader().ReadEncoded(pair[0], nil)
		second, secondErr := s.Reader().ReadEncoded(pair[1], nil)
		// A failed read does not show that the copy is bad, and a sound one must not be written over.
		cause := errors.Join(firstErr, secondErr)
		if (firstErr == nil) == (secondErr == nil) || !errors.Is(cause, fault.ErrCorrupt) {
			continue
		}
		blob, bad := first, pair[1]
		if firstErr != nil {
			blob, bad = second, pair[0]
		}
		if err := s.rewrite(bad, blob); err != nil {
			return err
		}
		s.log.Warn("rewrote a bad copy of the index's root", "cause", cause)
	}
	return nil
}

// rewrite stores a blob again where its pointer says that it is.
func (s *State) rewrite(pointer, blob []byte) error {
	p, err := s.Reader().Zone.Parse(pointer)
	if err != nil || p.Shared() || p.Size == 0 || p.Size != int64(len(blob)) || p.Hash != datazone.Hash(blob) {
		return fault.Corrupt("the two copies of the index's root were never alike")
	}
	buf := blockdev.Alloc(int(p.Blocks()) * blockdev.BlockSize)
	defer blockdev.Free(buf)
	clear(buf[copy(buf, blob):])
	rest := buf
	for run := range p.Runs() {
		offset, n := (s.Reader().Zone.Start+run.Start)*blockdev.BlockSize, run.Blocks*blockdev.BlockSize
		if err := s.Reader().Dev.Write([]blockdev.Request{{Offset: offset, Buf: rest[:n]}}); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}
