package crashtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// putAndLocate returns the offset of a value that has blocks to itself.
func putAndLocate(t *testing.T, disk *simdisk.Disk, e *untorn.Engine, key, b []byte) (offset int64) {
	t.Helper()
	log := disk.LogWrites()
	must(t, e.Put(key, b))
	for _, op := range log() {
		offset = max(offset, op.Offset) // The data zone follows the journal.
	}
	return offset
}

func get(key []byte) func(*untorn.Engine) error {
	return func(e *untorn.Engine) error {
		_, err := e.Get(key)
		return err
	}
}

// Until the last commit is confirmed, rot in it passes for a torn write, and its key just goes.
func TestAnIdleSpellConfirmsTheTail(t *testing.T) {
	r, key, offset := syncOnVolatile, []byte("key"), int64(0)
	disk := r.format(t, 0)
	crashed := r.crashAfter(t, disk, func(e *untorn.Engine) error {
		offset = putAndLocate(t, disk, e, key, noise[:4096])
		await(t, "a commit that confirms the put", func() bool { return e.Stats().Commits > 1 })
		return nil
	})
	crashed.FlipBit(offset, 0)
	if err := with(crashed, r.options(), get(key)); !errors.Is(err, untorn.ErrCorrupt) {
		t.Errorf("got %v, want ErrCorrupt", err)
	}
}

// A value that cannot be read is not a torn one: it may have been acknowledged.
func TestAnUnreadableValueDoesNotEndTheLog(t *testing.T) {
	r, key, offset := syncOnVolatile, []byte("key"), int64(0)
	disk := r.format(t, 0)
	crashed := r.crashAfter(t, disk, func(e *untorn.Engine) error {
		offset = putAndLocate(t, disk, e, key, noise[:4096])
		return nil
	})
	crashed.Intercept(func(op simdisk.Op) simdisk.Fault {
		return simdisk.Fault{Fail: op.Kind == simdisk.Read && op.Offset == offset}
	})
	if err := with(crashed, r.options(), get(key)); !errors.Is(err, simdisk.ErrInjected) {
		t.Errorf("got %v, want the read's error", err)
	}
	crashed.Intercept(nil)
	must(t, with(crashed, r.options(), oneOf(model{string(key): string(noise[:4096])})))
}

// All values of one length that end in their own CRC have the same CRC. If that were
// the hash, an older one would pass for the value whose write was lost.
func TestALostValueThatEndsInItsOwnCRCIsNoticed(t *testing.T) {
	for _, polynomial := range []uint32{crc32.Castagnoli, crc32.IEEE} {
		sealed := func(b []byte) []byte {
			return binary.LittleEndian.AppendUint32(bytes.Clone(b), crc32.Checksum(b, crc32.MakeTable(polynomial)))
		}
		disk, key := syncOnVolatile.format(t, 0), []byte("key")
		err := with(disk, syncOnVolatile.options(), func(e *untorn.Engine) error {
			disk.Poke(putAndLocate(t, disk, e, key, sealed(noise[:4092])), sealed(noise[1:4093]))
			return get(key)(e)
		})
		if !errors.Is(err, untorn.ErrCorrupt) {
			t.Errorf("got %v, want ErrCorrupt", err)
		}
	}
}

func TestOpenAfterCloseDoesNotScanTheJournal(t *testing.T) {
	r := syncOnVolatile
	disk := r.format(t, 0)
	crashed := r.crashAfter(t, disk, sample("", 100, 100).store)
	for d, scans := range map[*simdisk.Disk]bool{disk: false, crashed: true} {
		must(t, with(d, r.options(), func(e *untorn.Engine) error {
			if read := int64(e.Stats().BytesRead); read >= formatOptions.JournalSize != scans {
				t.Errorf("Open read %d bytes, with a journal of %d; it had crashed: %v", read, formatOptions.JournalSize, scans)
			}
			return nil
		}))
	}
}

// A pageCache serves reads from pages that never reached the device, until it is dropped.
type pageCache struct {
	target.Target
	pages target.Target
}

func (c *pageCache) Read(reqs []blockdev.Request) error { return c.pages.Read(reqs) }

func (c *pageCache) DropCache() error {
	c.pages = c.Target
	return nil
}

// After a failed flush, Linux keeps the pages that it could not write, and calls them clean.
func TestOpenDistrustsThePageCache(t *testing.T) {
	r, held := syncOnVolatile, sample("held", 10, 100)
	device := r.format(t, 0)
	must(t, with(device, r.options(), held.store))
	pages, err := r.crashAfter(t, device.Crash(0), sample("ghost", 10, 100).store).Open(blockdev.Options{})
	must(t, err)
	path := device.Path()
	defer target.Simulate(path, target.Simulation{Open: func(opts blockdev.Options) (target.Target, error) {
		dev, err := device.Open(opts)
		return &pageCache{dev, pages}, err
	}})()
	e, err := untorn.Open(path, r.options())
	must(t, err)
	must(t, errors.Join(oneOf(held)(e), e.Close()))
}

// One copy is often bad or older after a cut. Whichever it is, the next Open must
// not touch the other, or what only that one reaches, until it has mended the first.
func TestCrashWhileMendingASuperblockCopy(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		held := sample("held", 20, 2000)
		for _, block := range superblock.CopyBlocks {
			offset := block * blockdev.BlockSize
			disk := r.format(t, seed)
			var older []byte
			must(t, with(disk, r.options(), func(e *untorn.Engine) error {
				defer func() { older = disk.Peek(offset, blockdev.BlockSize) }()
				return held.store(e)
			}))
			for _, stale := range [][]byte{older, noise[:512]} {
				d := disk.Crash(seed)
				d.Poke(offset, stale)
				d.Guard()
				cuts, err := cutter{}.during(d, seed, func() error { return with(d, r.options(), oneOf(held)) })
				for _, c := range cuts {
					err = errors.Join(err, with(c.disk, r.options(), oneOf(held)))
				}
				must(t, err)
			}
		}
	})
}

// The lock of a killed process can outlive it for a moment.
func TestOpenOutwaitsALingeringLock(t *testing.T) {
	path := enginetest.Path(t)
	enginetest.Close(t, enginetest.Open(t, path, untorn.Options{}))
	holder, err := blockdev.Open(path, blockdev.Options{})
	must(t, err)
	time.AfterFunc(30*time.Millisecond, func() { _ = holder.Close() })
	enginetest.Open(t, path, untorn.Options{})
}
