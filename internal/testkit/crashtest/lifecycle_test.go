package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const mib = 1 << 20

// interrupt runs do, and check on what each cut of it leaves, and a cut after it.
func interrupt(disk *simdisk.Disk, seed uint64, do func(path string) error, check func(d *simdisk.Disk, finished bool) error) error {
	cuts, err := cutter{kills: 0.2}.during(disk, seed, func() error { return at(disk, do) })
	if err != nil {
		return err
	}
	if len(cuts) == 0 && !testing.Short() {
		return errors.New("nothing was written")
	}
	for _, c := range cuts {
		if err := check(c.disk, false); err != nil {
			return fmt.Errorf("after %s: %w", c.where, err)
		}
	}
	return check(disk.Crash(seed), true)
}

func eachFlavour(t *testing.T, test func(t *testing.T, r rig, cfg simdisk.Config)) {
	t.Helper()
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		for round := range rounds(3) {
			for _, file := range []bool{false, true} {
				test(t, r, simdisk.Config{Character: r.character, File: file, Seed: seed + round})
			}
		}
	})
}

// filled returns a volume that holds m, part of it only in the journal.
func (r rig) filled(t *testing.T, cfg simdisk.Config, m model) *simdisk.Disk {
	t.Helper()
	disk := simdisk.New(t, cfg)
	must(t, at(disk, func(path string) error { return untorn.Format(t.Context(), path, formatOptions) }))
	must(t, with(disk, r.options(), m.store))
	return r.crashAfter(t, disk, m.store)
}

// checkFormat allows a whole volume, old or new, or none that then formats without force.
func (r rig) checkFormat(t *testing.T, old model, depth int) func(*simdisk.Disk, bool) error {
	return func(d *simdisk.Disk, finished bool) error {
		if finished {
			return with(d, r.options(), oneOf(model{}))
		}
		opened := false
		err := with(d, r.options(), func(e *untorn.Engine) error { opened = true; return oneOf(model{}, old)(e) })
		// A first write that is torn looks like a damaged superblock.
		if opened || !errors.Is(err, untorn.ErrNotFormatted) && !errors.Is(err, untorn.ErrCorrupt) {
			return err
		}
		again := func(path string) error { return untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 16 * mib}) }
		if depth > 0 && d.Unsettled() == 0 && d.Peek(0, 1)[0] == 0 {
			return interrupt(d, uint64(d.Counts().Reads), again, r.checkFormat(t, old, depth-1))
		}
		return errors.Join(at(d, again), with(d, r.options(), oneOf(model{})))
	}
}

func TestCrashDuringFormat(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, cfg simdisk.Config) {
		if cfg.File {
			cfg.Size = 4096 // Format has to extend it.
		}
		must(t, interrupt(simdisk.New(t, cfg), cfg.Seed, func(path string) error {
			return untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 16 * mib})
		}, r.checkFormat(t, model{}, 1)))
	})
}

func TestCrashDuringForcedFormat(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, cfg simdisk.Config) {
		force := func(path string) error {
			return untorn.Format(t.Context(), path, untorn.FormatOptions{Size: 16 * mib, Force: true})
		}
		old := sample("old", 40, 3000)
		cfg.Size = 17 * mib // A file has to shrink.
		must(t, interrupt(r.filled(t, cfg, old), cfg.Seed, force, r.checkFormat(t, old, 0)))

		// With one bad copy, the other is all that the old volume has.
		for _, block := range []int64{1, 8} {
			disk := r.filled(t, cfg, old)
			disk.Poke(block*4096, noise[:512])
			must(t, interrupt(disk, cfg.Seed, force, r.checkFormat(t, old, 0)))
		}

		foreign := simdisk.New(t, cfg)
		foreign.Poke(0, noise)
		must(t, interrupt(foreign, cfg.Seed, force, func(d *simdisk.Disk, _ bool) error {
			if err := with(d, r.options(), oneOf(model{})); err == nil || errors.Is(err, errLost) {
				return err
			}
			return errors.Join(at(d, force), with(d, r.options(), oneOf(model{})))
		}))
	})
}

func TestCrashDuringGrow(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, cfg simdisk.Config) {
		const grown = 72 * mib // The space map gets a second page.
		held := sample("held", 40, 3000)
		disk := r.filled(t, cfg, held)
		disk.Guard()
		if !cfg.File {
			disk.SetSize(grown)
		}
		grow := func(path string) error { return untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: grown}) }
		check := func(d *simdisk.Disk, mustHaveGrown bool) error {
			return with(d, r.options(), func(e *untorn.Engine) error {
				if size := e.Stats().Space.Total; size != grown && (mustHaveGrown || size != 16*mib) {
					return fmt.Errorf("the volume has %d bytes", size)
				}
				return oneOf(held)(e)
			})
		}
		must(t, interrupt(disk, cfg.Seed, grow, func(d *simdisk.Disk, finished bool) error {
			again := d.Kill(0)
			return errors.Join(check(d, finished), at(again, grow), check(again.Crash(0), true))
		}))
	})
}

func TestCrashDuringRestore(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		held := sample(string(noise[:1500]), 100, 1000) // Long keys make it checkpoint on the way.
		var backup bytes.Buffer
		must(t, with(r.format(t, seed), r.options(), func(e *untorn.Engine) error {
			return errors.Join(held.store(e), e.Backup(t.Context(), &backup))
		}))
		restore := func(path string, b []byte) error {
			return untorn.Restore(t.Context(), path, bytes.NewReader(b), untorn.RestoreOptions{Mode: r.mode, Logger: enginetest.Quiet})
		}
		whole := func(path string) error { return restore(path, backup.Bytes()) }
		cutShort := func(path string) error {
			if err := restore(path, backup.Bytes()[:backup.Len()-1]); !errors.Is(err, untorn.ErrCorrupt) {
				return errors.Join(err, errors.New("a backup that is cut short was not refused"))
			}
			return nil
		}
		for i, do := range []func(string) error{whole, cutShort} {
			disk, result := r.format(t, seed), []model{held, {}}[i]
			disk.Guard()
			must(t, interrupt(disk, seed, do, func(d *simdisk.Disk, finished bool) error {
				if finished {
					return with(d, r.options(), oneOf(result))
				}
				// Part of a backup must never pass for a volume.
				if err := with(d, r.options(), oneOf(model{}, result)); !errors.Is(err, untorn.ErrNotFormatted) {
					return err
				}
				return errors.Join(at(d, whole), with(d, r.options(), oneOf(held)))
			}))
		}
	})
}
