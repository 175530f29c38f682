package crashtest

import (
	"errors"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/simdisk"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/internal/target"
)

// Until the last commit is confirmed, rot in it passes for a torn write, and its key just goes.
func TestAnIdleSpellConfirmsTheTail(t *testing.T) {
	r, key := syncOnVolatile, []byte("key")
	disk := r.format(t, 0)
	var value simdisk.Op
	crashed := r.crashAfter(t, disk, func(e *untorn.Engine) error {
		log := disk.LogWrites()
		must(t, e.Put(key, noise[:5000]))
		for _, op := range log() {
			if op.Offset > value.Offset {
				value = op
			}
		}
		await(t, "a commit that confirms the put", func() bool { return e.Stats().Commits > 1 })
		return nil
	})
	crashed.FlipBit(value.Offset, 0)
	err := with(crashed, r.options(), func(e *untorn.Engine) error { _, err := e.Get(key); return err })
	if !errors.Is(err, untorn.ErrCorrupt) {
		t.Errorf("got %v, want ErrCorrupt", err)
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
