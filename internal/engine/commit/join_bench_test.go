package commit

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/journal"
)

// BenchmarkJoin bounds how long a put holds the pipeline's lock. All that join does is under the lock, except the copy of a value
// that is longer than maxLockedCopy. So the last size stands for all longer ones.
func BenchmarkJoin(b *testing.B) {
	for _, size := range []int{8, 100, maxLockedCopy, maxLockedCopy + 1} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			const perCommit = 50
			p := New(Config{Health: health.New(health.Serving, slog.New(slog.DiscardHandler)), Ring: journal.Ring{Blocks: 1024}})
			p.inFlight, p.inFlightWrites = 1, 1<<20 // The open commit is never worth sending.
			writes := []Write{Put(make([]byte, 16), make([]byte, size))}
			cost := costOf(writes)
			for b.Loop() {
				if _, err := p.join(writes, &cost, nil, true); err != nil {
					b.Fatal(err)
				}
				if p.open.writes() == perCommit {
					p.open.reset()
				}
			}
		})
	}
}
