package tree

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

func TestArenaReusesAndReturnsMemory(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	var a Arena
	defer a.Close()
	blocks := make([]Block, 1500)
	for range 20000 {
		i := rng.IntN(len(blocks))
		if b := blocks[i].b; b != nil && (b[0] != byte(i) || b[len(b)-1] != byte(i)) {
			t.Fatal("blocks overlap")
		}
		a.Free(blocks[i])
		blocks[i] = a.alloc(1 + rng.IntN(1<<(10+rng.IntN(8))))
		blocks[i].b[0], blocks[i].b[len(blocks[i].b)-1] = byte(i), byte(i)
	}
	if used, held := a.usedBytes.Load(), int64(len(a.regions))*regionBytes; held > used*5/4+2*regionBytes {
		t.Errorf("holds %d bytes for %d in use", held, used)
	}
	for _, b := range blocks {
		a.Free(b)
	}
	if held := slices.DeleteFunc(slices.Clone(a.regions), func(r region) bool { return r.mem == nil }); len(held) != 1 || a.usedBytes.Load() != 0 {
		t.Errorf("holds %d regions and %d bytes when empty", len(held), a.usedBytes.Load())
	}
}

// A budget moves memory from the leaves to the filters and nodes as an index grows.
func TestArenaReturnsMemoryWhenItsUseFalls(t *testing.T) {
	rng := rand.New(rand.NewPCG(testenv.Seed(t), 0))
	var a Arena
	defer a.Close()
	blocks := make([]Block, 6000)
	for _, count := range []int{len(blocks), len(blocks) / 4} {
		for _, b := range blocks[count:] {
			a.Free(b)
		}
		blocks = blocks[:count]
		for range 3 {
			rng.Shuffle(count, func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
			for i := range blocks {
				a.Free(blocks[i])
				blocks[i] = a.alloc(8<<10 + rng.IntN(8<<10))
			}
		}
	}
	held := slices.DeleteFunc(slices.Clone(a.regions), func(r region) bool { return r.mem == nil })
	if used := a.usedBytes.Load(); int64(len(held))*regionBytes > used*5/4+2*regionBytes {
		t.Errorf("holds %d regions for %d bytes in use", len(held), used)
	}
}
