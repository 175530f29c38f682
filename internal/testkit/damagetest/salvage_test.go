package damagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

const lastBlock = superblock.MinBlocks - 1

func wipe(disk *simdisk.Disk, from, blocks int64) {
	disk.Poke(from*blockSize, make([]byte, blocks*blockSize))
}

// checkpointed is true of the keys that the standard volume's last session did not write.
func checkpointed(key string) bool {
	return !slices.Contains([]string{small(4), whole(0), long(0, 0), long(0, 1), long(0, 2), "new", tailKey}, key)
}

func TestSalvageWhereOpenRefuses(t *testing.T) {
	_, stranger := standard(t)
	bothWays(t, func(t *testing.T, v *volume) {
		parts := v.parts(t)
		rot := func(disk *simdisk.Disk, kinds ...string) {
			for _, p := range ofKind(parts, kinds...) {
				p.rot(disk)
			}
		}
		for name, c := range map[string]struct {
			damage  func(*simdisk.Disk)
			mayLose func(string) bool
		}{
			"both superblocks": {func(disk *simdisk.Disk) { rot(disk, copyOfSuper) }, nothing},
			"all three superblocks": {func(disk *simdisk.Disk) {
				rot(disk, copyOfSuper)
				wipe(disk, lastBlock, 1)
			}, checkpointed},
			"both roots":                   {func(disk *simdisk.Disk) { rot(disk, root, spareRoot) }, checkpointed},
			"another volume's first copy":  {func(disk *simdisk.Disk) { disk.Poke(1*blockSize, stranger.image[1]) }, nothing},
			"another volume's second copy": {func(disk *simdisk.Disk) { disk.Poke(8*blockSize, stranger.image[8]) }, nothing},
			"the last block cut off":       {func(disk *simdisk.Disk) { disk.SetSize(lastBlock * blockSize) }, nothing},
		} {
			t.Run(name, func(t *testing.T) {
				disk := v.image.disk(t)
				c.damage(disk)
				checkRefused(t, disk)
				if report := v.checkSalvage(t, disk, c.mayLose); len(report.Damage) == 0 {
					t.Error("Salvage reports no damage")
				}
			})
		}
	})
}

func TestSalvageAfterTheStartIsOverwritten(t *testing.T) {
	crashed, closed := standard(t)
	for v, mayLose := range map[*volume]func(string) bool{closed: nothing, crashed: anything} {
		disk := v.image.disk(t)
		wipe(disk, 0, superblock.JournalStart+journalBlocks)
		_, err := tryOpen(t, disk, untorn.Options{})
		wantError(t, err, untorn.ErrNotFormatted)
		if report := v.checkSalvage(t, disk, mayLose); report.Keys < 450 {
			t.Errorf("only %d keys were saved", report.Keys)
		}
	}
}

func TestSalvageOfATruncatedVolume(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		for _, blocks := range []int64{0, 1, 2, 9, 20, 100, 700, 2000, 3300} {
			disk := v.image.disk(t)
			disk.SetSize(blocks * blockSize)
			if _, err := tryOpen(t, disk, untorn.Options{}); !failed(t, err) {
				t.Fatalf("%d blocks of a volume open", blocks)
			}
			saved, report, err := salvage(t, disk)
			if !failed(t, err) && len(report.Damage) == 0 || err != nil && blocks > 1 {
				t.Errorf("Salvage of %d blocks reports %v, %v", blocks, report.Damage, err)
			}
			for key, value := range saved {
				if !v.onceHad(key, value) {
					t.Fatalf("Salvage of %d blocks saves bytes that %.20q never had", blocks, key)
				}
			}
		}
	})
}

func TestSalvageSkipsBadSectors(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		parts, disk := v.parts(t), v.image.disk(t)
		lost := []part{*find(t, parts, wholeValue, whole(1)), *find(t, parts, leaf, long(2, 3))}
		unreadable(disk, append(ofKind(parts, label, copyOfSuper, root, mapSheet), lost...)...)
		_, err := tryOpen(t, disk, untorn.Options{})
		wantError(t, err, simdisk.ErrInjected)
		saved, report, err := salvage(t, disk)
		must(t, err)
		for key, want := range v.want {
			if got, found := saved[key]; coveredBy(lost)(key) && (found || !names(report, key)) || !coveredBy(lost)(key) && !bytes.Equal(got, want) {
				t.Errorf("%.20q is saved (%v) with %d bytes", key, found, len(got))
			}
		}
	})
}

// One bad commit costs what it wrote, and not the commits after it.
func TestSalvageGoesOnPastABadCommit(t *testing.T) {
	v, _ := standard(t)
	disk := v.image.disk(t)
	ofKind(v.parts(t), confirmed)[0].rot(disk)
	v.checkSalvage(t, disk, func(key string) bool { return key == small(4) || key == whole(0) })
}

// A superblock can go back in time if an update is lost in both copies.
func TestStaleSuperblocksNeverHideWrites(t *testing.T) {
	b := newBuilder(t)
	b.load()
	clean := b.close()
	b.e = open(t, b.disk, untorn.Options{})
	unclean := b.crash()
	b.change()
	b.reopen()
	b.put("later", 10)
	b.commit()
	v := b.crash()
	for _, old := range []*volume{clean, unclean} {
		disk := v.image.disk(t)
		for _, n := range superblock.CopyBlocks {
			disk.Poke(n*blockSize, old.image[n])
		}
		checkRefused(t, disk)
		v.checkSalvage(t, disk, anything)
	}
}

func TestSalvageStops(t *testing.T) {
	_, v := standard(t)
	path := v.image.disk(t).Path()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		save func() error
		want error
	}{
		{func() error { return io.ErrShortWrite }, io.ErrShortWrite},
		{func() error { cancel(); return nil }, context.Canceled},
	} {
		calls := 0
		_, err := untorn.Salvage(ctx, path, untorn.SalvageOptions{}, func(_, _ []byte) error {
			calls++
			return c.save()
		})
		if !errors.Is(err, c.want) || calls != 1 {
			t.Errorf("got %v after %d keys, want %v after 1", err, calls, c.want)
		}
	}
}

func TestSalvageRefusesWhatIsNoVolume(t *testing.T) {
	_, _, err := salvage(t, simdisk.New(t, simdisk.Config{}))
	wantError(t, err, untorn.ErrNotFormatted)

	_, v := standard(t)
	disk := v.image.disk(t)
	disk.FlipBit(superblock.CopyBlocks[0]*blockSize+8, 1)
	reseal(disk, v.parts(t))
	_, _, err = salvage(t, disk)
	wantError(t, err, untorn.ErrVersion)
}
