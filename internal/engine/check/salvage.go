package check

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/health"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/journal"
)

// trustedBlocks is the size, 256 GiB, that a superblock may claim however little of the volume is left.
const trustedBlocks = 1 << 26

// Salvage calls save with every key of a read-only volume whose value is intact, also
// if the volume does not open. An error from save ends it.
func Salvage(ctx context.Context, vol *volume.Volume, indexBytes int64,
	onProgress func(done, total int64), save func(key, value []byte, expires int64) error,
) (Report, error) {
	device := newProbe(vol)
	s := salvager{dev: forgivingDevice{vol, device}, indexBytes: indexBytes}
	header, unread := vol.ReadHeader()
	if unread != nil && header.Errs[0] == nil {
		return s.Report, unread // It did not get as far as the copies.
	}
	sb, err := s.superblock(&header)
	if err != nil && unread != nil {
		err = unread
	}
	if err == nil {
		s.badHeader(&header)
		err = s.saveAll(ctx, sb, onProgress, save)
	}
	// The findings stay, since they may bear on keys that were saved. But they are no verdict.
	if len(s.Damage) > 0 && (err == nil || errors.Is(err, fault.ErrCorrupt)) {
		err = cmp.Or(device.failure(), err)
	}
	return s.Report, err
}

type salvager struct {
	dev        blockdev.Device
	indexBytes int64
	Report
}

func (s *salvager) saveAll(ctx context.Context, sb superblock.Superblock, onProgress func(done, total int64), save func(key, value []byte, expires int64) error) error {
	quiet := slog.New(slog.DiscardHandler)
	lostRoot := func(err error) { s.found(Index, "only the keys still in the journal can be found: %v", err) }
	lostRuns := func(err error) {
		s.found(Index, "the index's latest changes are lost, but for those still in the journal; "+
			"keys may be missing or stale, and deleted ones may be back: %v", err)
	}
	st, err := store.Open(s.dev, sb, store.Options{
		Health: health.New(health.ReadOnly, quiet), Log: quiet, IndexBytes: s.indexBytes,
		Salvage: &state.Salvage{LostRoot: lostRoot, LostRuns: lostRuns, BadCommit: s.badCommit},
	})
	if err != nil {
		return err
	}
	defer st.Close()
	audit, err := st.Audit()
	if err != nil {
		return err
	}
	defer audit.End(fault.ErrClosed)
	meter := progress.Meter{Report: onProgress, Total: audit.Totals.ValueBytes}
	return each(ctx, audit.View, func(v *item, damage *Damage) error {
		if v.Err != nil && !errors.Is(v.Err, fault.ErrCorrupt) {
			return v.Err // The device has stopped reading.
		}
		if damage == nil {
			if err := save(bytes.Clone(v.Key), append([]byte{}, v.Value...), stamp.ExpiryOf(v.Pointer)); err != nil {
				return err
			}
		}
		s.add(v, damage)
		meter.Add(v.Size)
		return nil
	})
}

// superblock accepts a truncated or partly overwritten volume.
func (s *salvager) superblock(header *superblock.Header) (superblock.Superblock, error) {
	_, refusal := volume.Identify(s.dev, header, superblock.Ready)
	sb, err := header.Newest()
	if errors.Is(err, fault.ErrVersion) || err == nil && sb.State != superblock.Ready {
		return sb, refusal
	}
	if err != nil {
		var ok bool
		sb, ok = s.findSuperblock(header)
		if !ok {
			if errors.Is(err, fault.ErrCorrupt) {
				refusal = fmt.Errorf("%w, and the journal is empty: nothing can be saved", err)
			}
			return sb, refusal
		}
	} else if refusal != nil {
		s.found(Header, "%v", refusal)
	}
	s.widenIfRootless(&sb)
	// Recovery takes a bit for each block, and a mere claim must not size that.
	sb.Blocks = min(sb.Blocks, max(trustedBlocks, 64*s.dev.Size()/blockdev.BlockSize))
	return sb, nil
}

// findSuperblock is for a volume whose first two copies are bad, or of different
// volumes. It goes by the third copy, or else by the journal, whose blocks describe themselves.
func (s *salvager) findSuperblock(header *superblock.Header) (sb superblock.Superblock, ok bool) {
	if sb, ok := superblock.ReadLast(s.dev); ok {
		if header.Errs[0] == nil {
			s.found(Header, "one superblock copy belongs to another volume")
		} else if !sb.Clean {
			// Replay cannot tell a journal that was wiped from one that was never written.
			s.found(Journal, "the volume was not closed, and what destroyed its superblocks "+
				"may have reached the journal; the latest changes may be missing")
		}
		return sb, true
	}
	r, err := journal.Discover(s.dev, superblock.JournalStart, superblock.MaxJournalBlocks)
	var signpost superblock.Superblock
	if err != nil {
		signpost, ok = volume.FindSignpost(s.dev)
	}
	if ok {
		r, err = journal.Discover(s.dev, signpost.RingStart(), signpost.JournalBlocks)
	}
	if err != nil {
		return sb, false
	}
	s.found(Index, "with no superblock, only the keys still in the journal can be found")
	return superblock.Superblock{
		State: superblock.Ready, VolumeID: r.Ring.VolumeID, Epoch: r.Epoch, Generation: r.Ring.Generation,
		Features: signpost.Features, Moved: signpost.Moved,
		// The end may be cut off too, and a pointer past it must cost only its value.
		Blocks: superblock.MaxBlocks, JournalBlocks: r.Ring.Blocks, JournalSeq: r.From,
	}, true
}

// widenIfRootless has all that is left in the ring replayed, also what the
// checkpoint covers, if both copies of its root, its top page or its runs' directory are lost.
func (s *salvager) widenIfRootless(sb *superblock.Superblock) {
	reader := &datazone.Reader{Dev: s.dev, Zone: state.ZoneOf(sb), Mishaps: &datazone.Mishaps{}}
	onlyRunsLost := false
	tree, err := index.OpenTiered(state.NewLoader(reader, sb), sb.IndexRoot, index.TieredOptions{LostRuns: func(error) { onlyRunsLost = true }})
	if err == nil {
		tree.Close()
	}
	if err == nil && !onlyRunsLost {
		return
	}
	if !onlyRunsLost {
		sb.Totals = superblock.Totals{}
	}
	r, err := journal.Discover(s.dev, sb.RingStart(), sb.JournalBlocks)
	if err == nil && r.Ring.VolumeID == sb.VolumeID {
		sb.Clean, sb.Generation, sb.JournalSeq = false, r.Ring.Generation, r.From
		sb.Blocks = superblock.MaxBlocks // The older commits may be from before a shrink, and point past the end.
	}
}

// A forgivingDevice calls what cannot be read damaged, so that a bad sector costs
// only what lies in it. It passes on the error of a device that has stopped reading.
type forgivingDevice struct {
	blockdev.Device
	probe probe
}

func (d forgivingDevice) Read(reqs []blockdev.Request) error {
	if d.Device.Read(reqs) == nil {
		return nil
	}
	err := d.Device.Read(reqs)
	if err != nil && d.probe.failure() == nil {
		return fmt.Errorf("%w: %w", fault.ErrCorrupt, err)
	}
	return err
}
