package volume

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/progress"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Zeros go to the device in steps of one of these sizes. A commit may have to wait for one.
const (
	gentleStep = 256 << 10
	fullStep   = 8 << 20
)

// A Pace is called before each step of a long write. It may sleep. It says whether the
// step is to be small for the sake of others, or why the work must end.
type Pace func() (gently bool, err error)

// NoRoom says whether err is the file system's refusal to let a file grow. Nothing of
// the volume was touched then, and a later try may succeed.
func NoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// Room describes the file system that holds the volume.
func (v *Volume) Room() blockdev.Room { return v.target.Room() }

// Plan returns what sb is to become for a size in bytes, as [GrowOptions] has it.
func (v *Volume) Plan(sb *superblock.Superblock, size int64) (superblock.Superblock, error) {
	if err := v.target.Remeasure(); err != nil {
		return *sb, err
	}
	blocks := cmp.Or(size, v.Size()) / blockSize
	switch now := sb.Blocks * blockSize; {
	case blocks < sb.Blocks:
		return *sb, fmt.Errorf("the volume has %d bytes and a growth cannot shrink it to %d: use Shrink, or `untorn shrink`", now, size)
	case blocks == sb.Blocks && size == 0:
		return *sb, fmt.Errorf("the volume already fills its %d bytes: give a larger size, or enlarge the device first", now)
	}
	if err := superblock.CheckSizes(cmp.Or(size, v.Size()), sb.JournalBlocks*blockSize); err != nil {
		return *sb, err
	}
	if v.target.Info().Raw {
		return sb.Grown(blocks), makeRoomFor(v.target, blocks*blockSize)
	}
	return sb.Grown(blocks), nil
}

// Extend readies the blocks that next has and sb lacks. It writes zeros to all of them
// in a file, and to the new journal on a device. It does not flush. If it does not finish,
// a file gets its old length back.
func (v *Volume) Extend(sb, next *superblock.Superblock, pace Pace, report func(done, total int64)) error {
	var err error
	switch {
	case !v.target.Info().Raw:
		err = v.extendFile(span{sb.Blocks, next.Blocks}, pace, report)
	case next.RingStart() != sb.RingStart():
		err = v.ClearJournal(next, pace, report)
	}
	if err == nil {
		v.place.keep(next.Blocks * blockSize)
	}
	return err
}

// ClearJournal writes zeros to the place that a journal is about to move to. It does not flush.
func (v *Volume) ClearJournal(next *superblock.Superblock, pace Pace, report func(done, total int64)) error {
	return zeroInSteps(span{next.RingStart(), next.RingStart() + next.JournalBlocks}, v.writeOne, pace, report)
}

// extendFile appends the zeros, so that no block within the file's length is ever
// unwritten. The contract thus holds throughout, and after a crash.
func (v *Volume) extendFile(added span, pace Pace, report func(done, total int64)) (err error) {
	length, done := v.Size(), false
	defer func() {
		if !done {
			err = errors.Join(err, v.target.Shorten(length))
		}
	}()
	if err := v.meter.SetAside(added.from*blockSize, added.to*blockSize); err != nil {
		return err
	}
	err = zeroInSteps(added, v.append, pace, report)
	done = err == nil
	return err
}

// append is a write that may pass the end of the file. Unless the file system merely
// has no room, its failure stops all writing like any other.
func (v *Volume) append(r blockdev.Request) error {
	err := v.meter.Extend(r)
	if NoRoom(err) {
		return err
	}
	return v.stopOn(err)
}

func (v *Volume) writeOne(r blockdev.Request) error { return v.stopOn(v.Write([]blockdev.Request{r})) }

// stopOn ends an engine's writing if err is not nil, and returns what its callers are to see.
func (v *Volume) stopOn(err error) error {
	if err == nil || v.opts.Health == nil {
		return err
	}
	v.opts.Health.Stop(err)
	return v.opts.Health.Commit()
}

func zeroInSteps(s span, write func(blockdev.Request) error, pace Pace, report func(done, total int64)) error {
	meter := progress.Meter{Report: report, Total: (s.to - s.from) * blockSize}
	zeros := blockdev.Alloc(int(min(fullStep, meter.Total)))
	defer blockdev.Free(zeros)
	clear(zeros)
	for offset, end := s.from*blockSize, s.to*blockSize; offset < end; {
		gently, err := pace()
		if err != nil {
			return err
		}
		n := min(fullStep, end-offset)
		if gently {
			n = min(n, gentleStep)
		}
		if err := write(blockdev.Request{Offset: offset, Buf: zeros[:n]}); err != nil {
			return err
		}
		offset += n
		meter.Add(n)
	}
	return nil
}
