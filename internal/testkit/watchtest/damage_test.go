package watchtest

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// rot flips a bit at each offset that find returns for a closed volume's contents.
func rot(t *testing.T, path string, find func(volume []byte) []int) {
	t.Helper()
	volume, err := os.ReadFile(path)
	must(t, err)
	offsets := find(volume)
	if len(offsets) == 0 {
		t.Fatal("there is nothing to damage")
	}
	for _, offset := range offsets {
		volume[offset] ^= 1
	}
	must(t, os.WriteFile(path, volume, 0o600))
}

func everyCopyOf(text string) func([]byte) []int {
	return func(volume []byte) (offsets []int) {
		for at := 0; bytes.Contains(volume[at:], []byte(text)); at++ {
			at += bytes.Index(volume[at:], []byte(text))
			offsets = append(offsets, at)
		}
		return offsets
	}
}

func directoryOfLog(t *testing.T, path string) func([]byte) []int {
	dev, err := blockdev.Open(path, blockdev.Options{ReadOnly: true})
	must(t, err)
	sb := enginetest.Superblock(t, dev)
	must(t, dev.Close())
	p, err := state.ZoneOf(&sb).Parse(sb.History.LogRoot)
	must(t, err)
	return func([]byte) []int { return []int{int(sb.DataStart()*blockdev.BlockSize + p.Address())} }
}

func TestDamagedLogCostsOnlyOlderPositions(t *testing.T) {
	for _, part := range []string{"chunk", "directory"} {
		t.Run(part, func(t *testing.T) {
			path := enginetest.Path(t)
			e := enginetest.Open(t, path, fast)
			put(t, e, "kept", "1")
			before := positionOf(t, e)
			must(t, e.Delete([]byte("a deleted key")))
			must(t, e.Close())
			if part == "chunk" {
				rot(t, path, everyCopyOf("a deleted key"))
			} else {
				rot(t, path, directoryOfLog(t, path))
			}

			e = enginetest.Open(t, path, untorn.Options{ReadOnly: true})
			report, err := e.Verify(t.Context(), untorn.VerifyOptions{})
			if d := report.Damage; err != nil || len(d) != 1 || !strings.Contains(d[0].Detail, "log of deletes") {
				t.Errorf("Verify reports %+v, %v", d, err)
			}
			must(t, e.Close())

			e = enginetest.Open(t, path, fast)
			watch(t, e, "", before).wantError(untorn.ErrExpired, "start again")
			since := watch(t, e, "", untorn.Position{}).want("kept=1")
			must(t, e.Delete([]byte("kept")))
			must(t, enginetest.Checkpoint(e))
			watch(t, e, "", since).want("-kept")
			if part == "chunk" { // The cleanup verifies that no damage is left, and no block has leaked.
				must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
			}
		})
	}
}

func TestDamagedChangeEndsTheWatchUntilItIsRepaired(t *testing.T) {
	for name, marker := range map[string]string{"value": "the value's marker", "index": "-the-key's-marker"} {
		t.Run(name, func(t *testing.T) {
			path := enginetest.Path(t)
			e := enginetest.Open(t, path, fast)
			enginetest.PutNumbered(t, e, 5000, 8, 0)
			var m enginetest.Mirror
			must(t, m.CatchUp(e))
			key := string(enginetest.Numbered(2500)) + "-the-key's-marker"
			put(t, e, key, "the value's marker"+strings.Repeat(".", 1000))
			must(t, e.Close())
			rot(t, path, everyCopyOf(marker))

			e = enginetest.Open(t, path, fast)
			enginetest.WantError(t, m.CatchUp(e), untorn.ErrCorrupt)
			must(t, e.Put(enginetest.Numbered(2501), nil)) // The index now records its loss.
			must(t, e.Close())
			e = enginetest.Open(t, path, fast)
			enginetest.WantError(t, m.CatchUp(e), untorn.ErrCorrupt)

			report, err := e.Verify(t.Context(), untorn.VerifyOptions{})
			must(t, err)
			for _, d := range report.Damage {
				if d.Key != nil {
					must(t, e.Delete(d.Key))
				} else {
					must(t, e.DeleteRange(d.Start, d.End))
				}
			}
			must(t, m.CatchUp(e))
			wantMirrored(t, &m, e)
		})
	}
}

// The watch yields the deletes before the damage, and fails only then.
func TestStandbyCopiesAgainIfALaterPartOfTheLogIsDamaged(t *testing.T) {
	path, standby := enginetest.Path(t), enginetest.Path(t)
	opts := untorn.StandbyOptions{Assume: enginetest.AssumeAll}
	e := enginetest.Open(t, path, fast)
	put(t, e, "the last deleted key", "1")
	must(t, enginetest.CatchUp(t, standby, e, opts))
	for n := range uint64(20) { // They fill more than one chunk.
		must(t, e.Delete(enginetest.Value(n, 3000)))
	}
	must(t, e.Delete([]byte("the last deleted key")))
	put(t, e, "new", "2")
	must(t, e.Close())
	rot(t, path, everyCopyOf("last deleted key"))

	e = enginetest.Open(t, path, fast)
	now := positionOf(t, e)
	f := enginetest.Follow(t, standby, e, opts)
	must(t, f.Await(func(s untorn.StandbyStatus) bool { return s.Position.Compare(now) >= 0 || s.Connections > 2 }))
	must(t, f.Stop())
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{})) // The cleanup verifies that no damage is left.
	enginetest.WantCopy(t, standby, enginetest.AllStored(t, e))
}
