package damagetest

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestVerifyBesideWriters(t *testing.T) {
	_, v := standard(t)
	parts := v.parts(t)
	value, blob := find(t, parts, wholeValue, whole(3)), find(t, parts, leaf, long(2, 3))
	b := v.resume(t, func(disk *simdisk.Disk) {
		value.rot(disk)
		blob.rot(disk)
	})
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop()
	for w := range 3 {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if err := b.e.Put([]byte(small(w*100+n%100)), enginetest.Value(uint64(n), n%5*1100)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for b.e.Stats().Checkpoints < 30 && !t.Failed() {
		if report := verify(t, b.e); len(report.Damage) != 2 || !names(report, whole(3)) || !names(report, long(2, 3)) {
			t.Fatalf("found %.200v", report.Damage)
		}
	}
}

// What the engine holds in memory must not hide rot on the device.
func TestVerifyFindsWhatRotsWhileOpen(t *testing.T) {
	b := newBuilder(t)
	b.load()
	b.change()
	v := b.crash()
	v.checkReads(t, b.e, nothing)
	parts := v.parts(t)
	for kind, want := range reportedAs {
		if kind == unconfirmed {
			continue
		}
		p := ofKind(parts, kind)[0]
		sound := p.read(b.disk)
		p.rot(b.disk)
		wantKinds(t, verify(t, b.e), want)
		p.write(b.disk, sound)
	}
	enginetest.Verify(t, b.e)

	n := superblock.CopyBlocks[1]
	b.disk.Poke(n*blockSize, v.before[n])
	wantKinds(t, verify(t, b.e), untorn.DamageHeader)
}

// These volumes have right checksums over wrong books, as a fault in the engine would leave them.
func TestVerifyChecksTheSpaceMapAgainstTheIndex(t *testing.T) {
	_, v := standard(t)
	parts := v.parts(t)
	page, directory := ofKind(parts, mapSheet)[0], ofKind(parts, mapDirectory)[0]
	dataStart := int64(superblock.JournalStart + journalBlocks)
	toggle := func(disk *simdisk.Disk, block int64) { disk.FlipBit(page.offset(block/8), int(block%8)) }
	lastUsed := slices.MaxFunc(ofKind(parts, sharedValue, wholeValue, leaf, innerPage, root, spareRoot),
		func(a, b part) int { return int(slices.Max(a.blocks) - slices.Max(b.blocks)) })
	for name, c := range map[string]struct {
		forge func(*simdisk.Disk)
		want  string
	}{
		"a leaked block": {func(disk *simdisk.Disk) { toggle(disk, superblock.MinBlocks-dataStart-2) }, "the map counts 4096 bytes, and the index 0"},
		"a used block marked free": {
			func(disk *simdisk.Disk) { toggle(disk, slices.Max(lastUsed.blocks)-dataStart) }, "the map counts 0 bytes, and the index 4096",
		},
		"a shared block miscounted": {func(disk *simdisk.Disk) { disk.FlipBit(page.offset(2048), 0) }, "disagree on 1 blocks"},
		"the index's size":          {func(disk *simdisk.Disk) { disk.FlipBit(directory.offset(0), 0) }, "the index takes"},
		"the totals": {func(disk *simdisk.Disk) {
			for _, n := range superblock.CopyBlocks {
				disk.Poke(n*blockSize+80, binary.LittleEndian.AppendUint64(nil, 1))
			}
		}, "the totals are"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := v.image.disk(t)
			c.forge(disk)
			reseal(disk, parts)
			find(t, parts, wholeValue, whole(1)).rot(disk) // It is no excuse for any of them.
			report := verify(t, open(t, disk, untorn.Options{ReadOnly: true}))
			wantKinds(t, report, untorn.DamageSpaceMap, untorn.DamageValue)
			if !slices.ContainsFunc(report.Damage, func(d untorn.Damage) bool { return strings.Contains(d.Detail, c.want) }) {
				t.Errorf("%v does not say %q", report.Damage, c.want)
			}
		})
	}
}

func TestVerifyShowsProgressAndStops(t *testing.T) {
	_, v := standard(t)
	b := v.resume(t, find(t, v.parts(t), wholeValue, whole(3)).rot)
	var done, total int64
	_, err := b.e.Verify(t.Context(), untorn.VerifyOptions{Progress: func(d, all int64) { done, total = d, all }})
	must(t, err)
	if done != total || total != b.e.Stats().ValueBytes {
		t.Errorf("progress ends at %d of %d", done, total)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = b.e.Verify(ctx, untorn.VerifyOptions{Progress: func(_, _ int64) { cancel() }})
	wantError(t, err, context.Canceled)

	report, err := b.e.Verify(t.Context(), untorn.VerifyOptions{Progress: func(_, _ int64) { _ = b.e.Close() }})
	wantError(t, err, untorn.ErrClosed)
	wantKinds(t, report)
}

func unreadable(disk *simdisk.Disk, parts ...part) {
	disk.Intercept(func(op simdisk.Op) simdisk.Fault {
		return simdisk.Fault{Fail: op.Kind == simdisk.Read && slices.ContainsFunc(parts, func(p part) bool {
			return p.offset(0) >= op.Offset && p.offset(0) < op.Offset+op.Length
		})}
	})
}

func TestVerifyWithBadSectors(t *testing.T) {
	_, v := standard(t)
	parts, disk := v.parts(t), v.image.disk(t)
	unreadable(disk, *find(t, parts, wholeValue, whole(1)))
	e := open(t, disk, untorn.Options{IndexBytes: 1, CacheBytes: -1})
	if report := verify(t, e); len(report.Damage) != 1 || !names(report, whole(1)) {
		t.Errorf("found %.200v", report.Damage)
	}
	unreadable(disk, *find(t, parts, leaf, long(2, 3)))
	_, err := e.Verify(t.Context(), untorn.VerifyOptions{})
	wantError(t, err, simdisk.ErrInjected)
	// A read error is no proof of loss, so the engine has given nothing up.
	disk.Intercept(nil)
	wantKinds(t, v.checkVerify(t, e, v.checkReads(t, e, nothing)))
}
