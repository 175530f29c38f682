package checkpoint

import (
	"bytes"
	"errors"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

// A saver writes one checkpoint's blobs. It is the [index.Saver] of its tree.
type saver struct {
	*state.Checkpoint
	writer *datazone.BlobWriter
	// lastBlob is the latest that was written, and lastRef its pointer.
	lastRef, lastBlob []byte
	badRef            error
}

// write saves what changed of the index and the log of deletes, then the map that marks exactly what the
// checkpoint reaches, and points the superblock at both. It does not flush.
func (c *Checkpointer) write(next *state.Checkpoint, hurry func() bool) error {
	s := saver{Checkpoint: next, writer: &datazone.BlobWriter{Dev: c.dev, Zone: c.store.Zone(), Plot: next.Plot, Pause: c.journal.Pacer(c.late)}}
	defer s.writer.Close()
	root, err := c.store.SaveIndex(next, &s, s.writer.Drain, hurry)
	if err == nil && !bytes.Equal(root, next.Superblock.IndexRoot) {
		err = s.saveRoot(bytes.Clone(root))
	}
	if err == nil {
		next.Superblock.History, err = next.History.Save(c.store.Reader(), &s)
	}
	if err := errors.Join(err, s.badRef); err != nil {
		return err
	}
	if _, err := next.Ledger.Reindex(next.Written, next.Dropped); err != nil {
		return err
	}
	if r := next.Tree.Rewrite(); r != nil && r.Done() {
		next.Map = next.Map.Rewriting(r.Selects)
	}
	next.Map, next.DroppedMap, err = next.Map.Save(next.Ledger, s.writer)
	if err != nil {
		return err
	}
	next.Superblock.MapRoot = next.Map.Root()
	return s.writer.Drain()
}

// saveRoot stores the root a second time, apart from the first: it is the one blob
// whose loss would cost every key.
func (s *saver) saveRoot(root []byte) (err error) {
	sb := &s.Superblock
	if len(sb.SpareRoot) > 0 {
		s.Drop(sb.SpareRoot)
	}
	sb.IndexRoot, sb.SpareRoot = root, nil
	switch {
	case len(root) == 0:
		return nil
	case !bytes.Equal(root, s.lastRef) || len(root) > superblock.MaxRootBytes:
		return errors.New("internal error: the index's root was not its last blob, or is too large")
	}
	sb.SpareRoot, err = s.SaveApart(s.lastBlob)
	return err
}

// Save implements [index.Saver].
func (s *saver) Save(blob []byte) (ref []byte, err error) {
	s.lastBlob = append(s.lastBlob[:0], blob...)
	s.lastRef, err = s.note(s.writer.Write(blob))
	return s.lastRef, err
}

// SaveApart stores a second copy, far from what Save stores.
func (s *saver) SaveApart(blob []byte) (ref []byte, err error) {
	return s.note(s.writer.WriteApart(blob))
}

// note passes on the result of writing an index blob, and remembers the blob.
func (s *saver) note(ref []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	p, err := s.writer.Zone.Parse(ref)
	s.Written = append(s.Written, p)
	return ref, err
}

// Drop implements [index.Saver].
func (s *saver) Drop(ref []byte) {
	p, err := s.writer.Zone.Parse(bytes.Clone(ref))
	if err != nil {
		s.badRef = err
	}
	s.Dropped = append(s.Dropped, p)
}
