package untorn

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/commit"
	"github.com/untorn-kv/untorn/internal/txn"
)

// Update runs fn as a serializable transaction, and returns nil once its writes are
// durable. The result is as if all transactions and all other writes had run one at a
// time. That holds for the ranges that fn lists or scans too, and for keys that it finds
// missing. Transactions that run together share commits, even on one key.
//
// fn may be called more than once, if another write changes what it has read. So it
// should change nothing but through tx, and set its results afresh in each run. Every
// run sees one consistent state. After two conflicts, writes to what fn reads wait for
// it, so a long transaction ends however busy its keys are.
//
// fn may see writes that are not yet durable. Act on what it saw only after Update has
// returned: it waits for those first, also if fn fails or only reads. If they fail,
// Update returns [ErrFailed] and not fn's result.
//
// If fn returns an error, Update returns that very error, or ctx's own if it wraps that.
// Then, after a panic, or if ctx ends before the writes are accepted, nothing is written.
// ctx cuts no wait for the device short. The writes are limited as a [Batch]'s are.
//
// fn may call the engine, but such calls are no part of the transaction. If one writes
// a key that fn has read, the transaction can never succeed: after a few seconds, and a
// warning in the log, Update returns [ErrStalled].
func (e *Engine) Update(ctx context.Context, fn func(*Tx) error) error {
	if err := e.health.Read(); err != nil {
		return pathError("update", e.path, err)
	}
	var tx *Tx
	err := e.runner.Update(ctx, func(run *txn.Run) error {
		tx = &Tx{engine: e}
		tx.run.Store(run)
		defer tx.run.Store(nil)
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

// Begin starts a serializable transaction that the caller ends, with [Tx.Commit] or [Tx.Rollback]. It reads
// the volume as of the call, and sees only durable writes besides its own.
//
// Unlike [Engine.Update], Begin takes no lock and never runs anything again. If another write changes what
// the transaction has read, Commit returns [ErrConflict], and the caller starts over. Prefer Update
// for keys that many goroutines change.
//
// The engine keeps up to 32 MiB of recent writes to check transactions against, and less where memory is short. A
// transaction that has read anything also gets ErrConflict if more than that has been written since it began.
//
// A transaction that is left open holds up no other, but it uses disk space as an open [Snapshot] does.
// It ends when ctx does, and then writes nothing.
func (e *Engine) Begin(ctx context.Context) (*Tx, error) {
	run, err := e.runner.Begin(ctx)
	if err != nil {
		return nil, pathError("begin", e.path, err)
	}
	tx := &Tx{engine: e, manual: true}
	tx.run.Store(run)
	return tx, nil
}

// Commit ends a transaction from [Engine.Begin], and returns nil once its writes are durable. After
// [ErrConflict], a refused write or the end of its context, nothing has been written.
func (tx *Tx) Commit() error {
	run, err := tx.end()
	if err == nil {
		err = run.Commit()
	}
	if err == nil && tx.ranged {
		tx.engine.store.AwaitSweeps()
	}
	return pathError("commit", tx.engine.path, err)
}

// Rollback ends a transaction from [Engine.Begin], and writes nothing. If the transaction has already
// ended, Rollback returns [ErrEnded], so it is safe to defer.
func (tx *Tx) Rollback() error {
	run, err := tx.end()
	if err == nil {
		run.Rollback()
	}
	return pathError("rollback", tx.engine.path, err)
}

func (tx *Tx) end() (*txn.Run, error) {
	if !tx.manual {
		return nil, errors.New("the transaction belongs to Update: return nil from its function to commit, or an error to roll back")
	}
	if run := tx.run.Swap(nil); run != nil {
		return run, nil
	}
	return nil, ErrEnded
}

// A Tx is a transaction from [Engine.Begin], or one run of the function that was given to [Engine.Update]. Its
// reads see its own writes. It is for one goroutine at a time, and gives [ErrEnded] once it has ended.
//
// A write that is refused, for a bad key or for the limit on a batch, fails the whole
// transaction even if the function goes on.
type Tx struct {
	engine *Engine
	run    atomic.Pointer[txn.Run]
	// manual says that it is from Begin, and ranged is as in [Pending].
	manual, ranged bool
}

// Put stores value under key. It copies both.
func (tx *Tx) Put(key, value []byte) error {
	if err := checkPut(key, value); err != nil {
		return tx.refuse("put", err)
	}
	return tx.write("put", commit.Put(key, value))
}

// Delete removes key. A missing key is no error.
func (tx *Tx) Delete(key []byte) error {
	if err := checkKey(key); err != nil {
		return tx.refuse("delete", err)
	}
	return tx.write("delete", commit.Delete(key))
}

// DeleteRange removes a range of keys, as [Engine.DeleteRange] does.
func (tx *Tx) DeleteRange(start, end []byte) error {
	if err := checkRange(start, end); err != nil {
		return tx.refuse("delete range", err)
	}
	tx.ranged = true
	return tx.write("delete range", commit.DeleteRange(start, end))
}

func (tx *Tx) write(op string, w commit.Write) error {
	run, err := tx.running()
	if err == nil {
		err = run.Write(w)
	}
	return pathError(op, tx.engine.path, err)
}

func (tx *Tx) refuse(op string, cause error) error {
	run, err := tx.running()
	if err == nil {
		err = run.Refuse(cause)
	}
	return pathError(op, tx.engine.path, err)
}

func (tx *Tx) running() (*txn.Run, error) {
	if run := tx.run.Load(); run != nil {
		return run, nil
	}
	return nil, ErrEnded
}

// Get is [Engine.Get] in the transaction.
func (tx *Tx) Get(key []byte) ([]byte, error) { return tx.GetInto(key, []byte{}) }

// GetInto is [Engine.GetInto] in the transaction.
func (tx *Tx) GetInto(key, buf []byte) ([]byte, error) { return tx.engine.get(txSource{tx}, key, buf) }

// Stat is [Engine.Stat] in the transaction.
func (tx *Tx) Stat(key []byte) (Entry, error) { return tx.engine.stat(txSource{tx}, key) }

// List is [Engine.List] in the transaction, with what [Tx.Scan] says of its own writes and of ending early.
func (tx *Tx) List(opts ListOptions) iter.Seq2[Entry, error] {
	return tx.engine.list(txSource{tx}, opts)
}

// Scan is [Engine.Scan] in the transaction. It sees the writes that the transaction made
// before the loop began, and not those of the loop's body. If the loop ends early, the
// transaction depends only on the keys up to the last that it saw.
func (tx *Tx) Scan(opts ScanOptions) iter.Seq2[Item, error] {
	return tx.engine.scan(txSource{tx}, opts)
}

// Cursor is [Engine.Cursor] in the transaction. The cursor sees the transaction's writes, also those that are made while
// it is open, so a loop may put and delete as it goes. The transaction depends only on the keys that the cursor
// has passed. The end of the transaction closes the cursor.
func (tx *Tx) Cursor(opts ScanOptions) *Cursor { return tx.engine.cursor(txSource{tx}, opts) }

// Count is [Engine.Count] in the transaction.
func (tx *Tx) Count(opts ScanOptions) (int64, error) { return tx.engine.count(txSource{tx}, opts) }

// GetMany is [Engine.GetMany] in the transaction. It sees the writes that the transaction made before the loop began.
func (tx *Tx) GetMany(keys [][]byte) iter.Seq2[Item, error] {
	return tx.engine.getMany(txSource{tx}, keys)
}

// PutIfAbsent stores value under key unless the key has a value, and says whether it did.
// Of several callers for one key, exactly one does.
func (e *Engine) PutIfAbsent(key, value []byte) (stored bool, err error) {
	return e.putIf("put if absent", key, value, func(tx *Tx) (bool, error) {
		_, err := tx.Stat(key)
		if errors.Is(err, ErrNotFound) {
			return true, nil
		}
		return false, err
	})
}

// CompareAndSwap stores value under key if the key's value is old, and says whether it
// did. A missing key equals nothing, not even an empty value: see [Engine.PutIfAbsent].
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
