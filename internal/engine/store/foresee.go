package store

import (
	"slices"
	"sync"
)

const (
	// Fewer keys than this do not pay for a goroutine.
	minForeseenKeys = 64
	// foreseenAtOnce bounds how long the end of a look ahead is waited for.
	foreseenAtOnce = 32
)

// Foresee has the index look ahead for the keys of a commit, on a goroutine of its own,
// while the device writes that. Nothing depends on how far it gets. The keys are in use
// until stop has returned, and the store must stay open as long.
func (s *Store) Foresee(keys [][]byte) (stop func()) {
	if len(keys) < minForeseenKeys || s.tree.Flat() {
		return func() {}
	}
	l := new(lookahead)
	go l.run(s, keys)
	return l.stop
}

type lookahead struct {
	mu      sync.Mutex
	stopped bool
}

func (l *lookahead) run(s *Store, keys [][]byte) {
	for some := range slices.Chunk(keys, foreseenAtOnce) {
		l.mu.Lock()
		stopped := l.stopped
		if !stopped {
			s.tree.Foresee(some)
		}
		l.mu.Unlock()
		if stopped {
			return
		}
	}
}

func (l *lookahead) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
}
