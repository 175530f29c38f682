package copytest

import (
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// A wrong clock hides keys, and they come back with the right time. That is no change, so a copy that had left them out would never get them.
func TestCopiesKeepTheKeysThatAWrongClockHides(t *testing.T) {
	const jump = 5 * 365 * 24 * time.Hour
	path, resumed, first := enginetest.Path(t), enginetest.Path(t), enginetest.Path(t)
	clock := enginetest.SimulateClock(t, path)
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll})
	before := backUp(t, e, nil)
	must(t, enginetest.CatchUp(t, resumed, e, fast))
	must(t, e.PutUntil([]byte("lease"), []byte("mine"), clock.In(24*time.Hour)))
	want := enginetest.AllStored(t, e)

	clock.Jump(jump)
	full, increment := backUp(t, e, nil), backUp(t, e, before)
	must(t, enginetest.CatchUp(t, resumed, e, fast))
	must(t, enginetest.CatchUp(t, first, e, fast))
	clock.Jump(-jump)

	t.Run("a full backup", func(t *testing.T) { wantRestored(t, want, full, backUp(t, e, full)) })
	t.Run("an incremental backup", func(t *testing.T) { wantRestored(t, want, before, increment, backUp(t, e, increment)) })
	for name, standby := range map[string]string{"a standby that resumed": resumed, "a new standby": first} {
		t.Run(name, func(t *testing.T) {
			must(t, enginetest.CatchUp(t, standby, e, fast))
			enginetest.WantCopy(t, standby, want)
		})
	}
}

// The volume is a former standby, because that reclaims no expired key by itself.
func TestRestoreRemovesTheExpiredKeysOfItsVolume(t *testing.T) {
	primary, path := enginetest.OpenFast(t, 0), enginetest.Path(t)
	must(t, primary.Put([]byte("restored"), nil))
	backup, want := backUp(t, primary, nil), enginetest.AllStored(t, primary)
	must(t, primary.Delete([]byte("restored")))
	clock := enginetest.SimulateClock(t, path)
	clock.Pass(time.Hour)
	must(t, primary.PutUntil([]byte("lease"), nil, clock.In(time.Second)))
	must(t, enginetest.CatchUp(t, path, primary, fast))

	clock.Pass(2 * time.Second)
	must(t, restore(t, path, backup))
	clock.Jump(-time.Hour) // It brings back any expired key that is left.
	enginetest.WantCopy(t, path, want)
}

// Hidden keys come back with the right time, so a copy may neither be merged with them nor delete them.
func TestVolumeWhoseKeysAWrongClockHidesIsNotFilled(t *testing.T) {
	const jump = 5 * 365 * 24 * time.Hour
	primary, path := enginetest.OpenFast(t, 0), enginetest.Path(t)
	must(t, primary.Put([]byte("copied"), nil))
	clock := enginetest.SimulateClock(t, path)
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll})
	must(t, e.PutUntil([]byte("lease"), []byte("mine"), clock.In(24*time.Hour)))
	want := enginetest.AllStored(t, e)
	enginetest.Close(t, e)

	clock.Jump(jump)
	enginetest.WantError(t, restore(t, path, backUp(t, primary, nil)), untorn.ErrNotBlank, "clock")
	enginetest.WantError(t, enginetest.CatchUp(t, path, primary, fast), untorn.ErrNotBlank, "clock")
	clock.Jump(-jump)
	enginetest.WantCopy(t, path, want)
}
