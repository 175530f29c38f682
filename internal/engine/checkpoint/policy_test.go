package checkpoint

import (
	"testing"

	"github.com/untorn-kv/untorn/internal/engine/commit"
)

func TestWhenACheckpointIsDueAndWhenItIsLate(t *testing.T) {
	for _, c := range []struct {
		name      string
		backlog   commit.Backlog
		due, late bool
	}{
		{"idle", commit.Backlog{}, false, false},
		{"half of the journal", commit.Backlog{Unsaved: true, Used: 32}, false, false},
		{"more than half", commit.Backlog{Unsaved: true, Used: 33}, true, false},
		{"seven eighths", commit.Backlog{Unsaved: true, Used: 56}, true, false},
		{"more than that", commit.Backlog{Unsaved: true, Used: 57}, true, true},
		{"a large batch waits", commit.Backlog{Unsaved: true, Used: 1, Blocked: true}, true, true},
		{"all of the backlog is still in flight", commit.Backlog{Used: 60, Blocked: true}, false, true},
		{"some changed index", commit.Backlog{Unsaved: true, Dirty: 29}, false, false},
		{"half of what is due", commit.Backlog{Unsaved: true, Dirty: 30}, false, true},
		{"all of it", commit.Backlog{Unsaved: true, Dirty: 60}, true, true},
	} {
		c.backlog.Ring = 64
		if Due(c.backlog) != c.due || late(c.backlog) != c.late {
			t.Errorf("%s: due: %v, late: %v", c.name, Due(c.backlog), late(c.backlog))
		}
	}
}
