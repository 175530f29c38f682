package damagetest

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// reportedAs is the kind of damage that Verify calls each kind of part.
var reportedAs = map[string]untorn.DamageKind{
	label: untorn.DamageHeader, copyOfSuper: untorn.DamageHeader, root: untorn.DamageHeader, spareRoot: untorn.DamageHeader,
	logChunk: untorn.DamageHeader, logDirectory: untorn.DamageHeader,
	confirmed: untorn.DamageJournal, unconfirmed: "", sharedValue: untorn.DamageValue, wholeValue: untorn.DamageValue,
	leaf: untorn.DamageIndex, innerPage: untorn.DamageIndex, mapSheet: untorn.DamageSpaceMap, mapDirectory: untorn.DamageSpaceMap,
}

// TestEveryKindOfBlock spoils one block, in each way that a device can.
func TestEveryKindOfBlock(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	bothWays(t, func(t *testing.T, v *volume) {
		parts := v.parts(t)
		for _, kind := range slices.Sorted(maps.Keys(reportedAs)) {
			some := ofKind(parts, kind)
			if len(some) == 0 && kind != confirmed && kind != unconfirmed {
				t.Fatalf("the volume has no %s", kind)
			}
			rng.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
			for i, p := range some[:min(len(some), max(2, testenv.Scale(2)))] {
				for _, fault := range []string{"flipped", "dropped", "misdirected"} {
					if testing.Short() && (i > 0 || fault != "flipped") {
						continue
					}
					t.Run(fmt.Sprintf("%s %s", kind, fault), func(t *testing.T) {
						disk := v.image.disk(t)
						v.spoil(disk, &p, fault, parts, rng)
						v.checkSpoiled(t, disk, kind, parts)
					})
				}
			}
		}
	})
}

func (v *volume) spoil(disk *simdisk.Disk, p *part, fault string, parts []part, rng *rand.Rand) {
	offset := p.offset(rng.Int64N(p.size))
	n := offset / blockSize
	switch fault {
	case "flipped":
		disk.FlipBit(offset, rng.IntN(8))
	case "dropped":
		disk.Poke(n*blockSize, append(bytes.Clone(v.before[n]), make([]byte, blockSize)...)[:blockSize])
	default:
		// A block of the same kind is the likeliest to pass for the right one.
		others := ofKind(parts, p.kind, confirmed)
		rng.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		others = append(others, ofKind(parts, wholeValue)...)
		i := slices.IndexFunc(others, func(o part) bool { return !bytes.Equal(v.image[o.blocks[0]], v.image[n]) })
		disk.Poke(n*blockSize, v.image[others[i].blocks[0]])
	}
}

// spoiled returns the parts whose bytes on disk are no longer the volume's.
func (v *volume) spoiled(tb testing.TB, disk *simdisk.Disk, parts []part) (hit []part) {
	sound := v.image.disk(tb)
	changed := map[int64]bool{}
	for n, block := range v.image {
		changed[n] = !bytes.Equal(disk.Peek(n*blockSize, blockSize), block)
	}
	for _, p := range parts {
		if slices.ContainsFunc(p.blocks, func(n int64) bool { return changed[n] }) && !bytes.Equal(p.read(disk), p.read(sound)) {
			hit = append(hit, p)
		}
	}
	return hit
}

func coveredBy(parts []part) func(key string) bool {
	return func(key string) bool { return slices.ContainsFunc(parts, func(p part) bool { return p.covers(key) }) }
}

func (v *volume) checkSpoiled(t *testing.T, disk *simdisk.Disk, kind string, parts []part) {
	hit := v.spoiled(t, disk, parts)
	if len(hit) == 0 {
		t.Skip("the block held those bytes already")
	}
	mayFail, kinds := coveredBy(hit), []untorn.DamageKind{reportedAs[kind]}
	crashed := len(ofKind(parts, unconfirmed)) > 0
	switch {
	case kind == confirmed:
		checkRefused(t, disk)
		wantKinds(t, v.checkSalvage(t, disk, anything), untorn.DamageJournal)
		return
	case kind == unconfirmed || crashed && hit[0].key == tailKey:
		v, mayFail, kinds = v.withoutTail(), nothing, nil
	}
	v.checkSalvage(t, disk, mayFail)

	e := open(t, disk, untorn.Options{ReadOnly: true})
	report := v.checkVerify(t, e, v.checkReads(t, e, mayFail))
	// To a reader, a copy that is merely older is what a crash between the two writes leaves.
	if _, err := decodeCopy(disk, hit[0].blocks[0]); kind != copyOfSuper || err != nil {
		wantKinds(t, report, kinds...)
	}
	must(t, e.Close())

	// What costs no data is mended by a writable Open, and the rest stays known. Open reads no chunk of the log.
	if k := reportedAs[kind]; k == untorn.DamageHeader && kind != logChunk || k == untorn.DamageSpaceMap {
		kinds = nil
	}
	for range 2 {
		e = open(t, disk, untorn.Options{})
		wantKinds(t, v.checkVerify(t, e, v.checkReads(t, e, mayFail)), kinds...)
		must(t, e.Close())
	}
}

// checkRefused wants Open to fail, and to leave the evidence as it is.
func checkRefused(t *testing.T, disk *simdisk.Disk) {
	t.Helper()
	writes := disk.Counts().Writes
	for _, readOnly := range []bool{true, false} {
		_, err := tryOpen(t, disk, untorn.Options{ReadOnly: readOnly})
		wantError(t, err, untorn.ErrCorrupt)
		if !strings.Contains(err.Error(), "salvage") {
			t.Errorf("%q does not give the way out", err)
		}
	}
	if n := disk.Counts().Writes - writes; n > 0 {
		t.Errorf("a refused Open wrote %d times", n)
	}
}
