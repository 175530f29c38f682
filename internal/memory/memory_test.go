package memory

import (
	"fmt"
	"math"
	"testing"
)

const mib = 1 << 20

// poolOf returns a pool on a machine of which three quarters are available.
func poolOf(bytes int64) *pool {
	info := fmt.Sprintf("MemTotal: %d kB\nMemAvailable: %d kB\n", bytes>>10, bytes>>10/4*3)
	return &pool{find: func() system { return systemOf(map[string]string{"proc/meminfo": info}) }}
}

func TestEnginesShareOneBudget(t *testing.T) {
	p := poolOf(1 << 30)
	first := p.join(Wishes{})
	var told Shares
	first.Follow(func(s Shares) { told = s })
	if told.Total() != 256*mib {
		t.Fatalf("a lone engine has %d bytes", told.Total())
	}
	var others []*Account
	for range 9 {
		others = append(others, p.join(Wishes{}))
	}
	sum := told.Total()
	for _, a := range others {
		sum += a.Budget()
	}
	if sum > 256*mib || sum < 255*mib {
		t.Errorf("ten engines have %d bytes between them", sum)
	}
	for _, a := range others {
		a.Close()
	}
	if told.Total() != 256*mib {
		t.Errorf("the last engine has %d bytes", told.Total())
	}
}

func TestCachesShareWhatIsAvailable(t *testing.T) {
	const all = 1024 * mib / 4 * 3 / 8 * 7
	p := poolOf(1 << 30)
	a, b := p.join(Wishes{}), p.join(Wishes{})
	if room := a.CacheRoom(all, true); room != all {
		t.Errorf("a cache beside an empty one may have %d bytes", room)
	}
	if room := b.CacheRoom(all/4, true); room != all/2 {
		t.Errorf("a cache beside a full one may have %d bytes", room)
	}
	if room := a.CacheRoom(all, true); room != all-all/4 {
		t.Errorf("the full cache may keep %d bytes", room)
	}
}

func TestCacheThatCannotBeTakenBackIsModest(t *testing.T) {
	for _, c := range []struct{ machine, want int64 }{{0, 64 * mib}, {24 << 30, 64 * mib}, {128 * mib, 16 * mib}} {
		a := poolOf(c.machine).join(Wishes{})
		// A process may lock its memory after Open, when the cache has been given its largest size.
		if most, room := a.MaxCacheBytes(false), a.CacheRoom(0, false); most != c.want || room != c.want {
			t.Errorf("with %d bytes of memory: a cache of %d, with room for %d", c.machine, most, room)
		}
	}
}

func TestMemoryBytesBoundsAllUses(t *testing.T) {
	for _, w := range []Wishes{
		{MemoryBytes: 64 * mib}, {MemoryBytes: 1 << 30}, {MemoryBytes: 1 << 30, CacheBytes: -1}, {MemoryBytes: 1 << 30, CacheBytes: 900 * mib},
		{MemoryBytes: 1 << 30, IndexBytes: 700 * mib}, {MemoryBytes: 1 << 30, CacheBytes: 100 * mib, IndexBytes: mib},
		{MemoryBytes: 64 * mib, CacheBytes: -1, IndexBytes: 24 * mib}, // It leaves nothing for watchers.
	} {
		if err := w.Check(); err != nil {
			t.Fatal(err)
		}
		a := poolOf(24 << 30).join(w)
		cache := a.MaxCacheBytes(true)
		if sum := a.Budget() + cache; sum > w.MemoryBytes || w.IndexBytes == 0 && sum != w.MemoryBytes {
			t.Errorf("%+v: %d bytes in all", w, sum)
		}
		if w.CacheBytes > 0 && cache != w.CacheBytes || w.IndexBytes > 0 && a.Shares().Index != w.IndexBytes {
			t.Errorf("%+v: a cache of %d and an index of %d", w, cache, a.Shares().Index)
		}
	}
	for _, w := range []Wishes{
		{MemoryBytes: -1}, {MemoryBytes: 63 * mib}, {MemoryBytes: 64 * mib, CacheBytes: 60 * mib}, {MemoryBytes: 64 * mib, IndexBytes: 60 * mib},
		{MemoryBytes: 1 << 30, CacheBytes: math.MaxInt64}, {MemoryBytes: 1 << 30, IndexBytes: math.MaxInt64},
	} {
		if w.Check() == nil {
			t.Errorf("%+v is accepted", w)
		}
	}
	if err := (Wishes{MemoryBytes: math.MaxInt64, CacheBytes: math.MaxInt64 / 4}).Check(); err != nil {
		t.Error(err)
	}
}
