package powertest

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

var errPowerCut = errors.New("power cut")

// A drive acknowledges a write once it is in its cache. With cacheWrites at 0 it
// is honest; otherwise it holds that many back from its media.
type drive struct {
	media        []byte
	cache        []blockdev.Request
	cacheWrites  int
	ignoresFlush bool
	// The power fails in this many more calls of Write, which hands its requests to onCut.
	callsLeft  int
	onCut      func([]blockdev.Request)
	unreadable func(offset int64) bool
}

func (d *drive) Size() int64  { return int64(len(d.media)) }
func (d *drive) Close() error { return nil }

func (d *drive) Read(reqs []blockdev.Request) error {
	for _, r := range reqs {
		for at := r.Offset; at < r.Offset+int64(len(r.Buf)); at += blockBytes {
			if d.unreadable != nil && d.unreadable(at) {
				return errors.New("medium error")
			}
		}
		copy(r.Buf, d.media[r.Offset:])
	}
	return nil
}

func (d *drive) Write(reqs []blockdev.Request) error {
	if d.callsLeft--; d.callsLeft == 0 {
		if d.onCut != nil {
			d.onCut(reqs)
		}
		return errPowerCut
	}
	for _, r := range reqs {
		d.cache = append(d.cache, blockdev.Request{Offset: r.Offset, Buf: slices.Clone(r.Buf)})
	}
	d.drainTo(d.cacheWrites)
	return nil
}

func (d *drive) Flush() error {
	if !d.ignoresFlush {
		d.drainTo(0)
	}
	return nil
}

func (d *drive) drainTo(n int) {
	for ; len(d.cache) > n; d.cache = d.cache[1:] {
		copy(d.media[d.cache[0].Offset:], d.cache[0].Buf)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cutAfter writes the given number of rounds to d, cuts the power in the next,
// and returns the log. The target has 7 rows.
func cutAfter(t *testing.T, d *drive, rounds int, flush bool) string {
	t.Helper()
	d.media = make([]byte, MinBytes)
	run, err := Prepare(t.Context(), d, d.Size())
	must(t, err)
	d.drainTo(0)
	d.callsLeft = rounds + 1
	var log strings.Builder
	if err := run.Write(t.Context(), &log, 0, flush); !errors.Is(err, errPowerCut) {
		t.Fatalf("writing ended with %v", err)
	}
	return log.String()
}

func verify(t *testing.T, d *drive, log string) (Result, error) {
	t.Helper()
	run, err := Find(d)
	must(t, err)
	return run.Verify(t.Context(), strings.NewReader(log))
}

func expect(t *testing.T, d *drive, log string, acknowledged int, lost, torn uint64) {
	t.Helper()
	want := Result{Acknowledged: uint64(acknowledged), Checked: 7 * lanes, Lost: lost, Torn: torn}
	if got, err := verify(t, d, log); err != nil || got != want {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}

func TestPowerCuts(t *testing.T) {
	random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	for range testenv.Scale(20) {
		rounds := 4 + random.IntN(20) // in the first lap, and after several
		acknowledged := rounds * lanes

		// An honest drive may keep or drop each write that is in flight.
		honest := &drive{}
		honest.onCut = func(reqs []blockdev.Request) {
			for _, r := range reqs {
				copy(honest.media[r.Offset:], r.Buf[:blockBytes*random.IntN(2)])
			}
		}
		expect(t, honest, cutAfter(t, honest, rounds, false), acknowledged, 0, 0)

		held := 1 + random.IntN(100)
		caching := &drive{cacheWrites: held}
		expect(t, caching, cutAfter(t, caching, rounds, false), acknowledged, uint64(held), 0)
		caching = &drive{cacheWrites: held}
		expect(t, caching, cutAfter(t, caching, rounds, true), acknowledged, 0, 0)
		deaf := &drive{cacheWrites: held, ignoresFlush: true}
		expect(t, deaf, cutAfter(t, deaf, rounds, true), acknowledged, uint64(held), 0)

		tearing, tears := &drive{}, 1+random.IntN(lanes)
		tearing.onCut = func(reqs []blockdev.Request) {
			for _, r := range reqs[:tears] {
				sector := int64(random.IntN(8)) * sectorBytes
				copy(tearing.media[r.Offset+sector:], r.Buf[sector:][:sectorBytes])
			}
		}
		expect(t, tearing, cutAfter(t, tearing, rounds, false), acknowledged, 0, uint64(tears))
	}
}

func TestWritesInFlightAreNotNeighbours(t *testing.T) {
	d := &drive{}
	d.onCut = func(reqs []blockdev.Request) {
		for i := 1; i < lanes; i++ {
			if reqs[i].Offset-reqs[i-1].Offset < 2*blockBytes || len(reqs[i].Buf) != blockBytes {
				t.Errorf("writes at %d and %d could merge", reqs[i-1].Offset, reqs[i].Offset)
			}
		}
	}
	cutAfter(t, d, 9, false)
}

func TestDamage(t *testing.T) {
	d := &drive{}
	log := cutAfter(t, d, 3, false)
	copy(d.media[slotOffset(1):][:blockBytes], d.media[slotOffset(2):]) // misdirected
	d.media[slotOffset(9)+700] ^= 1
	d.unreadable = func(offset int64) bool { return offset == slotOffset(20) }
	expect(t, d, log, 3*lanes, 0, 3)

	d.unreadable = func(offset int64) bool { return offset > 0 }
	if got, err := verify(t, d, log); err == nil {
		t.Errorf("a drive that reads nothing gave %+v", got)
	}
}

func TestLogs(t *testing.T) {
	d := &drive{}
	log := cutAfter(t, d, 5, false)
	for _, captured := range []string{
		strings.ReplaceAll(log, "\n", "\r\n"),
		"login: " + strings.Repeat("x", 100_000) + "\n" + strings.ReplaceAll(log, "run", "[12:00:01] run") + "Connection closed",
		strings.Join(strings.Split(log, ""), "\x00"),
		log + log[:len("run 0123456789abcdef acknowledged ")] + "999",
	} {
		expect(t, d, captured, 5*lanes, 0, 0)
	}

	// The fifth round's blocks vouch for the fourth, though the log ends at the first.
	firstLine, _, _ := strings.Cut(log, "\n")
	run, err := Find(d)
	must(t, err)
	slot := run.slotOf(3*lanes + 1)
	run.fill(d.media[slotOffset(slot):], slot, 0)
	expect(t, d, firstLine, 4*lanes, 1, 0)

	for captured, want := range map[string]string{"": "no acknowledged write", cutAfter(t, &drive{}, 1, false): "do not belong together"} {
		if _, err := verify(t, d, captured); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFind(t *testing.T) {
	d := &drive{media: make([]byte, 2*MinBytes)}
	if _, err := Find(d); !errors.Is(err, ErrNoRun) {
		t.Errorf("on zeros: %v", err)
	}
	run, err := Prepare(t.Context(), d, d.Size())
	must(t, err)
	if _, err := Find(&drive{media: d.media[:MinBytes]}); err == nil {
		t.Error("a run was found on half of its target")
	}
	d.media[24] ^= 1
	if _, err := Find(d); !errors.Is(err, ErrNoRun) {
		t.Errorf("with a damaged header: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := run.Write(ctx, new(bytes.Buffer), 0, false); !errors.Is(err, context.Canceled) {
		t.Errorf("after Ctrl-C: %v", err)
	}
}
