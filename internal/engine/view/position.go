package view

import "github.com/untorn-kv/untorn/internal/engine/history"

// Position names the state that v shows.
func (v *View) Position() history.Position { return v.s.state.PositionAt(v.seq) }

// Position names the latest state that is visible.
func (s *Source) Position() (history.Position, error) {
	return s.state.PositionAt(s.LatestSeq()), s.health.Read()
}
