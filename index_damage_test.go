package untorn_test

import (
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// twinsOn returns where the two copies of the root, the top page and the runs' directory start.
func twinsOn(t *testing.T, disk *simdisk.Disk) (offsets [][2]int64) {
	dev, err := disk.Open(blockdev.Options{ReadOnly: true})
	must(t, err)
	defer dev.Close()
	sb := enginetest.Superblock(t, dev)
	zone := state.ZoneOf(&sb)
	for _, pair := range state.Twins(&datazone.Reader{Dev: dev, Zone: zone, Mishaps: &datazone.Mishaps{}}, &sb) {
		var both [2]int64
		for i, ref := range pair {
			p, err := zone.Parse(ref)
			must(t, err)
			both[i] = zone.Start*blockdev.BlockSize + p.Address()
		}
		offsets = append(offsets, both)
	}
	if len(offsets) != 3 {
		t.Fatalf("the index has %d blobs twice, so it has no runs", len(offsets))
	}
	return offsets
}

func TestCopiesOfTheIndexLieApart(t *testing.T) {
	disk, _ := crashAmidScattered(t)
	for i, pair := range twinsOn(t, disk) {
		if gap := max(pair[0]-pair[1], pair[1]-pair[0]); gap < 256<<10 {
			t.Errorf("the copies of blob %d are %d bytes apart", i, gap)
		}
	}
}

func TestSalvageWithoutTheRunsSavesTheTreeAndTheJournal(t *testing.T) {
	disk := simulatedVolume(t, 0)
	e := enginetest.Open(t, disk.Path(), scatteredOptions)
	want := writeScattered(func(b *untorn.Batch) { must(t, e.Apply(b)) }, func() { must(t, e.Checkpoint()) })
	// These go to a run, and stay in the ring behind the last checkpoint.
	for n := 1; n < 6000; n += 300 {
		want[scatteredKey(n)] = "late"
		must(t, e.Put([]byte(scatteredKey(n)), []byte("late")))
	}
	enginetest.Close(t, e)
	for _, offset := range twinsOn(t, disk)[2] {
		disk.FlipBit(offset, 0)
	}
	_, err := untorn.Open(disk.Path(), untorn.Options{ReadOnly: true})
	wantError(t, err, untorn.ErrCorrupt, "salvage")

	right, late := 0, 0
	report, err := untorn.Salvage(t.Context(), disk.Path(), untorn.SalvageOptions{}, func(key, value []byte) error {
		if want[string(key)] == string(value) {
			right++
		}
		if string(value) == "late" {
			late++
		}
		return nil
	})
	must(t, err)
	if right < len(want)*3/4 || late != 20 {
		t.Errorf("%d keys of %d are saved with their values, and %d of the last 20", right, len(want), late)
	}
	if len(report.Damage) == 0 || report.Damage[0].Kind != untorn.DamageIndex || !strings.Contains(report.Damage[0].Detail, "stale") {
		t.Errorf("Salvage reports %v", report.Damage)
	}
}
