package enginetest

import (
	"testing"
	"time"

	"github.com/untorn-kv/untorn/internal/engine/resize"
)

// ShrinkSooner has a volume that is too large shrink after this long, for the length of a test.
func ShrinkSooner(tb testing.TB, patience time.Duration) {
	usual := resize.Patience
	resize.Patience = patience
	tb.Cleanup(func() { resize.Patience = usual })
}

// HurryShrinks has a shrink wait only this long for views, for the length of a test.
func HurryShrinks(tb testing.TB, patience time.Duration) {
	usual := resize.ViewPatience
	resize.ViewPatience = patience
	tb.Cleanup(func() { resize.ViewPatience = usual })
}
