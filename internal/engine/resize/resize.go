// Package resize owns the size of an open volume. The volume grows and shrinks beside its writers,
// when a caller asks for that and, with a [Policy], by itself:
//
//	policy.go  which size suits which data
//	growth.go  the steps of a growth        ahead.go  when the volume grows by itself
//	shrink.go  the steps of a shrink        slack.go  when the volume shrinks by itself
//	journal.go the journal's move, which either may need
//
// Invariants:
//
//   - The size and the journal's place change in one superblock update each. A crash leaves the old or the new.
//   - No value or blob is put in a block that either superblock copy leaves out.
//   - The journal that either copy names holds every commit after that copy's checkpoint.
//   - A smaller size comes with a checkpoint that began when the blocks past that size were free and out of
//     use. So neither that checkpoint nor a later commit names one of those blocks.
//   - A file is truncated only when both copies have the smaller size. It never has a hole.
//   - A shrink leaves the whole reserve and the room of every admitted write. It ends no view.
//   - By itself the volume never takes the file system's last room: see [keptFree].
//   - No growth or shrink puts the longest journal out of reach: see [Policy.longestJournal].
//   - A file system that has no room changes nothing, and stops nothing.
//   - While the size suits the data, nothing runs and no timer is set.
//
// The package imports volume, store, commit, checkpoint and mover. Resizer.shrinking is held for the whole
// of a shrink, and is taken before Resizer.changing, which is held while the layout changes. A write waits for
// changing only if it lacks room or a longer journal. So nothing that holds changing may need room.
package resize

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/checkpoint"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/mover"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// Config is what a [Resizer] works on.
type Config struct {
	Health      *health.Health
	Log         *slog.Logger
	Volume      *volume.Volume
	Store       *store.Store
	Pipeline    *commit.Pipeline
	Checkpoints *checkpoint.Checkpointer
	Mover       *mover.Mover
	Policy      Policy
	// MaxSize is the policy's limit in bytes, as the user gave it. It is for messages.
	MaxSize int64
}

// A Resizer is safe for concurrent use.
type Resizer struct {
	Config
	shrinking, changing health.JobLock
	// cramped says that the file system had no room at the last try. It needs changing.
	cramped bool
	// snug says that a caller has shrunk the volume, and that it has not grown since. It then grows ahead of
	// need only with less than snugHeadroom to spare, or it would undo the shrink at once. Both need changing.
	snug         bool
	snugHeadroom int64
	// floor is the size that a caller has last grown the volume to, or zero. The volume keeps that size until a caller shrinks it.
	floor atomic.Int64
	// longestJournal is the result of [Policy.longestJournal] for the present size.
	longestJournal atomic.Int64
	// These tell the two goroutines that the size has changed.
	resizedForGrowth, resizedForShrink wake.Signal
	running                            sync.WaitGroup
}

// New returns a resizer that does nothing unasked until it is started.
func New(cfg Config) *Resizer {
	if cfg.Volume.Stats().Info.Raw {
		cfg.Policy = Policy{}
	}
	r := &Resizer{
		Config: cfg, shrinking: cfg.Health.NewJobLock(), changing: cfg.Health.NewJobLock(),
		resizedForGrowth: wake.New(), resizedForShrink: wake.New(),
	}
	r.publish()
	return r
}

// Start finishes a shrink that a crash has interrupted. It then has the volume follow its data, until the health refuses writes.
func (r *Resizer) Start() {
	if r.Store.Superblock().Truncate {
		if err := r.truncate(func() {}); err != nil {
			r.Log.Warn("the file is longer than its volume", "cause", err)
		}
	}
	if r.Policy.Limit > 0 && !r.Policy.OnDemand {
		r.running.Go(r.growAhead)
		r.running.Go(r.shrinkWhenSlack)
	}
}

// Wait returns when no growth or shrink is under way. The health must already refuse writes,
// so that no other begins.
func (r *Resizer) Wait() {
	r.running.Wait()
	r.shrinking.Wait()
	r.changing.Wait()
}

// publish passes on what the volume can still do by itself. It needs changing.
func (r *Resizer) publish() {
	sb := r.Store.Superblock()
	r.longestJournal.Store(r.Policy.longestJournal(&sb))
	r.Store.Space().SetCanGrow(!r.cramped && sb.Blocks < r.Policy.Limit)
}

// relayout has the engine use the layout that both superblock copies now hold. It needs changing.
func (r *Resizer) relayout() error {
	if err := r.Store.Relayout(); err != nil {
		r.Health.Stop(fmt.Errorf("take up the new size: %w", err))
		return r.Health.Commit()
	}
	r.resizedForGrowth.Raise()
	r.resizedForShrink.Raise()
	return nil
}
