package objects

import (
	"context"
	"errors"
	"maps"

	"github.com/untorn-kv/untorn"
)

// An entry is what a name stands for: an encoded head, with its summary and its blob if it has
// them. The zero value is no object.
type entry struct {
	head, summary []byte
	blob          string
}

// Delete removes an object, and returns nil once the removal is durable. Deleting a missing
// object is not an error. The object's space is freed at once, or when the last [Object] that
// reads it is closed. Delete works on a full volume.
func (s *Store) Delete(name string) error {
	err := checkName(name)
	if err == nil {
		err = s.replace(context.Background(), name, func(*untorn.Tx) (entry, error) { return entry{}, nil })
	}
	return opError("delete object", name, err)
}

// DeleteIf is like [Store.Delete], but first calls check with the object's description. If check
// returns an error, the object is kept and DeleteIf returns that error, wrapped. The object cannot
// change between the check and the removal. If it is missing, DeleteIf returns [ErrNotFound].
//
// check may be called more than once, and must not write to the store.
func (s *Store) DeleteIf(name string, check func(Info) error) error {
	err := s.replace(context.Background(), name, func(tx *untorn.Tx) (entry, error) {
		info, err := s.stat(tx, name)
		if err != nil {
			return entry{}, err
		}
		return entry{}, check(info)
	})
	return opError("delete object", name, err)
}

// Edit changes an object's description in one commit, and keeps its contents. It calls change,
// which may set ContentType, Metadata, ModTime and Checksum, and returns the new description.
// Changes to the other fields are ignored. If change returns an error, nothing is stored and
// Edit returns that error, wrapped. If the object is missing, Edit returns [ErrNotFound].
//
// change may be called more than once, and must not write to the store.
func (s *Store) Edit(name string, change func(*Info) error) (Info, error) {
	var h head
	err := s.transact(context.Background(), name, func(tx *untorn.Tx) (err error) {
		h, err = s.readHead(tx, name)
		if err != nil {
			return err
		}
		edited := h.info
		if err := change(&edited); err != nil {
			return err
		}
		h.info.ContentType, h.info.Metadata = edited.ContentType, maps.Clone(edited.Metadata)
		h.info.ModTime, h.info.Checksum = edited.ModTime.UTC(), edited.Checksum
		if err := checkInfo(h.info); err != nil {
			return err
		}
		return s.set(tx, name, h.entry(nil), false)
	})
	if err != nil {
		return Info{}, opError("edit object", name, err)
	}
	return h.info, nil
}

// Rename gives an object another name in one commit, and replaces any object that has that
// name. It does not copy the contents, unless they are 64 KiB or less.
func (s *Store) Rename(from, to string) error {
	return opError("rename object", from, s.rename(from, to))
}

func (s *Store) rename(from, to string) error {
	if err := errors.Join(checkName(from), checkName(to)); err != nil {
		return err
	}
	if from == to {
		_, err := s.engine.Stat(s.keys.key(kindHead, from))
		return orNotFound(err)
	}
	return s.replace(context.Background(), to, func(tx *untorn.Tx) (entry, error) {
		h, err := s.readHead(tx, from)
		if err != nil {
			return entry{}, err
		}
		return h.entry(nil), s.set(tx, from, entry{}, h.blob != "")
	})
}

// replace is how a name changes, but for putPlain. In one transaction it runs prepare, gives the
// name the entry that prepare returns, and marks the name's old blob as garbage. It then frees that blob.
func (s *Store) replace(ctx context.Context, name string, prepare func(*untorn.Tx) (entry, error)) error {
	var mark []byte
	err := s.transact(ctx, name, func(tx *untorn.Tx) error {
		mark = nil
		next, err := prepare(tx)
		if err != nil {
			return err
		}
		old, linked, err := s.blobOf(tx, name)
		if err != nil {
			return err
		}
		if old != "" {
			mark = s.keys.key(kindGarbage, old)
			if err := tx.Put(mark, nil); err != nil {
				return err
			}
		}
		return s.set(tx, name, next, linked)
	})
	if err == nil && mark != nil {
		_ = s.free(mark) // The change is durable whatever happens here, and the mark stays for a sweep.
	}
	return err
}

// transact runs a transaction that changes a name, while no plain put does.
func (s *Store) transact(ctx context.Context, name string, fn func(*untorn.Tx) error) error {
	key := nameKey{s.engine, s.keys, name}
	changing.enterTransaction(key)
	defer changing.leave(key, changers{transactions: 1})
	return s.engine.Update(ctx, fn)
}

// set writes or deletes a name's head, summary and link. linked says that it has a link now.
func (s *Store) set(tx *untorn.Tx, name string, next entry, linked bool) error {
	putOrDelete := func(kind byte, value []byte) error {
		if len(value) == 0 {
			return tx.Delete(s.keys.key(kind, name))
		}
		return tx.Put(s.keys.key(kind, name), value)
	}
	if linked || next.blob != "" {
		if err := putOrDelete(kindLink, []byte(next.blob)); err != nil {
			return err
		}
	}
	if err := putOrDelete(kindSummary, next.summary); err != nil {
		return err
	}
	return putOrDelete(kindHead, next.head)
}

// blobOf returns a name's blob, if it has one. It asks the link and not the head, so that
// replacing a small object reads nothing.
//
// A damaged object must still be possible to replace or delete. If neither its link nor its
// head can name its blob, the chunks stay behind.
func (s *Store) blobOf(tx *untorn.Tx, name string) (blob string, linked bool, err error) {
	link, err := tx.Get(s.keys.key(kindLink, name))
	switch {
	case err == nil && len(link) == blobIDSize:
		return string(link), true, nil
	case errors.Is(err, untorn.ErrNotFound):
		return "", false, nil
	case err != nil && !errors.Is(err, untorn.ErrCorrupt):
		return "", false, err
	}
	h, err := s.readHead(tx, name)
	if errors.Is(err, untorn.ErrCorrupt) || errors.Is(err, ErrNotFound) {
		err = nil
	}
	return h.blob, true, err
}
