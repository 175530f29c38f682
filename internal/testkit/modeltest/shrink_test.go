package modeltest

import (
	"errors"
	"strings"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

// grownBytes is what a volume gains some steps before a shrink, so that the data have somewhere to move from.
const grownBytes = 8 << 20

// A shrinkState is the size that the volume is to get back, or zero.
type shrinkState struct {
	size     int64
	prepared bool
}

func init() { addOperation(1, (*model).growOrShrink) }

// growOrShrink grows the volume, and the next time shrinks it again. Neither may change any answer, of a snapshot either.
func (m *model) growOrShrink() {
	s, total := stateOf[shrinkState](m), m.e.Stats().Space.Total
	if !s.prepared {
		enginetest.HurryShrinks(m.t, 20*time.Millisecond)
		s.prepared = true
	}
	if s.size == 0 {
		if total <= 2*untorn.MinVolumeSize {
			must(m.t, m.e.Grow(m.t.Context(), untorn.GrowOptions{Size: total + grownBytes}))
		}
		s.size = total
		return
	}
	err := m.e.Shrink(m.t.Context(), untorn.ShrinkOptions{Size: s.size})
	switch total = m.e.Stats().Space.Total; {
	case err == nil && total > s.size && m.opts.MaxSize == 0:
		m.t.Fatalf("the volume has %d bytes after a shrink to %d", total, s.size)
	case err == nil:
		s.size = 0
	case errors.Is(err, untorn.ErrFull):
		s.size += grownBytes / 2
	case !strings.Contains(err.Error(), "snapshots"):
		m.t.Fatal(err)
	}
}
