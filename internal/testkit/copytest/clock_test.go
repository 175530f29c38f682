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
