package untorn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/untorn-kv/untorn/internal/fault"
	"github.com/untorn-kv/untorn/internal/namespace"
	"github.com/untorn-kv/untorn/internal/store"
)

// A Namespace is a named set of keys, like a bucket in bbolt. It can hold other namespaces, and it has a sequence.
//
//	err := db.Update(ctx, func(tx *untorn.Tx) error {
//		return tx.Namespace("users").Put([]byte("alice"), profile)
//	})
//
// A Namespace reads and writes through the [Engine], [Snapshot] or [Tx] that it came from, and is as safe
// for concurrent use as that is. It is a [Reader] that takes and returns keys without their prefix. With a snapshot, its
// writes return [ErrReadOnly]. For a [Batch], or any other call that has no method here, use [Namespace.Key].
//
// A namespace needs no creating: it exists for as long as it holds anything, and one that holds nothing reads
// as empty. Names may have any bytes. A key and a child of the same name are independent.
//
// The keys are ordinary keys of the volume, under a prefix that starts with the byte 0xff. Do not use plain
// keys that start with that byte beside namespaces. The prefix counts toward [MaxKeySize]: it takes one
// byte, and for each level two more than the name, in which 0x00 and 0x01 count twice.
type Namespace struct {
	from Reader
	path namespace.Path
	// prefix is path.KeyPrefix().
	prefix string
}

// NewNamespace returns the namespace of this name in any Reader. If r is itself a Namespace, the result is its
// child. NewNamespace reads and writes nothing.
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

// Namespace returns the [Namespace] of this name. Each write through it is durable when it returns.
func (e *Engine) Namespace(name string) *Namespace { return NewNamespace(e, name) }

// Namespace returns the [Namespace] of this name, as the snapshot sees it.
func (s *Snapshot) Namespace(name string) *Namespace { return NewNamespace(s, name) }

// Namespace returns the [Namespace] of this name. Its reads and writes are part of the transaction.
func (tx *Tx) Namespace(name string) *Namespace { return NewNamespace(tx, name) }

// Namespace returns the child of this name.
func (n *Namespace) Namespace(name string) *Namespace { return NewNamespace(n, name) }

// Namespaces yields the names of the outermost namespaces in r, in byte order. If r is a [Namespace], it yields
// the names of its children. It skips over their keys, and its errors are those of [Engine.List].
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

// Key returns the key of the volume under which the namespace stores key, as in batch.Put(users.Key(id), value).
// For an empty key it returns nil, which every write refuses.
func (n *Namespace) Key(key []byte) []byte {
	if len(key) == 0 {
		return nil
	}
	return n.prefixed(key)
}

func (n *Namespace) prefixed(part []byte) []byte {
	return append(append(make([]byte, 0, len(n.prefix)+len(part)), n.prefix...), part...)
}

// Bounds returns the range of the volume's keys that holds the namespace with its children and its
// sequence. So batch.DeleteRange(users.Bounds()) is [Namespace.Drop] in a batch.
func (n *Namespace) Bounds() (start, end []byte) {
	all := store.Prefixed([]byte(n.path))
	return all.Start, all.End
}

// A writer is an engine or a transaction.
type writer interface {
	Put(key, value []byte) error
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

// Put stores value under key.
func (n *Namespace) Put(key, value []byte) error {
	return n.write(func(w writer) error { return w.Put(n.Key(key), value) })
}

// Delete removes key. A missing key is no error.
func (n *Namespace) Delete(key []byte) error {
	return n.write(func(w writer) error { return w.Delete(n.Key(key)) })
}

// DeleteRange is [Engine.DeleteRange] for the namespace's own keys. Its children and its sequence stay.
func (n *Namespace) DeleteRange(start, end []byte) error {
	if end == nil {
		end = store.Prefixed([]byte(n.prefix)).End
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

// Drop deletes the namespace with its keys, its children and its sequence, all at once.
// A namespace that does not exist is no error.
func (n *Namespace) Drop() error {
	return n.write(func(w writer) error { return w.DeleteRange(n.Bounds()) })
}

// Create makes the namespace exist even while it is empty, until it is dropped. It keeps what the namespace holds.
func (n *Namespace) Create() error {
	return n.update(func(n *Namespace) error {
		_, err := n.from.Stat([]byte(n.path))
		if errors.Is(err, ErrNotFound) {
			return n.SetSequence(0)
		}
		return err
	})
}

// Exists says whether the namespace has been created, or has a key, a child or a sequence.
func (n *Namespace) Exists() (bool, error) {
	count, err := n.from.Count(ScanOptions{Prefix: []byte(n.path), Limit: 1})
	return count > 0, err
}

// Sequence returns the namespace's sequence, which is zero until it is set.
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

// SetSequence sets the namespace's sequence.
func (n *Namespace) SetSequence(sequence uint64) error {
	return n.write(func(w writer) error { return w.Put([]byte(n.path), namespace.Record(sequence)) })
}

// NextSequence adds one to the namespace's sequence, and returns the result. The first number is 1. If the
// namespace came from a [Tx], the number is used up only if the transaction commits. If it came from
// an [Engine], the call is a transaction of its own.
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
