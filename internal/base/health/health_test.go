package health

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

var errCause = errors.New("the cause")

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// This is the table in the package's comment. Each row is reached from every row
// above it, and no row above it can be reached again.
func TestEachStateAllowsWhatTheTableSays(t *testing.T) {
	rows := []struct {
		state               State
		enter               func(*Health)
		admit, commit, read error
	}{
		{Serving, func(*Health) {}, nil, nil, nil},
		{ReadOnly, func(h *Health) { h.worsen(ReadOnly, nil) }, fault.ErrReadOnly, fault.ErrReadOnly, nil},
		{Draining, (*Health).Drain, fault.ErrClosed, nil, nil},
		{Stopped, func(h *Health) { h.Stop(errCause) }, fault.ErrFailed, fault.ErrFailed, nil},
		{Closed, (*Health).Close, fault.ErrClosed, fault.ErrClosed, fault.ErrClosed},
	}
	for i, first := range rows {
		for j, second := range rows {
			h := New(Serving, slog.New(slog.DiscardHandler))
			first.enter(h)
			second.enter(h)
			want := rows[max(i, j)]
			if h.State() != want.state || !errors.Is(h.Admit(), want.admit) || !errors.Is(h.Commit(), want.commit) || !errors.Is(h.Read(), want.read) {
				t.Errorf("states %d then %d give state %d: %v, %v, %v", first.state, second.state, h.State(), h.Admit(), h.Commit(), h.Read())
			}
			if isClosed(h.Refusing()) != (want.admit != nil) || isClosed(h.Halted()) != (want.state >= Stopped) {
				t.Errorf("in state %d, Refusing is closed: %v, and Halted: %v", h.State(), isClosed(h.Refusing()), isClosed(h.Halted()))
			}
		}
	}
}

func TestTheFirstCauseIsLoggedOnceAndKept(t *testing.T) {
	var log bytes.Buffer
	h := New(Serving, slog.New(slog.NewTextHandler(&log, nil)))
	h.Stop(errCause)
	h.Stop(errors.New("a later failure"))
	h.Stop(errors.New("a later failure"))
	h.Close()
	if err := h.Failure(); !errors.Is(err, errCause) || !errors.Is(err, fault.ErrFailed) {
		t.Errorf("the failure is %v", err)
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, errCause.Error()) {
		t.Errorf("the log has %q", got)
	}
}
