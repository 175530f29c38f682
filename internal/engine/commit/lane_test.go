package commit

import (
	"testing"

	"github.com/untorn-kv/untorn/journal"
)

func TestFits(t *testing.T) {
	const mib, ring = 1 << 20, 1024
	tiny, huge := load{100, 50}, load{16 * mib, 30_000}
	wholeRing := load{0, journal.Capacity(ring)}
	for name, c := range map[string]struct {
		small, large, more, waiting load
		want                        bool
	}{
		"an empty commit takes anything":               {more: wholeRing, want: true},
		"a small write fits beside the largest":        {small: tiny, large: huge, more: tiny, waiting: huge, want: true},
		"but only up to its share":                     {small: load{mib, 50}, large: huge, more: tiny},
		"small writes may fill a commit by themselves": {small: load{7 * mib, 50}, more: tiny, want: true},
		"and no more": {small: load{8 * mib, 50}, more: tiny},
		"the first large write fits beside small ones": {small: load{8 * mib, 50}, more: huge, want: true},
		"a second fits only within the commit's size":  {large: load{4 * mib, 50}, more: load{4 * mib, 50}, want: true},
		"and not past it":                               {small: tiny, large: load{4 * mib, 50}, more: load{4 * mib, 50}},
		"records are limited too":                       {small: load{0, journal.Capacity(64)}, more: tiny},
		"nothing takes a commit past the ring":          {small: tiny, more: wholeRing},
		"small writes make way for what needs the ring": {more: tiny, waiting: wholeRing},
	} {
		if got := fits([2]load{small: c.small, large: c.large}, c.more, c.waiting, ring, 8*mib); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
