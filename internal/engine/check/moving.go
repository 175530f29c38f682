package check

import (
	"time"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/journal"
)

// The header, the saved map and the journal are not held by a view: checkpoints go on
// and overwrite them. So what looks wrong there counts only if no checkpoint can
// have been the cause. Otherwise the check is made again on what has replaced it.

// Headers tells a reader of the superblock copies what they should hold.
type Headers interface {
	// Header returns the epoch of both copies, or zero if they may rightly differ. writing
	// says that an update is under way, and updates counts those that have begun.
	Header() (epoch uint64, updates uint64, writing bool)
}

const headerRetry = time.Millisecond

func (v *verifier) checkHeader(headers Headers) error {
	for ; v.interrupted() == nil; time.Sleep(headerRetry) {
		epoch, updates, writing := headers.Header()
		var report Report
		header, err := superblock.ReadHeader(v.audit.Reader.Dev)
		if err == nil {
			report.badHeader(&header)
		}
		for i := range header.Copies {
			if found := header.Copies[i].Epoch; epoch != 0 && header.Errs[i] == nil && found != epoch {
				report.found(Header, "superblock copy %d is of checkpoint %d, not %d: a write was lost", i, found, epoch)
			}
		}
		_, updatesAfter, _ := headers.Header()
		if err == nil && len(report.Damage) == 0 || !writing && updates == updatesAfter {
			v.report.Damage = append(v.report.Damage, report.Damage...)
			return err
		}
	}
	return nil
}

// ofLastCheckpoint runs a check until it finds nothing, or no checkpoint has ended meanwhile.
func (v *verifier) ofLastCheckpoint(check func(*superblock.Superblock, *Report) error) error {
	for sb := v.audit.Superblock; v.interrupted() == nil; {
		var report Report
		err := check(&sb, &report)
		if err == nil && len(report.Damage) == 0 {
			break
		}
		now := v.store.Superblock()
		if now.Epoch == sb.Epoch {
			v.report.Damage = append(v.report.Damage, report.Damage...)
			return err
		}
		sb = now
	}
	return nil
}

func (v *verifier) checkMap() error {
	return v.ofLastCheckpoint(func(sb *superblock.Superblock, report *Report) error {
		// A block that a checkpoint has reused is no mishap of the device's.
		reader := *v.audit.Reader
		reader.Zone, reader.Mishaps = state.ZoneOf(sb), &datazone.Mishaps{}
		if _, _, err := datazone.LoadMap(&reader, sb.MapRoot); err != nil {
			report.found(SpaceMap, "the saved space map: %v; opening for writing rebuilds it", err)
		}
		return nil
	})
}

func (v *verifier) checkJournal() error {
	return v.ofLastCheckpoint(func(sb *superblock.Superblock, report *Report) error {
		if v.audit.Seq() < sb.JournalSeq {
			return nil
		}
		replay := journal.Replay{
			Ring: sb.Ring(), From: sb.JournalSeq, Durable: v.audit.Seq(),
			Apply:  func(*journal.Commit) error { return v.ctx.Err() },
			Damage: report.badCommit,
		}
		_, err := replay.Run(v.audit.Reader.Dev)
		return err
	})
}
