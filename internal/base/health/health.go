// Package health holds the one value that says what an engine may still do. Every
// part asks it, and any part may make it worse. It never gets better: an engine
// that has stopped is opened again.
//
//	state     takes writes  commits those taken  serves reads
//	Serving   yes           yes                  yes
//	ReadOnly  ErrReadOnly   has none             yes
//	Draining  ErrClosed     yes                  yes
//	Stopped   ErrFailed     ErrFailed            yes
//	Closed    ErrClosed     ErrClosed            ErrClosed
//
// The package imports only the module's errors. Its lock orders the changes of
// state, and asking takes no lock.
package health

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// A State is a row of the table above. An engine only ever moves down it.
type State uint8

// The states.
const (
	Serving State = iota
	ReadOnly
	// Draining means that Close has begun.
	Draining
	// Stopped means that a write failed, or that none would be safe.
	Stopped
	Closed
)

// A Health is safe for concurrent use.
type Health struct {
	log *slog.Logger
	now atomic.Pointer[status]

	mu               sync.Mutex
	refusing, halted chan struct{}
}

type status struct {
	state State
	// failure is why writing first stopped. It wraps ErrFailed.
	failure error
}

// New returns the health of an engine that starts in state Serving or ReadOnly.
func New(state State, log *slog.Logger) *Health {
	h := &Health{log: log, refusing: make(chan struct{}), halted: make(chan struct{})}
	h.now.Store(&status{})
	h.worsen(state, nil)
	return h
}

// State returns the present state.
func (h *Health) State() State { return h.now.Load().state }

// Failure returns why writing has stopped, or nil. It still does so after Close.
func (h *Health) Failure() error { return h.now.Load().failure }

// Admit says why no new write may be taken, or returns nil.
func (h *Health) Admit() error {
	switch s := h.now.Load(); s.state {
	case Serving:
		return nil
	case ReadOnly:
		return fault.ErrReadOnly
	case Stopped:
		return s.failure
	}
	return fault.ErrClosed
}

// Commit says why nothing more may be written to the device, or returns nil.
func (h *Health) Commit() error {
	if h.State() == Draining {
		return nil
	}
	return h.Admit()
}

// Read says why nothing may be read, or returns nil.
func (h *Health) Read() error {
	if h.now.Load().state == Closed {
		return fault.ErrClosed
	}
	return nil
}

// Refusing is closed once [Health.Admit] returns an error.
func (h *Health) Refusing() <-chan struct{} { return h.refusing }

// Halted is closed once the state is Stopped or worse.
func (h *Health) Halted() <-chan struct{} { return h.halted }

// Drain refuses new writes, and lets those already taken finish.
func (h *Health) Drain() { h.worsen(Draining, nil) }

// Stop ends all writing. The first cause is logged and kept.
func (h *Health) Stop(cause error) { h.worsen(Stopped, cause) }

// Close refuses everything.
func (h *Health) Close() { h.worsen(Closed, nil) }

func (h *Health) worsen(to State, cause error) {
	var failure error
	if cause != nil {
		failure = fmt.Errorf("%w until the volume is reopened: %w", fault.ErrFailed, cause)
	}
	if h.change(to, failure) {
		h.log.Error("writing has stopped until the volume is reopened", "cause", cause)
	}
}

// change says whether failure is the first.
func (h *Health) change(to State, failure error) (first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	was := h.now.Load()
	if to <= was.state {
		return false
	}
	next := &status{state: to, failure: was.failure}
	first = was.failure == nil && failure != nil
	if first {
		next.failure = failure
	}
	h.now.Store(next)
	if was.state == Serving {
		close(h.refusing)
	}
	if was.state < Stopped && to >= Stopped {
		close(h.halted)
	}
	return first
}
