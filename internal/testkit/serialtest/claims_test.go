package serialtest

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/txn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// contested is a transaction whose first two attempts are made to conflict, so that the later ones run under a claim.
// Those read other keys than the claim was taken for, and some stand idle until the lease has run out.
func (c *client) contested(o *op, claimed *atomic.Int64) error {
	attempts := 0
	return c.updateWith(o, func(tx *untorn.Tx) error {
		attempts++
		err := errors.Join(c.read(o, tx), c.steps(o, tx), c.write(o, tx.Put, tx.DeleteRange))
		if attempts == 3 {
			claimed.Add(1)
		}
		switch {
		case err != nil:
			return err
		case attempts <= 2:
			from := o.steps[0].from
			return c.aside(op{steps: []step{{from: from, to: from + 1, write: true}}}, func() error { return c.e.Delete(key(from)) })
		case c.rand.IntN(8) == 0:
			time.Sleep(4 * txn.Lease)
			return c.read(o, tx)
		}
		return nil
	})
}

// outlasting is a transaction in whose middle so much is written to other keys that the engine forgets the writes since its start.
func (c *client) outlasting(o *op) error {
	var flood untorn.Batch
	for range 18 {
		flood.Delete(bytes.Repeat(key(keys), 4000))
	}
	return c.updateWith(o, func(tx *untorn.Tx) error {
		return errors.Join(c.read(o, tx), c.e.Apply(&flood), c.steps(o, tx))
	})
}

// aside makes and records a call of its own in the middle of a transaction.
func (c *client) aside(o op, call func() error) error {
	o.start = c.now()
	err := call()
	o.end = c.now()
	c.add(o)
	return err
}

func TestEveryHistoryIsSerializableUnderClaimsAndWithoutTheRecentWrites(t *testing.T) {
	usual := txn.Lease
	txn.Lease = time.Millisecond
	defer func() { txn.Lease = usual }()
	seed := testenv.Seed(t)
	var claimed atomic.Int64
	for round := range rounds(10) {
		tr := newTrial(t, seed+round)
		tr.call = func(c *client) (err error) {
			enginetest.Part[*txn.Manager](c.e).Resize(0)
			o, n := op{start: c.now()}, c.rand.IntN(12)
			switch {
			case n < 4:
				err = c.contested(&o, &claimed)
			case n < 5:
				err = c.outlasting(&o)
			default:
				err = c.call() // It adds its own operation.
			}
			if o.end = c.now(); err == nil && n < 5 {
				c.add(o)
			}
			if errors.Is(err, untorn.ErrStalled) {
				return nil // On a busy machine, any transaction can outlast so short a lease. It has had no effect.
			}
			return err
		}
		tr.must(tr.work(func() { tr.disk.Intercept(slowly) }))
		tr.check(tr.cutNow(round))
	}
	if claimed.Load() == 0 {
		t.Error("no transaction took a claim")
	}
}
