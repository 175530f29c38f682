package untorn

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/meter"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/changes"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/discard"
	"github.com/untorn-kv/untorn/internal/engine/expire"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/resize"
	"github.com/untorn-kv/untorn/internal/engine/scrub"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/txn"
	"github.com/untorn-kv/untorn/internal/memory"
)

// An Engine is an open volume, like a DB in bbolt. Get one from [Open], and close it with
// [Engine.Close]. All its methods are safe for concurrent use.
type Engine struct {
	// This package checks arguments and names errors. The parts do the work, and
	// docs/architecture.md shows a put's way through them.
	health      *health.Health
	volume      *volume.Volume
	store       *store.Store
	intake      commit.Intake
	checkpoints *checkpoint.Checkpointer
	mover       *mover.Mover
	reaper      *expire.Reaper
	resizer     *resize.Resizer
	txns        *txn.Manager
	discarder   *discard.Discarder
	feed        *changes.Feed
	scrubber    *scrub.Scrubber
	memory      *memory.Account

	path     string
	readOnly bool
	volumeID [16]byte
	closed   sync.Once

	// refusal is what Sync reports. Once it is set, it never becomes nil again.
	refusal atomic.Pointer[refusal]

	batches                atomic.Uint64
	lists, scans, manyGets meter.Counter
	getLatency             meter.Striped
}

// Path returns the path that was given to [Open].
func (e *Engine) Path() string { return e.path }

// Put stores value under key, replacing any earlier value and its expiry. It returns nil once the write is
// durable. A key has 1 to [MaxKeySize] bytes, and a value has up to [MaxValueSize] bytes. The
// caller may reuse both slices after Put returns.
func (e *Engine) Put(key, value []byte) error { return e.put(key, value, true).Wait() }

// PutAsync starts a put and returns without waiting for it to become durable. It copies key and
// value before it returns. Call [Pending.Wait] to get the result, or use a [WriteGroup] to wait for
// many writes at once.
//
// Writes from one goroutine take effect in the order of the calls, but each succeeds or fails
// separately.
//
// PutAsync blocks only when writes arrive faster than the device takes them, when the volume is
// short of space, or when a transaction has locked the key after repeated conflicts (see
// [Engine.Update]).
func (e *Engine) PutAsync(key, value []byte) Pending { return e.noteRefusal(e.put(key, value, false)) }

func (e *Engine) put(key, value []byte, waits bool) Pending {
	if err := checkPut(key, value); err != nil {
		return e.refuse("put", err)
	}
	return e.submit("put", []commit.Write{commit.Put(key, value)}, waits)
}

// Delete removes key, and returns nil once the deletion is durable. Deleting a key that does not
// exist is not an error.
func (e *Engine) Delete(key []byte) error { return e.delete(key, true).Wait() }

// DeleteAsync starts a delete and returns without waiting for it to become durable. See
// [Engine.PutAsync] for ordering and blocking.
func (e *Engine) DeleteAsync(key []byte) Pending { return e.noteRefusal(e.delete(key, false)) }

func (e *Engine) delete(key []byte, waits bool) Pending {
	if err := checkKey(key); err != nil {
		return e.refuse("delete", err)
	}
	return e.submit("delete", []commit.Write{commit.Delete(key)}, waits)
}

// DeleteRange atomically removes every key from start up to, but not including, end. It returns nil
// once the deletion is durable. It writes one journal record, however many keys the range holds.
//
// A nil start or end means no bound on that side. An end that is empty but not nil is refused with
// [ErrEmptyKey], so that an accidentally empty value cannot delete everything.
func (e *Engine) DeleteRange(start, end []byte) error {
	if err := checkRange(start, end); err != nil {
		return e.refuse("delete range", err).Wait()
	}
	return e.submit("delete range", []commit.Write{commit.DeleteRange(start, end)}, true).Wait()
}

// Apply makes the changes in b atomically: either all of them take effect or none does. It returns
// nil once they are durable. Apply does not modify or reset the batch.
func (e *Engine) Apply(b *Batch) error { return e.apply(b, true).Wait() }

// ApplyAsync starts to apply a batch and returns without waiting for it to become durable. See
// [Engine.PutAsync] for ordering and blocking.
func (e *Engine) ApplyAsync(b *Batch) Pending { return e.noteRefusal(e.apply(b, false)) }

func (e *Engine) apply(b *Batch, waits bool) Pending {
	if b == nil {
		b = &Batch{}
	}
	if b.err != nil {
		return e.refuse("apply", b.err)
	}
	pending := e.submit("apply", b.writes, waits)
	if pending.err == nil {
		e.batches.Add(1)
	}
	return pending
}

// Get returns the value of key, or [ErrNotFound] if the key does not exist. The caller owns the
// returned slice. Every value is verified against its checksum, and a damaged value returns an
// error that wraps [ErrCorrupt].
func (e *Engine) Get(key []byte) ([]byte, error) { return e.GetInto(key, []byte{}) }

// GetInto is like [Engine.Get], but reads the value into buf, overwriting its contents, and returns
// a slice of it. It allocates a new slice only if the value is larger than buf's capacity.
func (e *Engine) GetInto(key, buf []byte) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, pathError("get", e.path, err)
	}
	start := meter.Now()
	value, err := e.store.Get(key, buf)
	e.getLatency.Since(start)
	return value, e.keyError("get", key, err)
}

// Stat returns an [Entry] with the size and the expiry of key's value, or [ErrNotFound] if the key does not exist.
// It does not read the value.
func (e *Engine) Stat(key []byte) (Entry, error) { return e.stat(present{e.store}, key) }

// keyError names the key in an error, but for ErrNotFound, which is returned as it is.
func (e *Engine) keyError(op string, key []byte, err error) error {
	if err == nil || errors.Is(err, ErrNotFound) {
		return err
	}
	return pathError(op, e.path, fmt.Errorf("key %s: %w", fault.QuoteKey(key), err))
}
