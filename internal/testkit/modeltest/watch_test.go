package modeltest

import (
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// watching has two mirrors. One starts a new watch from its position each time that it is checked.
// The other keeps its watch, which stands still between steps, often in the middle of a group.
type watching struct {
	resumed, running enginetest.Mirror
	next             func() (untorn.Change, error, bool)
	stop             func()
	nudges           int
}

func init() {
	addOperation(4, (*model).resumeWatch)
	addOperation(6, (*model).readWatch)
	addReopenHooks((*model).stopWatch, (*model).resumeWatch)
}

// startAgain says whether a watch has met a position that is too old, as after a scrub, and then empties the mirror.
func (m *model) startAgain(mirror *enginetest.Mirror, err error) bool {
	if !errors.Is(err, untorn.ErrExpired) || errors.Is(err, untorn.ErrDiverged) {
		must(m.t, err)
		return false
	}
	*mirror = enginetest.Mirror{Prefix: m.key()[:m.rng.IntN(2)]}
	return true
}

func (m *model) resumeWatch() {
	mirror := &stateOf[watching](m).resumed
	for m.startAgain(mirror, mirror.CatchUp(m.e)) {
	}
	m.wantMirrored(mirror)
}

// readWatch puts a key, so that the watch has something to yield, and takes some changes. If it gets
// as far as the mark after that put, the mirror must be up to date.
func (m *model) readWatch() {
	w := stateOf[watching](m)
	if w.next == nil {
		w.next, w.stop = iter.Pull2(m.e.Watch(m.t.Context(), untorn.WatchOptions{Prefix: w.running.Prefix, After: w.running.At}))
		m.t.Cleanup(w.stop)
	}
	w.nudges++
	key, value := string(w.running.Prefix)+"w", fmt.Sprint("nudge ", w.nudges)
	must(m.t, m.e.Put([]byte(key), []byte(value)))
	m.want[key] = []byte(value)
	nudged := false
	for range 1 + m.rng.IntN(2)*1000 + m.rng.IntN(50) {
		change, err, _ := w.next()
		if m.startAgain(&w.running, err) {
			m.stopWatch()
			return
		}
		nudged = nudged || string(change.Value) == value
		must(m.t, w.running.Apply(change))
		if nudged && change.Kind == untorn.ChangeMark {
			m.wantMirrored(&w.running)
			return
		}
	}
}

func (m *model) stopWatch() {
	w := stateOf[watching](m)
	if w.next == nil {
		return
	}
	w.stop()
	if w.next = nil; w.running.At.IsZero() { // A watch from the start expects a mirror that is empty.
		w.running = enginetest.Mirror{Prefix: w.running.Prefix}
	}
}

func (m *model) wantMirrored(mirror *enginetest.Mirror) {
	got := mirror.Contents(time.Unix(0, enginetest.Part[*store.Store](m.e).Now()))
	for key, want := range m.want {
		if value, found := got[key]; strings.HasPrefix(key, string(mirror.Prefix)) && (!found || value != string(want)) {
			m.t.Fatalf("at %v, the mirror has %d bytes for %.20q (found: %v), want %d", mirror.At, len(value), key, found, len(want))
		}
	}
	for key := range got {
		if _, found := m.want[key]; !found {
			m.t.Fatalf("at %v, the mirror still has %.20q", mirror.At, key)
		}
	}
}
