package state

import (
	"fmt"
	"log/slog"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/wake"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/space"
)

// Options configures [Open].
type Options struct {
	Health *health.Health
	Log    *slog.Logger
	// IndexBytes is the index's budget. Zero is no limit.
	IndexBytes int64
	// Salvage, if set, is told of damage that would fail the Open, which then goes on.
	Salvage *Salvage
}

// Salvage hears of what recovery has to skip.
type Salvage struct{ LostRoot, LostRuns, BadCommit func(error) }

// ZoneOf returns a volume's data zone.
func ZoneOf(sb *superblock.Superblock) datazone.Zone {
	return datazone.Zone{Start: sb.DataStart(), Blocks: sb.DataBlocks()}
}

// rewriteBytes lets a checkpoint, which comes at half a journal, rewrite four times what was journalled.
func rewriteBytes(sb *superblock.Superblock) int64 {
	return min(2*sb.JournalBlocks*blockdev.BlockSize, 32<<20)
}

// Open loads a checkpoint and replays the journal after it. It writes nothing.
func Open(dev blockdev.Device, sb superblock.Superblock, opts Options) (*State, error) {
	s := &State{
		health: opts.Health, log: opts.Log, locked: make(chan struct{}, 1), last: lastCheckpoint{sb: sb},
		wentBlind: wake.New(), merges: merges{wanted: wake.New()}, expiries: Alarm{changed: wake.New()},
		loader: NewLoader(&datazone.Reader{Dev: dev, Zone: ZoneOf(&sb), Mishaps: &datazone.Mishaps{}, Budget: &datazone.ReadBudget{}}, &sb),
	}
	s.version.Store(int64(sb.Version()))
	tiers := index.TieredOptions{BudgetBytes: opts.IndexBytes, RewriteBytes: rewriteBytes(&sb)}
	if opts.Salvage != nil {
		tiers.LostRuns = opts.Salvage.LostRuns
	}
	tree, err := index.OpenTiered(s.loader, sb.IndexRoot, tiers)
	if err != nil && opts.Salvage != nil {
		opts.Salvage.LostRoot(err)
		tree, err = index.OpenTiered(s.loader, nil, tiers)
	}
	if err != nil {
		return nil, fmt.Errorf("the index's root: %w", IndexError(err))
	}
	tree.SetWriteThrough(false) // Which reserve the volume has is known only after replay.
	s.tree = tree
	s.books = books{zone: s.Reader().Zone, tree: tree, loader: s.loader, totals: sb.Totals, followed: sb.Followed, seq: sb.JournalSeq - 1, unstamped: sb.Version() < 3}
	var blocks *datazone.Space
	if err = s.openHistory(opts.Salvage != nil); err == nil {
		blocks, err = s.recover(opts.Salvage)
	}
	if err != nil {
		tree.Close()
		return nil, IndexError(err)
	}
	s.books.history.Recovered(&sb, s.books.seq, opts.Salvage != nil)
	s.space = space.New(s.health, blocks, s.Reader().Zone, JournalRun(&sb), s.books.forSpace(), s.last.savedMap, sb.JournalSeq-1)
	s.applied.Store(s.books.seq)
	s.expiries.Set(tree.EarliestExpiry())
	s.publishTotals()
	s.books.records = nil // Those that were replayed are no burst.
	s.chooseBlind()
	s.signalUnsettled()
	return s, nil
}

func (s *State) recover(salvage *Salvage) (blocks *datazone.Space, err error) {
	sb := &s.last.sb
	recounted := sb.Recount
	if salvage != nil {
		s.books.unreliable = true
		blocks, err = s.useMap(&datazone.SavedMap{}, datazone.NewLedger(s.Reader().Zone))
	} else {
		blocks, err = s.loadMap()
	}
	s.books.missed = sb.Recount // It is still set if the ledger could not be recounted.
	if ring := sb.Ring(); err != nil || sb.Clean && !ring.Outdates(s.Reader().Dev, sb.JournalSeq, sb.Epoch) {
		return blocks, err
	}
	return blocks, s.replay(blocks, salvage, !recounted && !s.books.unreliable)
}

func (s *State) useMap(saved *datazone.SavedMap, ledger *datazone.Ledger) (*datazone.Space, error) {
	s.last.savedMap, s.books.ledger = saved, ledger
	blocks, err := datazone.NewSpace(ledger, saved)
	if err != nil || s.books.unreliable {
		return blocks, err
	}
	return blocks, blocks.Lend(JournalRun(&s.last.sb))
}

// loadMap reads the saved space map. It works the map out from the index instead if
// the saved one is damaged, or counts values whose keys were lost.
func (s *State) loadMap() (blocks *datazone.Space, err error) {
	sb, readOnly := &s.last.sb, s.health.State() == health.ReadOnly
	saved, ledger, mapErr := datazone.LoadMap(s.Reader(), sb.MapRoot)
	if mapErr == nil {
		blocks, mapErr = s.useMap(saved, ledger)
	}
	if mapErr == nil && (!sb.Recount || readOnly) {
		return blocks, nil
	}
	recount := NewRecount(s.Reader().Zone)
	err = recount.AddCheckpoint(s.Reader(), sb, s.books.history.Blobs(), index.Visitor{Entry: recount.AddEntry, Superseded: recount.AddEntry, Damage: func(damage *index.DamageError) error {
		if damage.Recorded {
			return nil
		}
		// The blob might read well next time, and point at blocks that were given away.
		return damage
	}})
	switch {
	case err == nil:
		s.books.totals, sb.Recount = recount.Totals, false
	case mapErr == nil:
		return blocks, nil // The saved map wastes some space, but is safe.
	case readOnly:
		s.books.unreliable = true
	default:
		return nil, fmt.Errorf("the space map is bad (%w), and the index that would rebuild it too: %w", mapErr, err)
	}
	if mapErr != nil {
		s.log.Warn("rebuilt the space map from the index", "cause", mapErr)
		saved = &datazone.SavedMap{}
	}
	return s.useMap(saved, recount.Ledger)
}
