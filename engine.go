package untorn

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/checkpoint"
	"github.com/untorn-kv/untorn/internal/commit"
	"github.com/untorn-kv/untorn/internal/compact"
	"github.com/untorn-kv/untorn/internal/discard"
	"github.com/untorn-kv/untorn/internal/fault"
	"github.com/untorn-kv/untorn/internal/growth"
	"github.com/untorn-kv/untorn/internal/health"
	"github.com/untorn-kv/untorn/internal/memory"
	"github.com/untorn-kv/untorn/internal/meter"
	"github.com/untorn-kv/untorn/internal/store"
	"github.com/untorn-kv/untorn/internal/txn"
	"github.com/untorn-kv/untorn/internal/volume"
)

// An Engine is an open volume. Make one with [Open].
type Engine struct {
	// This package checks arguments and names errors. The parts do the work, and
	// docs/architecture.md shows a put's way through them.
	health      *health.Health
	volume      *volume.Volume
	store       *store.Store
	intake      commit.Intake
	checkpoints *checkpoint.Checkpointer
	mover       *compact.Mover
	grower      *growth.Grower
	runner      *txn.Runner
	discarder   *discard.Discarder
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

// Put stores value under key, and returns nil once that is durable.
func (e *Engine) Put(key, value []byte) error { return e.put(key, value, true).Wait() }

// PutAsync is Put without the wait: it returns once the value is copied, and
// blocks only while the device or the volume has no room, or a transaction that has
// met conflicts is reading the key: see [Engine.Update]. One goroutine's calls
// take effect in order, but each succeeds or fails alone. To wait for many, use a [WriteGroup].
func (e *Engine) PutAsync(key, value []byte) Pending { return e.noteRefusal(e.put(key, value, false)) }

func (e *Engine) put(key, value []byte, waits bool) Pending {
	if err := checkPut(key, value); err != nil {
		return e.refuse("put", err)
	}
	return e.submit("put", []commit.Write{commit.Put(key, value)}, waits)
}

// Delete removes key, and returns nil once that is durable. A missing key is no error.
func (e *Engine) Delete(key []byte) error { return e.delete(key, true).Wait() }

// DeleteAsync is Delete without the wait, as [Engine.PutAsync] is to Put.
func (e *Engine) DeleteAsync(key []byte) Pending { return e.noteRefusal(e.delete(key, false)) }

func (e *Engine) delete(key []byte, waits bool) Pending {
	if err := checkKey(key); err != nil {
		return e.refuse("delete", err)
	}
	return e.submit("delete", []commit.Write{commit.Delete(key)}, waits)
}

// DeleteRange removes the keys from start up to but not including end, all at
// once and in one journal record. A nil end is no bound. An empty end that is not
// nil is [ErrEmptyKey], so that a slip cannot delete everything.
func (e *Engine) DeleteRange(start, end []byte) error {
	if err := checkRange(start, end); err != nil {
		return e.refuse("delete range", err).Wait()
	}
	return e.submit("delete range", []commit.Write{commit.DeleteRange(start, end)}, true).Wait()
}

// Apply makes all of a batch's changes or none, and returns nil once they are
// durable. The batch is left as it is.
func (e *Engine) Apply(b *Batch) error { return e.apply(b, true).Wait() }

// ApplyAsync is Apply without the wait, as [Engine.PutAsync] is to Put.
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

// Get returns key's value, or [ErrNotFound]. It never returns bytes that fail
// their hash: that is [ErrCorrupt].
func (e *Engine) Get(key []byte) ([]byte, error) { return e.GetInto(key, []byte{}) }

// GetInto is Get into buf's storage, and allocates only if the value is larger
// than buf's capacity.
func (e *Engine) GetInto(key, buf []byte) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, pathError("get", e.path, err)
	}
	start := meter.Now()
	value, err := e.store.Get(key, buf)
	e.getLatency.Since(start)
	return value, e.keyError("get", key, err)
}

// Stat returns key's entry, or [ErrNotFound]. It reads no value.
func (e *Engine) Stat(key []byte) (Entry, error) { return e.stat(present{e.store}, key) }

// keyError names the key in an error, but for ErrNotFound, which is returned as it is.
func (e *Engine) keyError(op string, key []byte, err error) error {
	if err == nil || errors.Is(err, ErrNotFound) {
		return err
	}
	return pathError(op, e.path, fmt.Errorf("key %s: %w", fault.QuoteKey(key), err))
}
