package untorn

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/txn"
)

// Update runs fn in a serializable read-write transaction. If fn returns nil, Update commits the
// transaction, and returns nil once its writes are durable.
//
// Transactions run concurrently, but the result is as if all transactions and all other writes had
// run one at a time. That guarantee also covers the ranges that fn iterates over and the keys that
// it finds missing. Concurrent transactions are committed to disk together, even if they write the
// same key. A transaction has the same size limit as a [Batch].
//
// Update calls fn again if another write changes something that fn has read. So fn should have no
// side effects except through tx, and should reset any variables that carry its results. Each
// attempt sees one consistent state. After two conflicts, the transaction locks what it reads and
// conflicting writes wait, so even a long transaction on busy keys finishes. Writes to other keys
// continue.
//
// The function may see writes that are not yet durable, so act on what it read only after Update
// has returned. Update waits for those writes to become durable, even if fn only reads or returns
// an error. If those writes fail, Update returns [ErrFailed] instead of fn's result.
//
// Nothing is written if fn returns an error or panics, or if ctx is done before the commit begins.
// Update returns fn's error unchanged, except that an error which wraps ctx.Err() is returned as
// the context's error. Cancelling ctx does not interrupt disk I/O, and has no effect once the
// commit has begun.
//
// The function may call methods of the Engine, but those calls are not part of the transaction. If
// such a call writes a key that fn has read, the transaction can never commit. After a few seconds,
// Update logs a warning and returns [ErrStalled].
func (e *Engine) Update(ctx context.Context, fn func(*Tx) error) error {
	if err := e.health.Read(); err != nil {
		return pathError("update", e.path, err)
	}
	var tx *Tx
	err := e.txns.Update(ctx, func(attempt *txn.Txn) error {
		tx = &Tx{engine: e}
		tx.attempt.Store(attempt)
		defer tx.attempt.Store(nil)
		return fn(tx)
	})
	if err == nil && tx.ranged {
		e.store.AwaitSweeps()
	}
	if own, ok := err.(txn.FuncError); ok { //nolint:errorlint // only the runner's own wrapper is meant
		return own.Err
	}
	return pathError("update", e.path, err)
}

// Begin starts a serializable read-write transaction, which the caller must end with [Tx.Commit] or
// [Tx.Rollback]. The transaction reads the volume as it was when Begin was called, plus its own
// writes. It never sees another writer's data before that data is durable.
//
// Unlike in bbolt, Begin takes no lock, and unlike [Engine.Update], it does not retry. If another
// write changes something that the transaction has read, Commit returns [ErrConflict], and you must
// start again from Begin. Prefer Update for keys that many goroutines write.
//
// An open transaction does not block other transactions, but it holds disk space and can expire in
// the same way as a [Snapshot]. If ctx is done before Commit, the transaction ends and writes
// nothing.
func (e *Engine) Begin(ctx context.Context) (*Tx, error) {
	attempt, err := e.txns.Begin(ctx)
	if err != nil {
		return nil, pathError("begin", e.path, err)
	}
	tx := &Tx{engine: e, manual: true}
	tx.attempt.Store(attempt)
	return tx, nil
}

// Commit ends a transaction from [Engine.Begin], and returns nil once its writes are durable.
// Nothing is written if Commit returns [ErrConflict], if one of the transaction's writes was
// refused, or if the context passed to Begin was done before the commit began.
//
// Do not call Commit inside [Engine.Update], where it returns an error: return nil from the
// function instead.
func (tx *Tx) Commit() error {
	attempt, err := tx.end()
	if err == nil {
		err = attempt.Commit()
	}
	if err == nil && tx.ranged {
		tx.engine.store.AwaitSweeps()
	}
	return pathError("commit", tx.engine.path, err)
}

// Rollback ends a transaction from [Engine.Begin] and discards its writes. After Commit or an
// earlier Rollback, it does nothing and returns [ErrEnded], so it is safe to defer.
//
// Do not call Rollback inside [Engine.Update], where it returns an error: return an error from the
// function instead.
func (tx *Tx) Rollback() error {
	attempt, err := tx.end()
	if err == nil {
		attempt.Rollback()
	}
	return pathError("rollback", tx.engine.path, err)
}

func (tx *Tx) end() (*txn.Txn, error) {
	if !tx.manual {
		return nil, errors.New("the transaction belongs to Update: return nil from its function to commit, or an error to roll back")
	}
	if attempt := tx.attempt.Swap(nil); attempt != nil {
		return attempt, nil
	}
	return nil, ErrEnded
}

// A Tx is a read-write transaction. It comes from [Engine.Begin], or is passed to the function
// given to [Engine.Update], in which case it is valid only during that call. A transaction sees its
// own writes, which are held in memory until it commits. A Tx is not safe for concurrent use, and
// its methods return [ErrEnded] once it has ended.
//
// If a write is refused, because its key or value is invalid or the transaction has reached the
// size limit of a [Batch], the whole transaction fails, even if the caller ignores the error.
type Tx struct {
	engine  *Engine
	attempt atomic.Pointer[txn.Txn]
	// manual says that it is from Begin, and ranged is as in [Pending].
	manual, ranged bool
}

// Put stores value under key when the transaction commits. It copies both slices, so the caller may
// reuse them at once.
func (tx *Tx) Put(key, value []byte) error {
	if err := checkPut(key, value); err != nil {
		return tx.refuse("put", err)
	}
	return tx.write("put", commit.Put(key, value))
}

// Delete removes key when the transaction commits. Deleting a key that does not exist is not an
// error.
func (tx *Tx) Delete(key []byte) error {
	if err := checkKey(key); err != nil {
		return tx.refuse("delete", err)
	}
	return tx.write("delete", commit.Delete(key))
}

// DeleteRange removes a range of keys when the transaction commits. The bounds are as for
// [Engine.DeleteRange].
func (tx *Tx) DeleteRange(start, end []byte) error {
	if err := checkRange(start, end); err != nil {
		return tx.refuse("delete range", err)
	}
	tx.ranged = true
	return tx.write("delete range", commit.DeleteRange(start, end))
}

func (tx *Tx) write(op string, w commit.Write) error {
	attempt, err := tx.running()
	if err == nil {
		err = attempt.Write(w)
	}
	return pathError(op, tx.engine.path, err)
}

func (tx *Tx) refuse(op string, cause error) error {
	attempt, err := tx.running()
	if err == nil {
		err = attempt.Refuse(cause)
	}
	return pathError(op, tx.engine.path, err)
}

func (tx *Tx) running() (*txn.Txn, error) {
	if attempt := tx.attempt.Load(); attempt != nil {
		return attempt, nil
	}
	return nil, ErrEnded
}

// Get is like [Engine.Get], but reads within the transaction.
func (tx *Tx) Get(key []byte) ([]byte, error) { return tx.GetInto(key, []byte{}) }

// GetInto is like [Engine.GetInto], but reads within the transaction.
func (tx *Tx) GetInto(key, buf []byte) ([]byte, error) { return tx.engine.get(txSource{tx}, key, buf) }

// Stat is like [Engine.Stat], but reads within the transaction.
func (tx *Tx) Stat(key []byte) (Entry, error) { return tx.engine.stat(txSource{tx}, key) }

// List is like [Engine.List], but reads within the transaction, so it sees one consistent state. It
// treats the transaction's own writes, and a loop that ends early, as [Tx.Scan] does.
func (tx *Tx) List(opts ListOptions) iter.Seq2[Entry, error] {
	return tx.engine.list(txSource{tx}, opts)
}

// Scan is like [Engine.Scan], but reads within the transaction. It sees the writes that the
// transaction made before the loop started, but not those made in the loop's body. If the loop ends
// early, only writes to the part of the range that it covered can cause a conflict.
func (tx *Tx) Scan(opts ScanOptions) iter.Seq2[Item, error] {
	return tx.engine.scan(txSource{tx}, opts)
}

// Cursor is like [Engine.Cursor], but reads within the transaction. The cursor sees the
// transaction's writes, including those made while the cursor is open, so a loop may put and delete
// keys as it goes. Other writers cause a conflict only if they write to the part of the range that
// the cursor has moved over. The cursor is closed when the transaction ends.
func (tx *Tx) Cursor(opts ScanOptions) *Cursor { return tx.engine.cursor(txSource{tx}, opts) }

// Count is like [Engine.Count], but reads within the transaction.
func (tx *Tx) Count(opts ScanOptions) (int64, error) { return tx.engine.count(txSource{tx}, opts) }

// GetMany is like [Engine.GetMany], but reads within the transaction. It sees the writes that the
// transaction made before the loop started.
func (tx *Tx) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return tx.engine.getMany(txSource{tx}, keys)
}

// PutIfAbsent stores value under key only if the key does not exist, and reports whether it did.
// The check and the write are one durable transaction, so if several callers race to create a key,
// exactly one succeeds.
func (e *Engine) PutIfAbsent(key, value []byte) (stored bool, err error) {
	return e.putIf("put if absent", key, value, func(tx *Tx) (bool, error) {
		_, err := tx.Stat(key)
		if errors.Is(err, ErrNotFound) {
			return true, nil
		}
		return false, err
	})
}

// CompareAndSwap stores value under key only if the key's current value equals old, and reports
// whether it did. The comparison and the write are one durable transaction. A missing key never
// matches, even if old is nil or empty: use [Engine.PutIfAbsent] to create a key.
func (e *Engine) CompareAndSwap(key, old, value []byte) (swapped bool, err error) {
	return e.putIf("compare and swap", key, value, func(tx *Tx) (bool, error) {
		now, err := tx.Get(key)
		if errors.Is(err, ErrNotFound) {
			return false, nil
		}
		return err == nil && bytes.Equal(now, old), err
	})
}

func (e *Engine) putIf(op string, key, value []byte, holds func(*Tx) (bool, error)) (done bool, err error) {
	err = checkPut(key, value)
	if err == nil {
		err = e.health.Admit()
	}
	if err == nil {
		err = e.Update(context.Background(), func(tx *Tx) (err error) {
			done, err = holds(tx)
			if done {
				err = tx.Put(key, value)
			}
			return err
		})
	}
	return done && err == nil, pathError(op, e.path, err)
}
