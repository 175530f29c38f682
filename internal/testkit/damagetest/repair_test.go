package damagetest

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// resume goes on building on a copy of v, after damage.
func (v *volume) resume(tb testing.TB, damage func(*simdisk.Disk)) *builder {
	b := &builder{tb: tb, disk: v.image.disk(tb), volume: *v.clone(), puts: 1 << 32}
	damage(b.disk)
	b.e = open(tb, b.disk, untorn.Options{})
	return b
}

// checkSound wants every key right and no space leaked, also after a reopen.
func (b *builder) checkSound() {
	b.tb.Helper()
	for range 2 {
		b.reopen()
		wantKinds(b.tb, b.checkVerify(b.tb, b.e, b.checkReads(b.tb, b.e, nothing)))
	}
	must(b.tb, b.e.Backup(b.tb.Context(), io.Discard))
	// Verify makes allowances for lost index, so see that nothing is left but the map's directory.
	must(b.tb, b.e.DeleteRange(nil, nil))
	b.reopen()
	enginetest.Part[*store.Store](b.e).ForgetDeletes()
	must(b.tb, enginetest.Checkpoint(b.e))
	if s := b.e.Stats(); s.Keys != 0 || s.KeyBytes != 0 || s.ValueBytes != 0 || s.Space.Live != 0 || s.Space.Index > blockSize {
		b.tb.Errorf("with all keys deleted, there are %d, in %+v", s.Keys, s.Space)
	}
}

func TestBadValuesCanBeOverwrittenOrDeleted(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		parts, bad := v.parts(t), []string{"new", small(2), small(4), whole(1), whole(3)}
		b := v.resume(t, func(disk *simdisk.Disk) {
			for _, p := range ofKind(parts, sharedValue, wholeValue) {
				if slices.Contains(bad, p.key) {
					p.rot(disk)
				}
			}
		})
		if failed := b.checkReads(t, b.e, anything); !slices.Equal(failed, bad) {
			t.Fatalf("%q fail, want %q", failed, bad)
		}
		if err := b.e.Backup(t.Context(), io.Discard); !failed(t, err) || !strings.Contains(err.Error(), `"new"`) {
			t.Errorf("Backup of a damaged volume returned %v", err)
		}
		b.put("new", 10)
		b.put(small(2), 4096)
		b.delete(small(4))
		b.deleteRange(whole(1), whole(4))
		b.commit()
		b.checkSound()
	})
}

func TestLostRangeCanBeWrittenAndCleared(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		parts := v.parts(t)
		for _, lost := range []struct{ kind, key string }{{leaf, long(2, 3)}, {leaf, small(0)}, {leaf, whole(2)}, {innerPage, long(2, 3)}} {
			for _, writeFirst := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s %.6s %v", lost.kind, lost.key, writeFirst), func(t *testing.T) {
					p := find(t, parts, lost.kind, lost.key)
					b := v.resume(t, p.rot)
					if writeFirst {
						b.put(lost.key, 700)
						b.commit()
						b.reopen()
						// The write must not turn its lost neighbours into keys that never were.
						if failed := b.checkReads(t, b.e, p.covers); len(failed) == 0 || slices.Contains(failed, lost.key) {
							t.Fatalf("%.20q fail", failed)
						}
					}
					report := verify(t, b.e)
					wantKinds(t, report, untorn.DamageIndex)
					for _, d := range report.Damage {
						b.deleteRange(string(d.Start), string(d.End))
					}
					b.commit()
					b.checkReads(t, b.e, nothing)
					b.checkSound()
				})
			}
		}
	})
}

// Replay cannot free the old values of a lost leaf, though later commits took their blocks.
func TestLostLeafWhoseBlocksWereReusedBeforeACrash(t *testing.T) {
	b := newBuilder(t)
	b.load()
	b.put(long(2, 3), 6<<20)
	b.commit()
	b.reopen()
	b.delete(long(2, 3))
	b.commit()
	for _, key := range []string{"x", "y"} {
		b.put(key, 5<<20)
		b.commit()
	}
	b.confirm()
	v := b.crash()
	p := find(t, v.parts(t), leaf, long(2, 3))
	b = v.resume(t, p.rot)
	b.checkVerify(t, b.e, b.checkReads(t, b.e, p.covers))
	b.deleteRange(string(p.under.Start), string(p.under.End))
	b.commit()
	b.checkSound()
}

func TestLargeTopPageHasATwinThatIsMended(t *testing.T) {
	b := newBuilder(t)
	// Keys that part late make long fences, and few under any one node leave them all in the top page.
	for n := range 12 * 40 {
		b.put(fmt.Sprintf("%c%s%02d%s", 'a'+n/40, strings.Repeat("p", 3400), n%40, strings.Repeat("s", 600)), 0)
		if n%20 == 19 {
			b.commit()
		}
	}
	v := b.close()
	pages := ofKind(v.parts(t), innerPage)
	if len(pages) != 2 || pages[0].hash != pages[1].hash {
		t.Fatalf("the index has %d pages below its root, want two twins", len(pages))
	}
	for _, p := range pages {
		disk := v.image.disk(t)
		p.rot(disk)
		e := open(t, disk, untorn.Options{ReadOnly: true})
		wantKinds(t, v.checkVerify(t, e, v.checkReads(t, e, nothing)), untorn.DamageHeader)
		must(t, e.Close())
		v.resume(t, p.rot).checkSound()
	}
}

// Rebuilding the map needs the whole index, or blocks that the bad leaf owns would be given away.
func TestBadMapAndBadLeafOpenOnlyToRead(t *testing.T) {
	bothWays(t, func(t *testing.T, v *volume) {
		parts, disk := v.parts(t), v.image.disk(t)
		p := find(t, parts, leaf, long(2, 3))
		p.rot(disk)
		ofKind(parts, mapSheet)[0].rot(disk)
		_, err := tryOpen(t, disk, untorn.Options{})
		wantError(t, err, untorn.ErrCorrupt)
		v.checkSalvage(t, disk, p.covers)
		e := open(t, disk, untorn.Options{ReadOnly: true})
		wantKinds(t, v.checkVerify(t, e, v.checkReads(t, e, p.covers)), untorn.DamageIndex, untorn.DamageSpaceMap)
	})
}

func TestMoverSkipsADamagedValue(t *testing.T) {
	const keys = 8000
	b := newBuilder(t)
	for n := range keys {
		b.put(small(n), 1000)
		if n%1000 == 999 {
			b.commit()
		}
	}
	v := b.close()
	p := find(t, v.parts(t), sharedValue, small(40))
	b = v.resume(t, p.rot)
	for n := range keys {
		if n%8 != 0 {
			b.delete(small(n))
		}
		if n%1000 == 999 {
			b.commit()
		}
	}
	// This fits only once the survivors have been moved.
	b.put("large", 12<<20)
	b.commit()
	if s := b.e.Stats(); s.Moves == 0 || s.Damaged == 0 {
		t.Fatalf("%d values were moved, and %d found damaged", s.Moves, s.Damaged)
	}
	if failed := b.checkReads(t, b.e, p.covers); len(failed) != 1 {
		t.Fatalf("%q fail: the mover has given bad bytes a good hash", failed)
	}
	b.delete(p.key)
	b.commit()
	enginetest.Verify(t, b.e)
}
