package index

import (
	"sync"
	"sync/atomic"
)

// group makes several changes visible at once. The writer stamps the leaves it
// changes with the open group's number, and readers of those wait for its end.
type group struct {
	open  atomic.Uint64 // 0 if none
	last  uint64        // the writer's own
	mu    sync.Mutex
	ended sync.Cond
}

// Begin opens a group of changes, which become visible together at End.
func (t *Tree) Begin() {
	t.group.last++
	t.group.open.Store(t.group.last)
}

// End closes the group that Begin opened.
func (t *Tree) End() {
	t.group.mu.Lock()
	t.group.open.Store(0)
	t.group.mu.Unlock()
	t.group.ended.Broadcast()
}

func (g *group) isOpen(number uint64) bool { return number != 0 && g.open.Load() == number }

func (g *group) wait(number uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.isOpen(number) {
		g.ended.Wait()
	}
}
