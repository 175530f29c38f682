package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/memory"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// The smallest journal has 64 blocks, so it wraps and checkpoints all the time.
var formatOptions = untorn.FormatOptions{JournalSize: 256 << 10}

// Reading the machine's memory limits would take a sixth of the time of each crash state.
func init() {
	memory.Simulate(fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\n")}})
}

// A rig is a kind of disk and a mode.
type rig struct {
	character simdisk.Character
	mode      untorn.Mode
}

func (r rig) String() string { return fmt.Sprintf("%v,%v", r.character, r.mode) }

var (
	syncOnVolatile = rig{simdisk.Volatile, untorn.ModeSync}
	freeOnTearing  = rig{simdisk.Tearing, untorn.ModeFsyncFree}
	// harshRigs can do all that the other safe ones can.
	harshRigs = []rig{syncOnVolatile, freeOnTearing}
	safeRigs  = []rig{
		syncOnVolatile, freeOnTearing, {simdisk.Conforming, untorn.ModeFsyncFree},
		{simdisk.Tearing, untorn.ModeSync}, {simdisk.Conforming, untorn.ModeSync},
	}
)

// options turns the value cache off, as it would hide a block that was reused too soon.
func (r rig) options() untorn.Options {
	return untorn.Options{Mode: r.mode, Logger: enginetest.Quiet, CacheBytes: -1}
}

// format returns a disk with an empty volume. Every other seed gives one that
// takes small commits past its cache, with no flush.
func (r rig) format(tb testing.TB, seed uint64) *simdisk.Disk {
	tb.Helper()
	return r.formatSized(tb, seed, untorn.MinVolumeSize, 0)
}

func (r rig) formatSized(tb testing.TB, seed uint64, size, extraJournalBytes int64) *simdisk.Disk {
	tb.Helper()
	disk := simdisk.New(tb, simdisk.Config{Character: r.character, Size: size, Seed: seed, FUA: seed%2 == 1})
	opts := formatOptions
	opts.JournalSize += extraJournalBytes
	must(tb, at(disk, func(path string) error { return untorn.Format(tb.Context(), path, opts) }))
	return disk
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > time.Minute {
			tb.Fatalf("still waiting for %s", what)
		}
	}
}

// at puts a disk at a path for one call.
func at(disk *simdisk.Disk, do func(path string) error) error {
	path, detach := disk.Attach()
	defer detach()
	return do(path)
}

// with opens a disk's volume for one call.
func with(disk *simdisk.Disk, opts untorn.Options, do func(*untorn.Engine) error) error {
	return at(disk, func(path string) error {
		e, err := untorn.Open(path, opts)
		if err != nil {
			return err
		}
		defer e.Close() // In case do ends the test.
		return errors.Join(do(e), e.Close())
	})
}

// verify finds damage and leaks.
func verify(e *untorn.Engine) error {
	report, err := e.Verify(context.Background(), untorn.VerifyOptions{})
	// A cut may tear one superblock copy, which only a writable Open can mend.
	if d := report.Damage; len(d) == 1 && strings.HasPrefix(d[0].Detail, "superblock copy") && e.Stats().ReadOnly {
		return err
	}
	for _, d := range report.Damage {
		err = errors.Join(err, fmt.Errorf("%s damage: %s", d.Kind, d.Detail))
	}
	return err
}

// Ballast is values that nobody touches. They are zeros, which cost the disk no memory.
var (
	ballastPrefix = []byte("~")
	ballastValue  = make([]byte, 128<<10)
)

func ballastKey(n int) []byte { return fmt.Appendf(bytes.Clone(ballastPrefix), "%04d", n) }

// loadBallast fills a volume, then frees at least room bytes, and returns how many values stay.
func loadBallast(e *untorn.Engine, room int) (n int, err error) {
	for ; err == nil; n++ {
		err = e.Put(ballastKey(n), ballastValue)
	}
	if !errors.Is(err, untorn.ErrFull) {
		return 0, err
	}
	n -= 1 + (room+len(ballastValue)-1)/len(ballastValue)
	return n, e.DeleteRange(ballastKey(n), nil)
}

// deleteEverything shows that a volume, however full, can be emptied and used again.
func deleteEverything(e *untorn.Engine) error {
	if err := e.DeleteRange(nil, nil); err != nil {
		return err
	}
	if s := enginetest.SettledStats(e); s.Keys != 0 || s.Space.Live != 0 {
		return fmt.Errorf("%d keys and %d bytes outlive the deletion of everything", s.Keys, s.Space.Live)
	}
	return errors.Join(e.Put([]byte("again"), ballastValue), verify(e))
}

// A keyspace names the keys of a state.
type keyspace struct {
	keys    [][][]byte
	places  map[string][2]int
	ballast int
}

const sharedKeys = 3

// newKeyspace pads some keys up to keyBytes, with bytes that the index cannot share.
func newKeyspace(writers, keys, keyBytes int) *keyspace {
	ks := &keyspace{keys: make([][][]byte, writers+1), places: map[string][2]int{}}
	for row := range ks.keys {
		if row == writers {
			keys = sharedKeys
		}
		for i := range keys {
			key := append(fmt.Appendf(nil, "%d/%04d", row, i), noise[i:][:keyBytes*(i%4)/3]...)
			ks.keys[row], ks.places[string(key)] = append(ks.keys[row], key), [2]int{row, i}
		}
	}
	return ks
}

func (ks *keyspace) blank() state {
	s := make(state, len(ks.keys))
	for row := range s {
		s[row] = make([]value, len(ks.keys[row]))
	}
	return s
}

func (ks *keyspace) set(s state, key, b []byte) (err error) {
	if bytes.Equal(key, calmKey) {
		return nil
	}
	place, ok := ks.places[string(key)]
	if !ok {
		return fmt.Errorf("%w: nobody wrote key %.20q", errLost, key)
	}
	s[place[0]][place[1]], err = parseValue(b)
	if err != nil {
		return fmt.Errorf("%w: key %.20q has %w", errLost, key, err)
	}
	return nil
}

// read returns all that a volume holds. It only counts the ballast, which verify reads.
func (ks *keyspace) read(e *untorn.Engine) (state, error) {
	s, ballast := ks.blank(), 0
	var buf []byte
	for entry, err := range e.List(untorn.ListOptions{}) {
		if err == nil && bytes.HasPrefix(entry.Key, ballastPrefix) {
			ballast++
			continue
		}
		if err == nil {
			buf, err = e.GetInto(entry.Key, buf)
		}
		if err == nil {
			err = ks.set(s, entry.Key, buf)
		}
		if err != nil {
			return nil, err
		}
	}
	if ballast != ks.ballast {
		return nil, fmt.Errorf("%w: %d of %d untouched keys are left", errLost, ballast, ks.ballast)
	}
	return s, nil
}

// A model is what a volume should hold, where a test knows that exactly.
type model map[string]string

func sample(prefix string, keys, size int) model {
	m := model{}
	for i := range keys {
		m[fmt.Sprintf("%s%05d", prefix, i)] = string(noise[i:][:size])
	}
	return m
}

// store writes m in key order, many keys to a commit.
func (m model) store(e *untorn.Engine) error {
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(m)), 32) {
		var b untorn.Batch
		for _, key := range keys {
			b.Put([]byte(key), []byte(m[key]))
		}
		if err := e.Apply(&b); err != nil {
			return err
		}
	}
	return nil
}

func contents(e *untorn.Engine) (model, error) {
	m := model{}
	for item, err := range e.Scan(untorn.ScanOptions{}) {
		if err != nil {
			return nil, err
		}
		m[string(item.Key)] = string(item.Value)
	}
	return m, nil
}

// oneOf returns a check that a volume verifies, and holds exactly one of the models.
func oneOf(models ...model) func(*untorn.Engine) error {
	return func(e *untorn.Engine) error {
		got, err := contents(e)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(models, func(m model) bool { return maps.Equal(m, got) }) {
			return fmt.Errorf("%w: it holds %d keys, and the first model %d", errLost, len(got), len(models[0]))
		}
		return verify(e)
	}
}

// crashAfter returns what a power cut leaves once do has returned.
func (r rig) crashAfter(tb testing.TB, disk *simdisk.Disk, do func(*untorn.Engine) error) (crashed *simdisk.Disk) {
	tb.Helper()
	must(tb, with(disk, r.options(), func(e *untorn.Engine) error {
		defer func() { crashed = disk.Crash(0) }()
		return do(e)
	}))
	return crashed
}

func eachRig(t *testing.T, rigs []rig, test func(t *testing.T, r rig, seed uint64)) {
	t.Helper()
	seed := testenv.Seed(t)
	for _, r := range rigs {
		t.Run(r.String(), func(t *testing.T) { test(t, r, seed) })
	}
}

// rounds is how often to repeat a test that draws few crash states.
func rounds(n int) uint64 {
	if testing.Short() {
		return 1
	}
	return uint64(testenv.Scale(n))
}

// readIndex reads every leaf of the index, and no value.
func readIndex(e *untorn.Engine) error {
	for _, err := range e.List(untorn.ListOptions{}) {
		if err != nil {
			return err
		}
	}
	return nil
}
