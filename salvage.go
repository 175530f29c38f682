package untorn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/superblock"
	"github.com/untorn-kv/untorn/journal"
)

// Salvage calls save with every key whose value is intact, in byte order, also for
// a volume that [Open] refuses as damaged. It writes nothing. The report names the
// other keys, and says what else may be missing. After [DamageJournal], a saved
// value may be an older one, or one that was deleted.
//
// An error from save ends it, and is returned.
func Salvage(ctx context.Context, path string, opts SalvageOptions, save func(key, value []byte) error) (Report, error) {
	var report Report
	e, err := newEngine(path, Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		err = closing(e.salvage(ctx, opts, save, &report), e.release)
	}
	return report, pathError("salvage", path, err)
}

func (e *Engine) salvage(ctx context.Context, opts SalvageOptions, save func(key, value []byte) error, report *Report) error {
	found := func(d Damage) { report.Damage = append(report.Damage, d) }
	header, err := e.readHeader()
	if err != nil {
		return err
	}
	sb, err := e.salvageSuperblock(&header, found)
	if err != nil {
		return err
	}
	report.Damage = append(report.Damage, headerDamage(&header)...)
	e.dev.Device = forgivingDevice{e.dev.Device}
	if err := e.recover(&sb, found); err != nil {
		return indexError(err)
	}
	s, err := e.snapshot(ctx)
	if err != nil {
		return err
	}
	defer s.release()
	meter := progressMeter{report: opts.Progress, total: s.at.totals.ValueBytes}
	return s.each(func(en entry) error {
		if err := save(bytes.Clone(en.key), append([]byte{}, en.value...)); err != nil {
			return err
		}
		report.Keys++
		report.ValueBytes += int64(len(en.value))
		meter.add(int64(len(en.value)))
		return nil
	}, func(d Damage) error {
		found(d)
		return nil
	})
}

// salvageSuperblock accepts a truncated or partly overwritten volume. With no
// superblock left it makes one up from the journal, whose blocks describe themselves.
func (e *Engine) salvageSuperblock(header *superblock.Header, found func(Damage)) (superblock.Superblock, error) {
	_, refusal := identify(e.dev, header, superblock.Ready)
	sb, err := header.Newest()
	switch {
	case errors.Is(err, ErrVersion) || err == nil && sb.State != superblock.Ready:
		return sb, refusal
	case err == nil:
		if refusal != nil {
			found(Damage{Kind: DamageHeader, Detail: refusal.Error()})
		}
		return sb, nil
	}
	r, discoverErr := journal.Discover(e.dev, superblock.JournalStart, superblock.MaxJournalBlocks)
	if discoverErr != nil {
		if errors.Is(err, ErrCorrupt) {
			refusal = fmt.Errorf("%w, and the journal is empty: nothing can be saved", err)
		}
		return sb, refusal
	}
	found(Damage{Kind: DamageIndex, Detail: "with no superblock, only the keys still in the journal can be found"})
	return superblock.Superblock{
		State: superblock.Ready, VolumeID: r.Ring.VolumeID, Epoch: r.Epoch, Generation: r.Ring.Generation,
		Blocks: e.dev.Size() / blockdev.BlockSize, JournalBlocks: r.Ring.Blocks, JournalSeq: r.From,
	}, nil
}

// A forgivingDevice calls what cannot be read damaged, so that a bad sector costs
// only what lies in it.
type forgivingDevice struct{ blockdev.Device }

func (d forgivingDevice) Read(reqs []blockdev.Request) error {
	if d.Device.Read(reqs) == nil {
		return nil
	}
	if err := d.Device.Read(reqs); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return nil
}
