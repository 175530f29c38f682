package modeltest

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// TestModel replays one random list of operations under each set of options, and
// compares every answer with a sorted map's.
func TestModel(t *testing.T) {
	seed := testenv.Seed(t)
	for name, opts := range map[string]untorn.Options{
		"sync":         {Mode: untorn.ModeSync},
		"assumed":      {Assume: enginetest.AssumeAll},
		"growing":      {Assume: enginetest.AssumeAll, MaxSize: 1 << 30},
		"discarding":   {Discard: true},
		"aio":          {Assume: enginetest.AssumeAll, CacheBytes: -1},
		"pread":        {Assume: enginetest.AssumeAll, DisableIOUring: true},
		"small memory": {Assume: enginetest.AssumeAll, CacheBytes: 256 << 10, IndexBytes: 16 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), path: enginetest.Path(t), opts: opts, want: map[string][]byte{}}
			if opts.Discard { // Only a device takes discards.
				m.path = simdisk.New(t, simdisk.Config{Size: 64 << 20}).Path()
				must(t, untorn.Format(t.Context(), m.path, untorn.FormatOptions{Size: untorn.MinVolumeSize}))
			}
			if name == "aio" {
				enginetest.RefuseIOUring(t, m.path)
			}
			m.clock = enginetest.SimulateClock(t, m.path)
			m.e = enginetest.Open(t, m.path, opts)
			for range testenv.Scale(3000) {
				m.step()
			}
			m.reopen()
		})
	}
}

type model struct {
	t    *testing.T
	rng  *rand.Rand
	path string
	opts untorn.Options
	e    *untorn.Engine
	// clock moves only when a step moves it. want lacks the keys that have expired by it.
	clock *enginetest.Clock
	want  map[string][]byte
	// snapshots are open, each with what it should show.
	snapshots []modelSnapshot
	// scattered asks for many long keys, and small values.
	scattered bool
	// states belongs to stateOf.
	states []any
}

// key is short and from a small alphabet, so that keys collide and nest.
func (m *model) key() []byte {
	var key []byte
	for range 1 + m.rng.IntN(4) {
		key = append(key, "ab/\x00\xff"[m.rng.IntN(5)])
	}
	if m.scattered {
		return append(append(key, byte(m.rng.IntN(16))*17), bytes.Repeat([]byte{0xff}, 150)...)
	}
	if m.rng.IntN(8) == 0 {
		key = append(key, bytes.Repeat([]byte{'x'}, m.rng.IntN(3)*2046)...)
	}
	return key
}

func (m *model) value() []byte {
	sizes := []int{0, 1, 100, 300, 2100, 4095, 4096, 4097, 9000, 40000}
	if m.scattered {
		sizes = sizes[:4]
	}
	return enginetest.Value(m.rng.Uint64(), sizes[m.rng.IntN(len(sizes))])
}

func (m *model) bounds() (start, end []byte) {
	start = m.key()
	switch m.rng.IntN(20) {
	case 0:
		return start, nil
	case 1:
		return nil, start
	case 2:
		return start, m.key()
	}
	return start, append(bytes.Clone(start[:min(len(start), 4)]), 'b')
}

func (m *model) deleteRange(start, end []byte) {
	maps.DeleteFunc(m.want, func(key string, _ []byte) bool { return key >= string(start) && (end == nil || key < string(end)) })
}

func init() {
	addOperation(60, func(m *model) {
		key, value := m.key(), m.value()
		must(m.t, m.e.Put(key, value))
		m.want[string(key)] = value
	})
	addOperation(20, func(m *model) {
		key := m.key()
		must(m.t, m.e.Delete(key))
		delete(m.want, string(key))
	})
	addOperation(6, func(m *model) {
		start, end := m.bounds()
		must(m.t, m.e.DeleteRange(start, end))
		m.deleteRange(start, end)
	})
	addOperation(10, (*model).putAsync)
	addOperation(20, (*model).batch)
	addOperation(20, (*model).update)
	addOperation(20, (*model).snapshot)
	addOperation(20, func(m *model) { m.read(m.e) })
	addOperation(53, func(m *model) { m.get(m.e, m.key()) })
	addOperation(29, func(m *model) { m.list(m.e) })
	addOperation(1, (*model).resize)
	addOperation(1, (*model).reopen)
	addReopenHooks(func(m *model) { m.snapshots = nil }, (*model).wantEverything)
}

// resize grows the volume a little, or passes a large value through it. That makes it
// grow by itself, or leaves a run to discard.
func (m *model) resize() {
	if m.rng.IntN(2) == 0 && m.opts.MaxSize == 0 {
		size := min(m.e.Stats().Space.Total+m.rng.Int64N(6<<20), 64<<20)
		must(m.t, m.e.Grow(m.t.Context(), untorn.GrowOptions{Size: size}))
		return
	}
	size := 5 << 20
	if m.opts.MaxSize > 0 {
		size += m.rng.IntN(untorn.MaxValueSize - size)
	}
	if m.opts.MaxSize > 0 || m.opts.Discard {
		must(m.t, m.e.Put([]byte("large"), make([]byte, size)))
		must(m.t, m.e.Delete([]byte("large")))
	}
}

func (m *model) putAsync() {
	writes := m.e.NewWriteGroup()
	for range m.rng.IntN(20) {
		key, value := m.key(), m.value()
		if m.rng.IntN(5) == 0 {
			delete(m.want, string(key))
			writes.DeleteAsync(key)
		} else {
			m.want[string(key)] = bytes.Clone(value)
			writes.PutAsync(key, value)
		}
		clear(key) // The engine must have made its own copies.
		clear(value)
	}
	must(m.t, writes.Wait())
}

func (m *model) batch() {
	var b untorn.Batch
	for range m.rng.IntN(12) {
		switch key, n := m.key(), m.rng.IntN(20); {
		case n < 14:
			m.want[string(key)] = m.value()
			b.Put(key, m.want[string(key)])
		case n < 19:
			delete(m.want, string(key))
			b.Delete(key)
		default:
			start, end := m.bounds()
			m.deleteRange(start, end)
			b.DeleteRange(start, end)
		}
	}
	// Many puts in key order go into the index together.
	if prefix := m.key(); m.rng.IntN(4) == 0 {
		for n := m.rng.IntN(3); n < 60; n += 1 + m.rng.IntN(2) {
			key := slices.Concat(prefix[:min(len(prefix), 2)], []byte{byte(n)})
			m.want[string(key)] = enginetest.Value(m.rng.Uint64(), m.rng.IntN(100))
			b.Put(key, m.want[string(key)])
		}
	}
	// Now and then the batch is longer than the journal, which must grow for it.
	if journal := m.e.Stats().Space.Journal; m.opts.MaxSize > 0 && journal < 8<<20 && m.rng.IntN(40) == 0 {
		for absent := bytes.Repeat([]byte{'z'}, untorn.MaxKeySize); b.Size() < journal; {
			b.Delete(absent)
		}
	}
	must(m.t, m.e.Apply(&b))
}

func (m *model) get(r untorn.Reader, key []byte) {
	got, err := r.Get(key)
	want, found := m.want[string(key)]
	if found && (err != nil || got == nil || !bytes.Equal(got, want)) || !found && !errors.Is(err, untorn.ErrNotFound) {
		m.t.Fatalf("Get(%.20q) = %d bytes, %v; want %d bytes, found %v", key, len(got), err, len(want), found)
	}
	clear(got) // It is the caller's.
}

func (m *model) list(r untorn.Reader) {
	opts := untorn.ListOptions{Reverse: m.rng.IntN(2) == 0, Limit: m.rng.IntN(3) * m.rng.IntN(100)}
	opts.Prefix = m.key()[:m.rng.IntN(2)]
	opts.Delimiter = []byte([]string{"", "", "/", "a/"}[m.rng.IntN(4)])
	if m.rng.IntN(2) == 0 {
		opts.After = m.key()
	}
	if want, got := m.wantList(opts), enginetest.List(m.t, r, opts); !reflect.DeepEqual(want, got) {
		m.t.Fatalf("List(%+v) (-want +got):\n%s", opts, cmp.Diff(want, got))
	}
}

func (m *model) wantList(opts untorn.ListOptions) (entries []untorn.Entry) {
	keys := slices.Sorted(maps.Keys(m.want))
	direction := 1
	if opts.Reverse {
		slices.Reverse(keys)
		direction = -1
	}
	last := opts.After
	for _, key := range keys {
		rest, ok := strings.CutPrefix(key, string(opts.Prefix))
		entry := untorn.Entry{Key: []byte(key), Size: int64(len(m.want[key])), Expires: expiryOf(m.want[key])}
		if at := strings.Index(rest, string(opts.Delimiter)); len(opts.Delimiter) > 0 && at >= 0 && ok {
			entry = untorn.Entry{Key: entry.Key[:len(opts.Prefix)+at+len(opts.Delimiter)], IsPrefix: true}
		}
		if ok && (last == nil || bytes.Compare(entry.Key, last) == direction) && (opts.Limit == 0 || len(entries) < opts.Limit) {
			entries, last = append(entries, entry), entry.Key
		}
	}
	return entries
}

func (m *model) reopen() {
	m.run(beforeClose)
	enginetest.Close(m.t, m.e)
	m.e = enginetest.Open(m.t, m.path, m.opts)
	m.run(afterOpen)
}

func init() { enginetest.SettleSooner() }

// wantEverything checks every key, and the totals.
func (m *model) wantEverything() {
	var keyBytes, valueBytes int64
	for key, value := range m.want {
		m.get(m.e, []byte(key))
		keyBytes, valueBytes = keyBytes+int64(len(key)), valueBytes+int64(len(value))
	}
	if s := enginetest.SettledStats(m.e); s.Keys != int64(len(m.want)) || s.KeyBytes != keyBytes || s.ValueBytes != valueBytes {
		m.t.Fatalf("Stats has %d keys of %d bytes with %d; want %d, %d, %d", s.Keys, s.KeyBytes, s.ValueBytes, len(m.want), keyBytes, valueBytes)
	}
}
