package watchtest

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestPutsCarryTheirExpiry(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	live, expires := watch(t, e, "", untorn.Position{}), time.Now().Add(time.Hour)
	live.want("")
	must(t, e.PutUntil([]byte("session"), []byte("1"), expires))
	for _, w := range []watcher{live, watch(t, e, "", untorn.Position{})} {
		if c := w.change(); c.Kind != untorn.ChangePut || !c.Expires.Equal(expires) {
			t.Errorf("the change is %+v", c)
		}
	}
}

func TestExpiredValueReplacesTheOneThatAMirrorHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := enginetest.SimulatedVolume(t, 0).Path()
		clock := enginetest.SimulateClock(t, path)
		e := enginetest.Open(t, path, fast)
		put(t, e, "a", "for ever")
		before := positionOf(t, e)
		must(t, e.PutUntil([]byte("a"), []byte("secret"), clock.In(time.Hour)))
		put(t, e, "b", "1")
		live := watch(t, e, "", positionOf(t, e))
		live.want("")

		enginetest.AwaitReaperAsleep(e)
		clock.Pass(2 * time.Hour)
		watch(t, e, "", before).want("-a, b=1")
		watch(t, e, "", untorn.Position{}).want("b=1")
		if keys := e.Stats().Keys; keys != 2 {
			t.Errorf("%d keys are in the index, so the expired one was not met there", keys)
		}
		enginetest.Reap(e)
		live.want("-a")
		watch(t, e, "", before).want("-a, b=1")
	})
}

func TestShrinkKeepsPositionsAndMovesNoKeyForAWatcher(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, untorn.Options{Assume: enginetest.AssumeAll, Size: 64 << 20})
	const keys, kept = 400, 10
	enginetest.PutNumbered(t, e, keys, 100<<10, 0)
	before := positionOf(t, e)
	live := watch(t, e, "", before)
	live.want("")
	must(t, e.DeleteRange(nil, enginetest.Numbered(keys-kept)))
	must(t, enginetest.Checkpoint(e))
	must(t, e.Shrink(t.Context(), untorn.ShrinkOptions{}))
	put(t, e, "after", "1")
	if s := e.Stats(); s.Space.Total > 32<<20 || s.Moves == 0 {
		t.Fatalf("%d moves left %d bytes", s.Moves, s.Space.Total)
	}
	deleted := fmt.Sprintf("-[,%s)", enginetest.Numbered(keys-kept))
	live.want(deleted)
	live.want("after=1")
	enginetest.Close(t, e)
	watch(t, enginetest.Open(t, path, fast), "", before).want(deleted + ", after=1")
}

func TestScrubExpiresOnlyPositionsBeforeADelete(t *testing.T) {
	e := enginetest.Open(t, enginetest.Path(t), fast)
	live := watch(t, e, "", untorn.Position{})
	before := live.want("")
	must(t, e.Delete([]byte("a")))
	after := positionOf(t, e)
	put(t, e, "b", "1")
	must(t, e.Scrub(t.Context(), untorn.ScrubOptions{}))
	watch(t, e, "", before).wantError(untorn.ErrExpired, "too old")
	watch(t, e, "", after).want("b=1")
	live.want("-a")
	live.want("b=1")
}
