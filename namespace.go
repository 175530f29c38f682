package untorn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/namespace"
)

// A Namespace is a named set of keys, like a bucket in bbolt. As with a bucket, it can contain
// other namespaces, and it has a sequence counter for generating IDs.
//
//	err := db.Update(ctx, func(tx *untorn.Tx) error {
//		return tx.Namespace("users").Put([]byte("alice"), profile)
//	})
//
// A Namespace reads and writes through the [Engine], [Snapshot] or [Tx] that it came from. It is
// safe for concurrent use if it came from an Engine or a Snapshot. If it came from a Snapshot, its
// writes return [ErrReadOnly]. To use a namespace with a [Batch], or with any other call that has
// no method here, see [Namespace.Key].
//
// You do not have to create a namespace. It exists as long as it contains anything, and one that
// does not exist reads as empty. A name may contain any bytes. A key and a child namespace may have
// the same name, and do not affect each other.
//
// A namespace stores its keys as ordinary keys of the volume, under a prefix that its methods add
// and remove for you. The prefix starts with the byte 0xff, so do not write plain keys that start
// with 0xff in a volume that uses namespaces. The prefix counts toward [MaxKeySize]. Its length is
// one byte, plus the length of the name and two more bytes for each level of nesting. The bytes
// 0x00 and 0x01 in a name count twice.
type Namespace struct {
	from Reader
	path namespace.Path
	// prefix is path.KeyPrefix().
	prefix string
}

// NewNamespace returns the namespace with the given name in r. It is for code that has only a
// [Reader]. If r is itself a Namespace, the result is a child of r. NewNamespace does no I/O.
func NewNamespace(r Reader, name string) *Namespace {
	from, parent := unwrapNamespace(r)
	path := parent.Child(name)
	return &Namespace{from: from, path: path, prefix: path.KeyPrefix()}
}

func unwrapNamespace(r Reader) (Reader, namespace.Path) {
	if n, ok := r.(*Namespace); ok {
		return n.from, n.path
	}
	return r, namespace.Top
}

// Namespace returns the [Namespace] with the given name. Each write through it is committed
// separately, and is durable when it returns nil.
func (e *Engine) Namespace(name string) *Namespace { return NewNamespace(e, name) }

// Namespace returns a read-only [Namespace] with the given name, which reads from the snapshot.
func (s *Snapshot) Namespace(name string) *Namespace { return NewNamespace(s, name) }

// Namespace returns the [Namespace] with the given name. Its reads and writes are part of the
// transaction.
func (tx *Tx) Namespace(name string) *Namespace { return NewNamespace(tx, name) }

// Namespace returns the child namespace with the given name, like a nested bucket in bbolt.
func (n *Namespace) Namespace(name string) *Namespace { return NewNamespace(n, name) }

// Namespaces iterates over the names of the top-level namespaces in r, in byte order. If r is a
// [Namespace], it iterates over the names of r's children. It does not visit the keys inside them.
// Errors are reported as by [Engine.List].
func Namespaces(r Reader) iter.Seq2[string, error] {
	from, parent := unwrapNamespace(r)
	return func(yield func(string, error) bool) {
		for entry, err := range from.List(ListOptions{Prefix: []byte(parent.ChildPrefix()), Delimiter: []byte(namespace.NameEnd)}) {
			name, ok := parent.ChildName(entry.Key)
			if (ok || err != nil) && !yield(name, err) {
				return
			}
		}
	}
}

// Key returns the full key, including the namespace's prefix, under which the volume stores key.
// Use it with calls that do not know about namespaces, as in batch.Put(users.Key(id), value). For
// an empty key it returns nil, which every write refuses.
func (n *Namespace) Key(key []byte) []byte {
	if len(key) == 0 {
		return nil
	}
	return n.prefixed(key)
}

func (n *Namespace) prefixed(part []byte) []byte {
	return append(append(make([]byte, 0, len(n.prefix)+len(part)), n.prefix...), part...)
}

// Bounds returns the range of full keys that holds the namespace, including its children and its
// sequence. For example, batch.DeleteRange(users.Bounds()) does the same as [Namespace.Drop] as
// part of a batch.
func (n *Namespace) Bounds() (start, end []byte) {
	all := keyrange.Prefixed([]byte(n.path))
	return all.Start, all.End
}

// A writer is an engine or a transaction.
type writer interface {
	Put(key, value []byte) error
	PutUntil(key, value []byte, expires time.Time) error
	Delete(key []byte) error
	DeleteRange(start, end []byte) error
}

func (n *Namespace) write(change func(writer) error) error {
	w, ok := n.from.(writer)
	if !ok {
		return errNamespaceReadOnly
	}
	return change(w)
}

var errNamespaceReadOnly = fmt.Errorf("%w: to write to a namespace, take it from an Engine or a Tx", ErrReadOnly)

// Put stores value under key in the namespace.
func (n *Namespace) Put(key, value []byte) error {
	return n.write(func(w writer) error { return w.Put(n.Key(key), value) })
}

// Delete removes key from the namespace. Deleting a key that does not exist is not an error.
func (n *Namespace) Delete(key []byte) error {
	return n.write(func(w writer) error { return w.Delete(n.Key(key)) })
}

// DeleteRange is like [Engine.DeleteRange], but removes only the namespace's own keys. It does not
// affect child namespaces or the sequence.
func (n *Namespace) DeleteRange(start, end []byte) error {
	if end == nil {
		end = keyrange.Prefixed([]byte(n.prefix)).End
	} else {
		end = n.end(end)
	}
	return n.write(func(w writer) error { return w.DeleteRange(n.prefixed(start), end) })
}

// end translates the end of a range. It leaves an empty end as it is, for the engine to refuse.
func (n *Namespace) end(end []byte) []byte {
	if len(end) == 0 {
		return end
	}
	return n.prefixed(end)
}

// Drop atomically deletes the namespace, including its keys, its children and its sequence.
// Dropping a namespace that does not exist is not an error.
func (n *Namespace) Drop() error {
	return n.write(func(w writer) error { return w.DeleteRange(n.Bounds()) })
}

// Create makes the namespace exist, even while it is empty, until it is dropped. If the namespace
// already exists, its contents and its sequence are kept.
func (n *Namespace) Create() error {
	return n.update(func(n *Namespace) error {
		_, err := n.from.Stat([]byte(n.path))
		if errors.Is(err, ErrNotFound) {
			return n.SetSequence(0)
		}
		return err
	})
}

// Exists reports whether the namespace has been created, or contains a key or a child, or has had
// its sequence set.
func (n *Namespace) Exists() (bool, error) {
	count, err := n.from.Count(ScanOptions{Prefix: []byte(n.path), Limit: 1})
	return count > 0, err
}

// Sequence returns the current value of the namespace's sequence counter, which starts at zero.
func (n *Namespace) Sequence() (uint64, error) {
	record, err := n.from.Get([]byte(n.path))
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	sequence, ok := namespace.Sequence(record)
	if !ok {
		return 0, fmt.Errorf("%w: key %s should hold a namespace's sequence, but a plain write has replaced it; use SetSequence",
			ErrCorrupt, fault.QuoteKey([]byte(n.path)))
	}
	return sequence, nil
}

// SetSequence sets the namespace's sequence counter.
func (n *Namespace) SetSequence(sequence uint64) error {
	return n.write(func(w writer) error { return w.Put([]byte(n.path), namespace.Record(sequence)) })
}

// NextSequence increments the namespace's sequence counter and returns the new value, so the first
// call returns 1. If the namespace came from a [Tx], the increment takes effect only if the
// transaction commits. If it came from an [Engine], the call runs as its own transaction.
func (n *Namespace) NextSequence() (next uint64, err error) {
	err = n.update(func(n *Namespace) error {
		last, err := n.Sequence()
		if err != nil {
			return err
		}
		if last == math.MaxUint64 {
			return fmt.Errorf("sequence is %w: it has reached %d; lower it with SetSequence", ErrTooLarge, last)
		}
		next = last + 1
		return n.SetSequence(next)
	})
	if err != nil {
		return 0, err
	}
	return next, nil
}

// update calls fn with the same namespace in a transaction: the one that n came from, or else a new one.
func (n *Namespace) update(fn func(*Namespace) error) error {
	type updater interface {
		Update(ctx context.Context, fn func(*Tx) error) error
	}
	engine, ok := n.from.(updater)
	if !ok {
		return n.write(func(writer) error { return fn(n) })
	}
	return engine.Update(context.Background(), func(tx *Tx) error {
		return fn(&Namespace{from: tx, path: n.path, prefix: n.prefix})
	})
}
