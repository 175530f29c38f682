package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// releasedLabel is block 0 as the first two releases wrote it.
var releasedLabel = append([]byte(superblock.Label), make([]byte, blockdev.BlockSize-len(superblock.Label))...)

// checkLabelMends requires a volume that no Format takes for blank, that opens with
// all of held, and that has the signature afterwards.
func (r rig) checkLabelMends(t *testing.T, d *simdisk.Disk, held model) error {
	t.Helper()
	err := at(d, func(path string) error {
		return untorn.Format(t.Context(), path, untorn.FormatOptions{AllowRandom: true})
	})
	if !errors.Is(err, untorn.ErrNotBlank) {
		return errors.Join(errors.New("Format did not refuse the volume"), err)
	}
	if err := with(d, r.options(), oneOf(held)); err != nil {
		return err
	}
	if signature := d.Crash(0).Peek(510, 2); string(signature) != "\x55\xaa" {
		return fmt.Errorf("a writable Open left %x in place of the signature", signature)
	}
	return nil
}

func TestCrashWhileTheLabelGainsItsSignature(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, cfg simdisk.Config) {
		held := sample("held", 20, 300)
		disk := r.filled(t, cfg, held)
		disk.Poke(0, releasedLabel)
		disk.Guard()
		openAndClose := func(path string) error {
			e, err := untorn.Open(path, r.options())
			if err != nil {
				return err
			}
			return e.Close()
		}
		must(t, interrupt(disk, cfg.Seed, openAndClose, func(d *simdisk.Disk, _ bool) error { return r.checkLabelMends(t, d, held) }))
	})
}

// Random cuts would seldom leave garbage that holds a signature of two bytes.
func TestNoTornLabelPassesForAnotherFormat(t *testing.T) {
	r, held := syncOnVolatile, sample("held", 20, 300)
	disk := r.filled(t, simdisk.Config{Character: r.character}, held)
	garbage := bytes.Clone(noise[:blockdev.BlockSize])
	copy(garbage[510:], "\x55\xaa")
	copy(garbage[1080:], "\x53\xef")
	fates := map[string][]byte{"old": releasedLabel, "new": disk.Peek(0, blockdev.BlockSize), "garbage": garbage}
	for firstFate, first := range fates {
		for restFate, rest := range fates {
			d := disk.Crash(0)
			d.Poke(0, rest)
			d.Poke(0, first[:512])
			if err := r.checkLabelMends(t, d, held); err != nil {
				t.Errorf("the first sector is %s, and the others are %s: %v", firstFate, restFate, err)
			}
		}
	}
}
