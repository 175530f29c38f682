package damagetest

import (
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/state"
)

const grownBlocks = 80 << 20 / blockSize

// grown returns a crashed volume whose journal has moved twice. Each of its three
// journals has had a value of "stale", and only the last holds "new".
func grown(t *testing.T) (*volume, *simdisk.Disk, superblock.Superblock) {
	b := newBuilder(t)
	b.disk.SetSize(grownBlocks * blockSize)
	b.load()
	for _, blocks := range []int64{grownBlocks / 2, grownBlocks} {
		b.put("stale", 5000)
		b.commit()
		must(t, b.e.Grow(t.Context(), untorn.GrowOptions{Size: blocks * blockSize}))
	}
	b.put("stale", 5000)
	b.put("new", 16<<20) // It reaches past the first size.
	b.commit()
	b.confirm()
	disk := b.disk.Kill(0)
	sb, err := superblock.Decode(disk.Peek(blockSize, blockSize))
	must(t, err)
	if sb.RingStart() != grownBlocks/2 {
		t.Fatalf("the journal starts at block %d", sb.RingStart())
	}
	return b.crash(), disk, sb
}

func TestSalvageOfAGrownVolume(t *testing.T) {
	v, whole, sb := grown(t)
	older := func(key string) bool { return !slices.Contains([]string{"stale", "new"}, key) }
	for name, c := range map[string]struct {
		damage  func(*simdisk.Disk)
		mayLose func(string) bool
	}{
		"the start is overwritten": {func(disk *simdisk.Disk) { wipe(disk, 0, sb.DataStart()) }, nothing},
		"all three superblocks": {func(disk *simdisk.Disk) {
			wipe(disk, 0, superblock.JournalStart)
			wipe(disk, grownBlocks-1, 1)
		}, older},
		"both roots": {func(disk *simdisk.Disk) {
			for _, root := range [][]byte{sb.IndexRoot, sb.SpareRoot} {
				p, err := state.ZoneOf(&sb).Parse(root)
				must(t, err)
				disk.FlipBit(sb.DataStart()*blockSize+p.Address(), 0)
			}
		}, older},
		"the journal is cut off": {func(disk *simdisk.Disk) { disk.SetSize(sb.RingStart() * blockSize) }, anything},
	} {
		t.Run(name, func(t *testing.T) {
			disk := whole.Kill(0)
			c.damage(disk)
			report := v.checkSalvage(t, disk, c.mayLose)
			saved, _, _ := salvage(t, disk)
			if len(report.Damage) == 0 || !c.mayLose("new") && !slices.Equal(saved["stale"], v.want["stale"]) {
				t.Errorf("Salvage has an old value, or reports no damage: %.200v", report.Damage)
			}
		})
	}
}

func TestVerifyReadsTheJournalWhereItHasMoved(t *testing.T) {
	_, disk, sb := grown(t)
	e := open(t, disk, untorn.Options{ReadOnly: true})
	wantKinds(t, verify(t, e))
	disk.FlipBit((sb.RingStart()+int64(sb.JournalSeq)%sb.JournalBlocks)*blockSize+100, 0)
	wantKinds(t, verify(t, e), untorn.DamageJournal)
}

func TestOpenMendsTheSignpostOfAGrownVolume(t *testing.T) {
	_, disk, sb := grown(t)
	wipe(disk, sb.DataStart()-1, 1)
	e := open(t, disk, untorn.Options{})
	must(t, e.Put([]byte("later"), []byte("value")))
	disk = disk.Kill(0)
	wipe(disk, 0, superblock.JournalStart)
	wipe(disk, grownBlocks-1, 1)
	if saved, _, err := salvage(t, disk); err != nil || string(saved["later"]) != "value" {
		t.Errorf("Salvage saves %d keys, %v", len(saved), err)
	}
}
