package erasetest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/base/clock"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var must = enginetest.Must

// A marked is a volume whose every key and value bears a mark of its own. It belongs to one goroutine.
type marked struct {
	t     *testing.T
	rng   *rand.Rand
	disk  *simdisk.Disk
	opts  untorn.Options
	e     *untorn.Engine
	clock *enginetest.Clock

	// A key is padded with up to padding bytes, and a value has up to one of the sizes.
	padding int
	sizes   []int
	// keys lists the live keys, and some that are gone. live has each live key's value.
	keys []string
	live map[string][]byte
	// gone says what each mark was on that may no longer be found.
	gone      map[uint64]string
	lastID    uint64
	unguarded bool
}

func newMarked(t *testing.T, seed uint64, cfg simdisk.Config, opts untorn.Options) *marked {
	cfg.Seed = seed
	m := &marked{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)), disk: simdisk.New(t, cfg), opts: opts,
		sizes: []int{32, 128, 1000, 5000, 40_000}, live: map[string][]byte{}, gone: map[uint64]string{},
	}
	must(t, untorn.Format(t.Context(), m.disk.Path(), untorn.FormatOptions{Size: untorn.MinVolumeSize, JournalSize: 512 << 10}))
	m.clock = enginetest.NewClock()
	m.disk.Guard()
	m.open()
	return m
}

func (m *marked) open() {
	m.t.Cleanup(clock.Simulate(m.disk.Path(), m.clock))
	m.e = enginetest.Open(m.t, m.disk.Path(), m.opts)
}

// newKey starts with random bytes, since the index stores a key without the start that it shares
// with its neighbour, and that would hide a mark from the search.
func (m *marked) newKey() string {
	m.lastID++
	key := binary.BigEndian.AppendUint64(nil, m.rng.Uint64()>>1)
	key = append(key, enginetest.Mark(m.lastID, enginetest.MarkBytes)...)
	return string(append(key, make([]byte, m.rng.IntN(m.padding+1))...))
}

func (m *marked) newValue() []byte {
	m.lastID++
	return enginetest.Mark(m.lastID, enginetest.MarkBytes+m.rng.IntN(m.sizes[m.rng.IntN(len(m.sizes))]))
}

func (m *marked) noteGone(what string, marked []byte) {
	for id := range enginetest.MarksIn(marked) {
		m.gone[id] = fmt.Sprintf("%s of %d bytes", what, len(marked))
	}
}

func (m *marked) stored(key string, value []byte) {
	if old, ok := m.live[key]; ok {
		m.noteGone("an overwritten value", old)
	} else {
		m.keys = append(m.keys, key)
	}
	m.live[key] = value
}

func (m *marked) deleted(key string) {
	m.noteGone("a deleted key", []byte(key))
	m.noteGone("a deleted value", m.live[key])
	delete(m.live, key)
}

// liveKey returns a random one. There must be one.
func (m *marked) liveKey() string {
	for {
		i := m.rng.IntN(len(m.keys))
		if key := m.keys[i]; m.live[key] != nil {
			return key
		}
		m.keys[i], m.keys = m.keys[len(m.keys)-1], m.keys[:len(m.keys)-1]
	}
}

// put stores new values under the keys, in one batch. It says whether they fitted.
func (m *marked) put(keys ...string) bool {
	var b untorn.Batch
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = m.newValue()
		b.Put([]byte(key), values[i])
	}
	err := m.e.Apply(&b)
	if errors.Is(err, untorn.ErrFull) {
		return false
	}
	must(m.t, err)
	for i, key := range keys {
		m.stored(key, values[i])
	}
	return true
}

func times(n int, key func() string) (keys []string) {
	for range n {
		keys = append(keys, key())
	}
	return keys
}

// load adds up to this many keys, and stops early if the volume is full.
func (m *marked) load(keys int) {
	for step := 40; step > 0 && keys > 0; {
		if m.put(times(min(step, keys), m.newKey)...) {
			keys -= step
		} else {
			step /= 3
		}
	}
}

func (m *marked) delete(keys ...string) {
	var b untorn.Batch
	for _, key := range keys {
		b.Delete([]byte(key))
	}
	must(m.t, m.e.Apply(&b))
	for _, key := range keys {
		m.deleted(key)
	}
}

// deleteRange deletes about this share of the keys. The range starts at a key, so its bound bears a mark.
func (m *marked) deleteRange(share float64) {
	start := m.liveKey()
	end := binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64([]byte(start))+1+uint64(share*(1<<63)))
	must(m.t, m.e.DeleteRange([]byte(start), end))
	for key := range m.live {
		if key >= start && key < string(end) {
			m.deleted(key)
		}
	}
}

// expire gives a key a value that expires, and lets that time pass. The reaper is not woken.
func (m *marked) expire(key string) {
	value := m.newValue()
	err := m.e.PutUntil([]byte(key), value, m.clock.In(time.Minute))
	if errors.Is(err, untorn.ErrFull) {
		return
	}
	must(m.t, err)
	m.clock.Pass(2 * time.Minute)
	m.stored(key, value)
	m.deleted(key)
}

// churn makes this many random calls.
func (m *marked) churn(calls int) {
	for range calls {
		few := 1 + m.rng.IntN(2)*m.rng.IntN(20)
		switch n := m.rng.IntN(40); {
		case n < 10 || len(m.live) == 0:
			m.put(times(few, m.newKey)...)
		case n < 28:
			m.put(times(few, m.liveKey)...)
		case n < 32:
			m.expire(m.liveKey())
		case n < 39:
			m.delete(times(few, m.liveKey)...)
		default:
			m.deleteRange(m.rng.Float64() / 10)
		}
	}
}

// left returns those of some marks that a power cut now would leave on the disk.
func (m *marked) left(marks map[uint64]string) (found []string) {
	disk := m.disk.Crash(m.rng.Uint64())
	for id, offset := range enginetest.MarksIn(disk.Peek(0, int(disk.Size()))) {
		if what, ok := marks[id]; ok {
			found = append(found, fmt.Sprintf("%s is in block %d, which starts with %q", what, offset/4096, disk.Peek(int64(offset)&^4095, 8)))
		}
	}
	return found
}

func (m *marked) wantErased(marks map[uint64]string) {
	m.t.Helper()
	if found := m.left(marks); len(found) > 0 {
		m.t.Fatalf("%d of %d marks are left:\n%s", len(found), len(marks), strings.Join(found[:min(len(found), 5)], "\n"))
	}
}

// wantTraces makes sure that a scrub has something to erase, and that the search can find it.
func (m *marked) wantTraces() {
	m.t.Helper()
	if len(m.left(m.gone)) == 0 {
		m.t.Fatalf("none of %d marks is on the disk, even before a scrub", len(m.gone))
	}
}

func (m *marked) wantIntact() {
	m.t.Helper()
	want := map[string]string{}
	for key, value := range m.live {
		want[key] = string(value)
	}
	enginetest.WantEverything(m.t, m.e, want)
}

// scrub checks that a scrub erases all that is gone, and nothing else.
func (m *marked) scrub() {
	m.t.Helper()
	m.wantTraces()
	must(m.t, m.e.Scrub(m.t.Context(), untorn.ScrubOptions{}))
	m.wantErased(m.gone)
	m.wantIntact()
}

// start runs a scrub beside the test.
func (m *marked) start(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- m.e.Scrub(ctx, untorn.ScrubOptions{}) }()
	return done
}

// crash goes on with what a power cut leaves.
func (m *marked) crash() {
	crashed := m.disk.Crash(m.rng.Uint64())
	must(m.t, m.e.Close())
	if m.disk = crashed; !m.unguarded {
		m.disk.Guard()
	}
	m.open()
}

// dropGuard is for a large index, all of which the disk's guard would read at each checkpoint.
func (m *marked) dropGuard() {
	m.unguarded = true
	m.crash()
}
