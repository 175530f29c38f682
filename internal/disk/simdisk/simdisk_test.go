package simdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

const blockSize = blockdev.BlockSize

func open(t *testing.T, d *simdisk.Disk) target.Target {
	t.Helper()
	dev, err := target.Open(d.Path(), blockdev.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return dev
}

// filled is a request for one block that holds only b.
func filled(t *testing.T, block int64, b byte) []blockdev.Request {
	buf := blockdev.Alloc(blockSize)
	t.Cleanup(func() { blockdev.Free(buf) })
	copy(buf, bytes.Repeat([]byte{b}, blockSize))
	return []blockdev.Request{{Offset: block * blockSize, Buf: buf}}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fates lists what crashes make of block 0, where 2s are replacing 1s.
func fates(d *simdisk.Disk) string {
	seen := map[string]bool{}
	for seed := range uint64(500) {
		b := d.Crash(seed).Peek(0, blockSize)
		switch old, written := bytes.Count(b, []byte{1}), bytes.Count(b, []byte{2}); {
		case old == blockSize:
			seen["old"] = true
		case written == blockSize:
			seen["new"] = true
		case old+written == blockSize && old%512 == 0:
			seen["torn"] = true
		default:
			seen["garbage"] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
}

func TestEachKindOfDiskLosesWhatItMay(t *testing.T) {
	const anything = "garbage new old torn"
	for character, want := range map[simdisk.Character][]string{
		// In flight, completed, after a kill, flushed.
		simdisk.Conforming: {"new old", "new", "new", "new"},
		simdisk.Tearing:    {anything, "new", "new", "new"},
		simdisk.Volatile:   {anything, anything, anything, "new"},
	} {
		d := simdisk.New(t, simdisk.Config{Character: character})
		dev := open(t, d)
		must(t, dev.Write(filled(t, 0, 1)), dev.Flush())
		var got []string
		d.Watch(func(simdisk.Op) { got = append(got, fates(d)) })
		must(t, dev.Write(filled(t, 0, 2)))
		d.Watch(nil)
		killed := d.Kill(0)
		must(t, dev.Flush())
		got = append(got, fates(killed), fates(d))
		if !slices.Equal(got, want) {
			t.Errorf("%v: %q, want %q", character, got, want)
		}
		if killed.Peek(0, 1)[0] != 2 {
			t.Errorf("%v: a kill lost a completed write", character)
		}
	}
}

func TestFlushCoversOnlyWhatCompletedBeforeIt(t *testing.T) {
	d := simdisk.New(t, simdisk.Config{Character: simdisk.Volatile})
	dev := open(t, d)
	d.Watch(func(op simdisk.Op) {
		if op.Kind == simdisk.Flush && !op.Done {
			must(t, dev.Write(filled(t, 1, 2)))
		}
	})
	must(t, dev.Write(filled(t, 0, 2)), dev.Flush())
	if n := d.Unsettled(); n != 1 {
		t.Errorf("%d writes are unsettled, want the one that came during the flush", n)
	}
}

func TestClonesAreIndependent(t *testing.T) {
	d := simdisk.New(t, simdisk.Config{})
	d.Poke(blockSize-1, []byte{1, 2})
	c := d.Crash(0)
	d.FlipBit(blockSize-1, 2)
	c.Poke(blockSize, []byte{9})
	if got := slices.Concat(d.Peek(blockSize-1, 2), c.Peek(blockSize-1, 2)); !bytes.Equal(got, []byte{5, 2, 1, 9}) {
		t.Errorf("the disks hold %v", got)
	}
}

func TestInjectedFaultsTakeEffect(t *testing.T) {
	d := simdisk.New(t, simdisk.Config{})
	dev, log := open(t, d), d.LogWrites()
	d.Inject(simdisk.Write, 2, simdisk.Fault{Drop: true})
	must(t, dev.Write(filled(t, 0, 1)), dev.Write(filled(t, 0, 2)))
	d.Inject(simdisk.Write, 1, simdisk.Fault{Misdirect: blockSize})
	must(t, dev.Write(filled(t, 0, 3)))
	if got := d.Peek(blockSize-1, 2); !bytes.Equal(got, []byte{1, 3}) {
		t.Errorf("the disk holds %v", got)
	}
	fired, req := d.Inject(simdisk.Read, 1, simdisk.Fault{Zeros: true}), filled(t, 0, 7)
	for want := range byte(2) {
		if fired() != (want == 1) || dev.Read(req) != nil || req[0].Buf[0] != want {
			t.Errorf("read %d gave %d", want, req[0].Buf[0])
		}
	}
	d.Inject(simdisk.Flush, 1, simdisk.Fault{Fail: true})
	if err := dev.Flush(); !errors.Is(err, simdisk.ErrInjected) {
		t.Errorf("the flush gave %v", err)
	}
	if got := d.Counts(); got != (simdisk.Counts{Reads: 2, Writes: 3, Flushes: 1}) || len(log()) != 4 {
		t.Errorf("counted %+v, and logged %v", got, log())
	}
	if _, err := d.Open(blockdev.Options{}); !errors.Is(err, fault.ErrLocked) {
		t.Errorf("a second opener got %v", err)
	}
}

// A witness keeps the offences that would have failed a test.
type witness struct {
	testing.TB
	offences string
}

func (w *witness) Error(args ...any) { w.offences += fmt.Sprintln(args...) }

func TestWritesThatBreakARuleAreCaught(t *testing.T) {
	req := filled(t, 0, 1)
	for want, offend := range map[string]func(*simdisk.Disk, target.Target) error{
		"misaligned": func(_ *simdisk.Disk, dev target.Target) error {
			return dev.Write([]blockdev.Request{{Offset: 512, Buf: req[0].Buf}})
		},
		"passes the end": func(d *simdisk.Disk, dev target.Target) error { return dev.Write(filled(t, d.Size()/blockSize, 1)) },
		"overlaps":       func(_ *simdisk.Disk, dev target.Target) error { return dev.Write(slices.Repeat(req, 2)) },
		"after Close":    func(_ *simdisk.Disk, dev target.Target) error { return errors.Join(dev.Close(), dev.Read(req)) },
	} {
		w := &witness{TB: t}
		d := simdisk.New(w, simdisk.Config{})
		if err := offend(d, open(t, d)); !strings.Contains(w.offences, want) {
			t.Errorf("reported %q and returned %v, want %q", w.offences, err, want)
		}
	}
}
