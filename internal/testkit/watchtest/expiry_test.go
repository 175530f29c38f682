package watchtest

import (
	"testing"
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

// A read-only engine deletes nothing, so the expired entry is still in its index.
func TestExpiredValueReplacesTheOneThatAMirrorHas(t *testing.T) {
	path := enginetest.Path(t)
	e := enginetest.Open(t, path, fast)
	put(t, e, "a", "for ever")
	before, expires := positionOf(t, e), time.Now().Add(100*time.Millisecond)
	must(t, e.PutUntil([]byte("a"), []byte("secret"), expires))
	put(t, e, "b", "1")
	must(t, e.Close())
	time.Sleep(time.Until(expires))
	e = enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	watch(t, e, "", before).want("-a, b=1")
	watch(t, e, "", untorn.Position{}).want("b=1")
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
