package modeltest

import (
	"context"
	"errors"

	"github.com/untorn-kv/untorn"
)

// A scrubbing is the scrub that runs beside the model's steps. It must change no answer, and it waits for the model's snapshots.
type scrubbing struct {
	cancel func()
	done   chan error
}

func init() {
	addOperation(1, (*model).startScrub)
	addCheck(func(m *model) {
		if len(stateOf[scrubbing](m).done) > 0 {
			m.endScrub()
		}
	})
	addReopenHooks((*model).endScrub, nil)
}

func (m *model) startScrub() {
	m.endScrub()
	ctx, cancel := context.WithCancel(m.t.Context())
	e, done := m.e, make(chan error, 1)
	*stateOf[scrubbing](m) = scrubbing{cancel, done}
	go func() { done <- e.Scrub(ctx, untorn.ScrubOptions{}) }()
}

func (m *model) endScrub() {
	s := stateOf[scrubbing](m)
	if s.done == nil {
		return
	}
	s.cancel()
	if err := <-s.done; !errors.Is(err, context.Canceled) {
		must(m.t, err)
	}
	*s = scrubbing{}
}
