package modeltest

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/untorn-kv/untorn"
)

// These are the model's steps that read one moment: scans, snapshots and transactions.

type modelSnapshot struct {
	*untorn.Snapshot
	want map[string][]byte
}

// read makes one random read, which must agree with m.want.
func (m *model) read(r untorn.Reader) {
	switch m.rng.IntN(8) {
	case 0:
		m.list(r)
	case 5:
		m.count(r)
	case 6:
		m.getMany(r)
	case 7:
		m.cursor(r, nil)
	case 1:
		m.scan(r)
	case 2:
		key := m.key()
		want, found := m.want[string(key)]
		got, err := r.Stat(key)
		if found && (err != nil || !bytes.Equal(got.Key, key) || got.Size != int64(len(want))) || !found && !errors.Is(err, untorn.ErrNotFound) {
			m.t.Fatalf("Stat(%.20q) = %d bytes, %v; want %d bytes, found %v", key, got.Size, err, len(want), found)
		}
	default:
		m.get(r, m.key())
	}
}

func (m *model) scan(r untorn.Reader) {
	opts := m.scanOptions()
	opts.KeysOnly = m.rng.IntN(5) == 0
	want := m.keysIn(opts)
	if opts.Reverse {
		slices.Reverse(want)
	}
	if opts.Limit > 0 {
		want = want[:min(len(want), opts.Limit)]
	}
	var got []string
	for item, err := range r.Scan(opts) {
		must(m.t, err)
		if (item.Value == nil) != opts.KeysOnly || !opts.KeysOnly && !bytes.Equal(item.Value, m.want[string(item.Key)]) {
			m.t.Fatalf("Scan(%+v) has %d wrong bytes under %.20q", opts, len(item.Value), item.Key)
		}
		got = append(got, string(item.Key))
		clear(item.Key) // They are the caller's.
		clear(item.Value)
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("Scan(%+v) = %.12q, want %.12q", opts, got, want)
	}
}

// snapshot opens one, closes one, or reads one that is open.
func (m *model) snapshot() {
	const most = 4
	i := m.rng.IntN(most)
	switch {
	case i >= len(m.snapshots):
		s, err := m.e.Snapshot()
		must(m.t, err)
		m.snapshots = append(m.snapshots, modelSnapshot{s, maps.Clone(m.want)})
	case m.rng.IntN(8) == 0:
		must(m.t, m.snapshots[i].Close())
		m.snapshots = slices.Delete(m.snapshots, i, i+1)
	default:
		now := m.want
		m.want = m.snapshots[i].want
		for range 4 {
			m.read(m.snapshots[i])
		}
		m.want = now
	}
}

// update runs a transaction behind asynchronous writes, which it must see though they may not be durable yet.
func (m *model) update() {
	for range m.rng.IntN(4) {
		var b untorn.Batch
		key, value := m.key(), m.value()
		b.Put(key, value)
		m.want[string(key)] = value
		if m.rng.IntN(4) == 0 {
			start, end := m.bounds()
			b.DeleteRange(start, end)
			m.deleteRange(start, end)
		}
		m.e.ApplyAsync(&b)
	}
	before := maps.Clone(m.want)
	var verdict error
	if m.rng.IntN(5) == 0 {
		verdict = errors.New("changed its mind")
	}
	update := m.e.Update
	if m.rng.IntN(3) == 0 {
		update = m.beginAndEnd
	}
	err := update(m.t.Context(), func(tx *untorn.Tx) error {
		m.want = maps.Clone(before)
		for range m.rng.IntN(30) {
			m.txStep(tx)
		}
		return verdict
	})
	if err != verdict { //nolint:errorlint // it must be that very error
		m.t.Fatalf("Update returned %v, want %v", err, verdict)
	}
	if verdict != nil {
		m.want = before
	}
	must(m.t, m.e.Sync())
}

// beginAndEnd is Update by way of Begin.
func (m *model) beginAndEnd(ctx context.Context, fn func(*untorn.Tx) error) error {
	tx, err := m.e.Begin(ctx)
	must(m.t, err)
	if err := fn(tx); err != nil {
		must(m.t, tx.Rollback())
		return err
	}
	return tx.Commit()
}

func (m *model) txStep(tx *untorn.Tx) {
	switch n := m.rng.IntN(40); {
	case n < 21:
		m.txWrite(tx, m.key(), n)
	case n < 24:
		m.txCursor(tx)
	default:
		m.read(tx)
	}
}

// txWrite makes the kind of write that a number up to 21 chooses.
func (m *model) txWrite(tx *untorn.Tx, key []byte, n int) {
	switch {
	case n < 16:
		value := m.value()
		m.want[string(key)] = bytes.Clone(value)
		must(m.t, tx.Put(key, value))
		clear(key) // The transaction must have made its own copies.
		clear(value)
	case n < 20:
		delete(m.want, string(key))
		must(m.t, tx.Delete(key))
	default:
		start, end := m.bounds()
		m.deleteRange(start, end)
		must(m.t, tx.DeleteRange(start, end))
	}
}
