package watchtest

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var (
	must       = enginetest.Must
	positionOf = enginetest.PositionOf
	fast       = untorn.Options{Assume: enginetest.AssumeAll}
)

func put(tb testing.TB, e *untorn.Engine, key, value string) {
	tb.Helper()
	must(tb, e.Put([]byte(key), []byte(value)))
}

// A watcher is a watch that stands still between the calls of its methods.
type watcher struct {
	*testing.T
	next func() (untorn.Change, error, bool)
}

func pull(t *testing.T, changes iter.Seq2[untorn.Change, error]) watcher {
	next, stop := iter.Pull2(changes)
	t.Cleanup(stop)
	return watcher{t, next}
}

func watch(t *testing.T, e *untorn.Engine, prefix string, after untorn.Position) watcher {
	return pull(t, e.Watch(t.Context(), untorn.WatchOptions{Prefix: []byte(prefix), After: after}))
}

func (w watcher) change() untorn.Change {
	w.Helper()
	change, err, _ := w.next()
	must(w.T, err)
	return change
}

// group returns the changes up to the next mark, as text.
func (w watcher) group() (text string, mark untorn.Position) {
	w.Helper()
	var lines []string
	for {
		switch c := w.change(); c.Kind {
		case untorn.ChangeMark:
			return strings.Join(lines, ", "), c.Position
		case untorn.ChangePut:
			lines = append(lines, fmt.Sprintf("%s=%s", c.Key, c.Value))
		case untorn.ChangeDelete:
			lines = append(lines, fmt.Sprintf("-%s", c.Key))
		default:
			lines = append(lines, fmt.Sprintf("-[%s,%s)", c.Key, c.End))
		}
	}
}

// want checks the next group. Unless it wants an empty one, it skips those, which come for other keys.
func (w watcher) want(want string) untorn.Position {
	w.Helper()
	got, mark := w.group()
	for got == "" && want != "" {
		got, mark = w.group()
	}
	if got != want {
		w.Fatalf("the changes are %.300q, want %.300q", got, want)
	}
	return mark
}

// wantError skips marks up to an error, which must end the watch. No error is of two kinds, but that
// ErrDiverged is also ErrExpired.
func (w watcher) wantError(kind error, words ...string) {
	w.Helper()
	change, err, _ := w.next()
	for err == nil && change.Kind == untorn.ChangeMark {
		change, err, _ = w.next()
	}
	enginetest.WantError(w.T, err, kind, words...)
	if errors.Is(err, untorn.ErrDiverged) != errors.Is(kind, untorn.ErrDiverged) || errors.Is(err, untorn.ErrCorrupt) != errors.Is(kind, untorn.ErrCorrupt) {
		w.Errorf("%v is of another kind too", err)
	}
	if errors.Is(kind, untorn.ErrDiverged) {
		enginetest.WantError(w.T, err, untorn.ErrExpired)
	}
	if _, _, more := w.next(); more {
		w.Error("the watch went on after an error")
	}
}

func wantMirrored(t *testing.T, m *enginetest.Mirror, e *untorn.Engine) {
	t.Helper()
	want := enginetest.Everything(t, e)
	maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, string(m.Prefix)) })
	if got := m.Contents(time.Now()); !maps.Equal(got, want) {
		t.Fatalf("the mirror differs (-volume +mirror):\n%.1000s", cmp.Diff(want, got))
	}
}

func copyOf(t *testing.T, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	must(t, err)
	copied := enginetest.Path(t)
	must(t, os.WriteFile(copied, contents, 0o600))
	return copied
}
