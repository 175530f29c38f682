package volume

import (
	"math"
	"sync"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// A gate is the volume's target. It shows each request that changes the target to the [Erasure] that
// is under way, if there is one.
type gate struct {
	target.Target
	// changing is held for reading during each such request, and guards erasure.
	changing sync.RWMutex
	erasure  *Erasure
}

// follow sets the erasure. It returns once the requests that came before have completed.
func (g *gate) follow(e *Erasure) {
	g.changing.Lock()
	defer g.changing.Unlock()
	g.erasure = e
}

func (g *gate) Write(reqs []blockdev.Request) error {
	g.changing.RLock()
	defer g.changing.RUnlock()
	g.erasure.admitWrites(reqs...)
	return g.Target.Write(reqs)
}

func (g *gate) WriteDurable(reqs []blockdev.Request) error {
	g.changing.RLock()
	defer g.changing.RUnlock()
	g.erasure.admitWrites(reqs...)
	return g.Target.WriteDurable(reqs)
}

// Extend does not count as an overwrite, since a full file system may refuse it and stop nothing.
func (g *gate) Extend(r blockdev.Request) error {
	g.changing.RLock()
	defer g.changing.RUnlock()
	defer g.erasure.exclude()()
	return g.Target.Extend(r)
}

// Discard does not count as an overwrite, since the device may keep the bytes.
func (g *gate) Discard(offset, length int64) error {
	g.changing.RLock()
	defer g.changing.RUnlock()
	defer g.erasure.exclude()()
	return g.Target.Discard(offset, length)
}

func (g *gate) Shorten(size int64) error {
	g.changing.RLock()
	defer g.changing.RUnlock()
	defer g.erasure.exclude()()
	err := g.Target.Shorten(size)
	if err == nil && g.erasure != nil {
		g.erasure.Forget((size+blockSize-1)/blockSize, math.MaxInt64)
	}
	return err
}
