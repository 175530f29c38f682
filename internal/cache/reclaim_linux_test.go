package cache

import (
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// pageOut has the kernel reclaim a part of each segment, as it would if it were short of memory.
// It takes only pages that were offered to it, and sends any others to swap at the most.
func pageOut(c *Cache, part func(segment []byte) []byte) error {
	for i := range c.log.segments {
		if s := c.log.segments[i].Load(); s != nil {
			if err := unix.Madvise(part(s.bytes), unix.MADV_PAGEOUT); err != nil {
				return err
			}
		}
	}
	return nil
}

func whole(segment []byte) []byte { return segment }

func reclaimableCache(t *testing.T, bytes int64) *Cache {
	c := newCache(t, Config{MaxBytes: bytes})
	newShelf(0, 1, each(1)).get(t, c, 0, ForIndex)
	if err := pageOut(c, whole); err != nil || !Reclaimable() {
		t.Skipf("this kernel cannot be made to take pages back: %v", err)
	}
	return c
}

func TestValuesThatTheKernelTookAreMisses(t *testing.T) {
	c, s := reclaimableCache(t, 64<<20), newShelf(1, 4000, each(blockBytes))
	s.read(t, c, 0, 4000, ForGet)
	if missed := s.read(t, c, 0, 4000, ForGet); missed > 0 {
		t.Fatalf("%.2f of the values missed before the kernel took any", missed)
	}
	if err := pageOut(c, whole); err != nil {
		t.Fatal(err)
	}
	if missed := s.read(t, c, 0, 4000, ForGet); missed < 0.8 {
		t.Errorf("the kernel could take only %.2f of the values", missed)
	}
	if missed := s.read(t, c, 0, 4000, ForGet); missed > 0 {
		t.Errorf("%.2f of the values did not come back", missed)
	}
}

func TestNoValueIsWrongWhileTheKernelTakesPages(t *testing.T) {
	c := reclaimableCache(t, 2<<20)
	rng, page := rand.New(rand.NewPCG(testenv.Seed(t), 1)), os.Getpagesize()
	var done atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !done.Load() {
			if err := pageOut(c, func(segment []byte) []byte { return segment[rng.IntN(len(segment)/page)*page:][:page] }); err != nil {
				t.Error(err)
			}
			runtime.Gosched()
		}
	})
	readAtRandom(t, c, 20_000)
	done.Store(true)
	wg.Wait()
	if stats := c.Stats(); stats.Misses <= 60 {
		t.Errorf("only %d misses, so the kernel took nothing", stats.Misses)
	}
}
