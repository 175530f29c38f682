package crashtest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A witness keeps the offence that would have failed a test.
type witness struct {
	testing.TB
	offence string
}

func (w *witness) Error(args ...any) { w.offence = fmt.Sprint(args...) }

// The other tests lean on the disk's guard, so it must be seen to object.
func TestTheGuardObjects(t *testing.T) {
	w, r := &witness{TB: t}, syncOnVolatile
	disk := r.format(w, 0)
	var live, freed int64
	must(t, with(disk, r.options(), func(e *untorn.Engine) error {
		freed = putAndLocate(t, disk, e, []byte("key"), noise[:4096])
		live = putAndLocate(t, disk, e, []byte("key"), noise[1:4097])
		return nil
	}))
	disk = r.crashAfter(t, disk, func(e *untorn.Engine) error { return e.Delete([]byte("missing")) })
	sb, err := superblock.Decode(disk.Peek(blockdev.BlockSize, blockdev.BlockSize))
	must(t, err)
	buf := blockdev.Alloc(blockdev.BlockSize)
	defer blockdev.Free(buf)
	objection := func(offset int64) string {
		d := disk.Crash(0)
		d.Guard()
		dev, err := d.Open(blockdev.Options{})
		must(t, err)
		w.offence = ""
		must(t, dev.Write([]blockdev.Request{{Offset: offset, Buf: buf}}))
		return w.offence
	}
	if got := objection(freed); got != "" {
		t.Errorf("a free block: %s", got)
	}
	root, err := datazone.Zone{Blocks: sb.DataBlocks()}.Parse(sb.IndexRoot)
	must(t, err)
	for want, offset := range map[string]int64{
		"a value":       live,
		"journal block": (superblock.JournalStart + int64(sb.JournalSeq)) * blockdev.BlockSize,
		"a checkpoint":  sb.DataStart()*blockdev.BlockSize + root.Address(),
	} {
		if got := objection(offset); !strings.Contains(got, want) {
			t.Errorf("got %q, want an objection about %s", got, want)
		}
	}
}

// The space map is forged to count one of two values twice, or not at all.
func TestTheGuardObjectsToASpaceMapThatDisagreesWithTheIndex(t *testing.T) {
	for want, change := range map[string]func(*datazone.Ledger, *datazone.Pointer) error{
		"freed twice": func(l *datazone.Ledger, p *datazone.Pointer) error {
			_, err := l.Release(p, nil)
			return err
		},
		"leaked": (*datazone.Ledger).Claim,
	} {
		w, r := &witness{TB: t}, syncOnVolatile
		disk := r.format(w, 0)
		must(t, with(disk, r.options(), sample("key", 2, 1000).store))
		dev, err := disk.Open(blockdev.Options{})
		must(t, err)
		sb := enginetest.Superblock(t, dev)
		reader := &datazone.Reader{Dev: dev, Zone: datazone.Zone{Start: sb.DataStart(), Blocks: sb.DataBlocks()}, Mishaps: &datazone.Mishaps{}}
		saved, ledger, err := datazone.LoadMap(reader, sb.MapRoot)
		must(t, err)
		free, err := datazone.NewSpace(ledger, saved)
		must(t, err)
		must(t, index.Walk(blobs{reader}, sb.IndexRoot, index.Visitor{Entry: func(key, pointer []byte) error {
			p, err := reader.Zone.Parse(pointer)
			if err != nil || string(key) != "key00000" {
				return err
			}
			return change(ledger, &p)
		}}))
		writer := &datazone.BlobWriter{Dev: dev, Zone: reader.Zone, Plot: free.SetAside(8)}
		saved, _, err = saved.Save(ledger, writer)
		must(t, errors.Join(err, writer.Drain()))
		writer.Close()
		sb.MapRoot = saved.Root()
		must(t, superblock.Write(dev, &sb, 0))

		disk.Guard()
		must(t, superblock.WriteLabel(dev))
		if !strings.Contains(w.offence, want) {
			t.Errorf("got %q, want an objection that a block was %s", w.offence, want)
		}
	}
}

type blobs struct{ *datazone.Reader }

func (b blobs) Load(ref, buf []byte) ([]byte, error) { return b.ReadEncoded(ref, buf) }
