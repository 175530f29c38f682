package modeltest

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// These are the model's steps for cursors, counts and reads of many keys.

func (m *model) scanOptions() untorn.ScanOptions {
	opts := untorn.ScanOptions{Prefix: m.key()[:m.rng.IntN(2)], Reverse: m.rng.IntN(2) == 0, Limit: m.rng.IntN(3) * m.rng.IntN(30)}
	if m.rng.IntN(2) == 0 {
		opts.Start, opts.End = m.bounds()
	}
	return opts
}

// keysIn returns the keys within the bounds of some options, in ascending order.
func (m *model) keysIn(opts untorn.ScanOptions) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.want)), func(key string) bool {
		return !strings.HasPrefix(key, string(opts.Prefix)) || key < string(opts.Start) || opts.End != nil && key >= string(opts.End)
	})
}

func (m *model) count(r untorn.Reader) {
	opts := m.scanOptions()
	want := len(m.keysIn(opts))
	if opts.Limit > 0 {
		want = min(want, opts.Limit)
	}
	if got, err := r.Count(opts); err != nil || got != int64(want) {
		m.t.Fatalf("Count(%+v) = %d, %v; want %d", opts, got, err, want)
	}
}

func (m *model) getMany(r untorn.Reader) {
	keys := make([][]byte, m.rng.IntN(3)*m.rng.IntN(90))
	for i := range keys {
		if m.rng.IntN(50) > 0 {
			keys[i] = m.key()
		}
	}
	done := 0
	for item, err := range r.GetMany(keys) {
		want, found := m.want[string(keys[done])]
		right := found && err == nil && item.Value != nil && bytes.Equal(item.Value, want) ||
			!found && errors.Is(err, map[bool]error{true: untorn.ErrEmptyKey, false: untorn.ErrNotFound}[len(keys[done]) == 0])
		if !right || !bytes.Equal(item.Key, keys[done]) {
			m.t.Fatalf("GetMany has %d bytes and %v for key %d, %.20q; want %d bytes, found %v", len(item.Value), err, done, keys[done], len(want), found)
		}
		clear(item.Value) // It is the caller's.
		done++
	}
	if done != len(keys) {
		m.t.Fatalf("GetMany gave %d items for %d keys", done, len(keys))
	}
}

// A modelCursor is where a cursor should be: at a key, or with an empty one off an end.
type modelCursor struct {
	*untorn.Cursor
	keys            []string
	at              string
	moved, offFront bool
}

// arrive notes that the cursor should now be at the i-th key, which may be off either end.
func (c *modelCursor) arrive(i int) {
	c.at, c.moved, c.offFront = "", true, i < 0
	if i >= 0 && i < len(c.keys) {
		c.at = c.keys[i]
	}
}

func (c *modelCursor) step(reverse bool) bool {
	i, found := slices.BinarySearch(c.keys, c.at)
	switch off := c.at == ""; {
	case off && c.moved && c.offFront == reverse:
	case off && reverse:
		c.arrive(len(c.keys) - 1)
	case reverse:
		c.arrive(i - 1)
	case found:
		c.arrive(i + 1)
	default:
		c.arrive(i)
	}
	if reverse {
		return c.Prev()
	}
	return c.Next()
}

// cursor makes random moves. Now and then it calls write, which must change m.want only if the cursor should see that.
func (m *model) cursor(r untorn.Reader, write func(near []byte)) {
	opts := m.scanOptions()
	c := modelCursor{Cursor: r.Cursor(opts), keys: m.keysIn(opts)}
	defer func() { must(m.t, c.Close()) }()
	for range m.rng.IntN(12) {
		var ok bool
		steps, reverse, valueShare := 0, m.rng.IntN(2) == 0, m.rng.IntN(3)
		switch m.rng.IntN(8) {
		case 0:
			c.arrive(0)
			ok = c.First()
		case 1:
			c.arrive(len(c.keys) - 1)
			ok = c.Last()
		case 2, 3:
			key := m.key()
			if i, _ := slices.BinarySearch(c.keys, c.at); m.rng.IntN(2) == 0 && i < len(c.keys) { // A short way on.
				key = []byte(c.keys[min(i+m.rng.IntN(5), len(c.keys)-1)])
			}
			i, _ := slices.BinarySearch(c.keys, string(key))
			c.arrive(i)
			ok = c.Seek(key)
			clear(key)
		default:
			ok, steps = c.step(reverse), m.rng.IntN(1<<m.rng.IntN(11))
		}
		for ; ; steps-- {
			if ok != (c.at != "") || string(c.Key()) != c.at || c.Err() != nil {
				m.t.Fatalf("a cursor of %+v is at %.20q (%v, %v), want %.20q", opts, c.Key(), ok, c.Err(), c.at)
			}
			if write != nil && m.rng.IntN(4+steps) == 0 {
				write([]byte(c.at))
				c.keys = m.keysIn(opts)
			}
			if m.rng.IntN(2) < valueShare {
				m.wantCursorValue(&c)
			}
			if steps == 0 || !ok {
				break
			}
			ok = c.step(reverse)
		}
	}
}

func (m *model) wantCursorValue(c *modelCursor) {
	got, err := c.Value()
	want, found := m.want[c.at]
	if found && (err != nil || got == nil || !bytes.Equal(got, want)) || !found && !errors.Is(err, untorn.ErrNotFound) {
		m.t.Fatalf("a cursor has %d bytes and %v at %.20q; want %d bytes, found %v", len(got), err, c.at, len(want), found)
	}
}

// txCursor moves a cursor while its transaction writes under it.
func (m *model) txCursor(tx *untorn.Tx) {
	m.cursor(tx, func(near []byte) {
		if len(near) == 0 || m.rng.IntN(2) == 0 {
			near = m.key()
		}
		m.txWrite(tx, near, 11+m.rng.IntN(10))
	})
}

// The keys here are many and long, and the index has little memory. So a cursor meets the buffer, the frozen
// buffer of a checkpoint, runs and leaves, and range deletes that only hide their keys.
func TestCursorsAgreeWithTheModelOverEveryTier(t *testing.T) {
	enginetest.FlattenSooner(t)
	seed := testenv.Seed(t)
	for name, cacheBytes := range map[string]int64{"cached": 0, "uncached": -1} {
		t.Run(name, func(t *testing.T) {
			opts := untorn.Options{IndexBytes: 512 << 10, CacheBytes: cacheBytes, MaxSize: 1 << 30, Assume: enginetest.AssumeAll}
			m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), path: enginetest.Path(t), opts: opts, want: map[string][]byte{}, scattered: true}
			m.clock = enginetest.SimulateClock(t, m.path)
			m.e = enginetest.Open(t, m.path, opts)
			rounds := testenv.Scale(24)
			if testing.Short() {
				rounds /= 4
			}
			for round := range rounds {
				m.scatter(map[bool]int{true: 4000, false: 300}[round%8 == 0])
				checkpoint := make(chan error, 1)
				go func() { checkpoint <- enginetest.Checkpoint(m.e) }()
				m.scatter(50)
				for range 3 {
					m.cursor(m.e, nil)
					m.read(m.e)
					m.snapshot()
				}
				m.putUntil()
				m.passTime()
				m.update()
				must(t, <-checkpoint)
			}
			m.reopen()
		})
	}
}

// scatter puts and deletes some keys, and now and then deletes a range.
func (m *model) scatter(keys int) {
	var b untorn.Batch
	if m.rng.IntN(6) == 0 {
		start, end := m.bounds()
		b.DeleteRange(start, end)
		m.deleteRange(start, end)
	}
	for range keys {
		if key := m.key(); m.rng.IntN(5) == 0 {
			b.Delete(key)
			delete(m.want, string(key))
		} else {
			m.want[string(key)] = m.value()
			b.Put(key, m.want[string(key)])
		}
	}
	must(m.t, m.e.Apply(&b))
}
