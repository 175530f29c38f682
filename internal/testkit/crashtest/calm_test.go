package crashtest

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

const (
	// maxCalmRequests is enough to read and move all that a 16 MiB volume holds.
	maxCalmRequests = 8192
	// The device is silent once this many steps pass with no request. Together they
	// outlast the timer that confirms the journal's tail, even if that is set twice.
	silentSteps = 15
	silentStep  = 10 * time.Millisecond
	// roomyPutBytes is put where there is too much room to take all of it each time.
	roomyPutBytes = blockdev.BlockSize
)

func init() { enginetest.SettleSooner() }

// calmKey is the calm phase's own, and no part of a state.
var calmKey = []byte("!calm")

// calmly is [with] for a run that ends in a calm phase. When work has returned, no
// request fails and no reader is left. The device must then fall silent, no block may
// be held, and a put that fits must be taken. last, if set, runs after that.
func (t *trial) calmly(disk *simdisk.Disk, opts untorn.Options, work, last func(*untorn.Engine) error) error {
	if opts.ReadOnly || t.lied {
		return with(disk, opts, work)
	}
	var engine *untorn.Engine
	var atRest untorn.Stats
	err := with(disk, opts, func(e *untorn.Engine) error {
		if err := work(e); err != nil {
			return err
		}
		if err := awaitSilence(disk); err != nil {
			return err
		}
		if e.Stats().Unsettled > 0 { // On a busy machine, the rest between two checkpoints that settle can outlast the silence.
			enginetest.SettledStats(e)
			if err := awaitSilence(disk); err != nil {
				return err
			}
		}
		engine, atRest = e, e.Stats()
		if atRest.Unsettled != 0 {
			return fmt.Errorf("at rest, %d writes are unsettled", atRest.Unsettled)
		}
		if atRest.Snapshots != 0 || atRest.HeldBytes != 0 {
			return fmt.Errorf("at rest, %d readers hold %d bytes", atRest.Snapshots, atRest.HeldBytes)
		}
		if err := t.putWhatFits(e, &atRest); err != nil || last == nil {
			return err
		}
		return last(e)
	})
	if err != nil {
		return err
	}
	t.calms++
	// Close frees whatever still waits. Only a move or a range delete can have changed the dead bytes since.
	closed := engine.Stats()
	kept := atRest.Space.Reclaimable - closed.Space.Reclaimable
	if kept != 0 && closed.Moves == atRest.Moves && closed.RangeDeletes == atRest.RangeDeletes {
		return fmt.Errorf("at rest, %d bytes were still waiting to become free", kept)
	}
	return nil
}

// awaitSilence ends all faults, and returns once the engine sends no more requests.
func awaitSilence(disk *simdisk.Disk) error {
	var requests atomic.Int64
	over := make(chan struct{})
	defer close(over)
	disk.Intercept(func(simdisk.Op) simdisk.Fault {
		if requests.Add(1) > maxCalmRequests {
			<-over // A false clock stands still while anything runs.
		}
		return simdisk.Fault{}
	})
	defer disk.Intercept(nil)
	for silent, seen := 0, int64(0); silent < silentSteps; silent++ {
		time.Sleep(silentStep)
		runtime.Gosched() // On a busy machine, this lets the engine take a step for each of ours.
		if now := requests.Load(); now > maxCalmRequests {
			return fmt.Errorf("the engine does not come to rest: it has sent %d requests unasked", now)
		} else if now != seen {
			silent, seen = 0, now
		}
	}
	return nil
}

// putWhatFits puts a value as large as the recount allows, if the volume is short of room.
func (t *trial) putWhatFits(e *untorn.Engine, s *untorn.Stats) error {
	fits, err := recountRoom(e, s.Space.Total-s.Space.Journal)
	if err != nil || fits <= 0 {
		return err
	}
	if available := s.Space.Free + s.Space.Reclaimable + s.Space.Index; available < fits {
		return fmt.Errorf("%d bytes fit by a recount, but the space is %+v", fits, s.Space)
	}
	if fits > int64(len(calmValue)) {
		fits = roomyPutBytes
	} else {
		t.tightPuts++
	}
	if err := e.Put(calmKey, calmValue[:fits]); err != nil {
		return fmt.Errorf("%d bytes fit by a recount, and the space was %+v: %w", fits, s.Space, err)
	}
	return nil
}

var calmValue = make([]byte, 2<<20)

// recountRoom works out from a listing alone how many bytes, in whole blocks, one
// more value may surely have in a data zone. It asks the engine nothing about space.
func recountRoom(e *untorn.Engine, zoneBytes int64) (int64, error) {
	const block = blockdev.BlockSize
	var whole, shared, index int64
	for entry, err := range e.List(untorn.ListOptions{}) {
		if err != nil {
			return 0, err
		}
		if padding := -entry.Size & (block - 1); padding <= entry.Size/8 {
			whole += entry.Size + padding
		} else {
			shared += entry.Size
		}
		index += int64(len(entry.Key)) + 32 + entry.Size/block*8
	}
	// A block that is under an eighth dead may stay as it is, and so may the last that the mover wrote.
	values := whole + shared*8/7 + 2*block
	// The reserve has room for two checkpoints, whose blobs may be half empty, for the mover and for overwrites.
	// The space map has a sheet for each 64 MiB, with two bytes and a bit for each block.
	sheets, sheetBytes := 1+zoneBytes/(64*mib), 2048+2*min(zoneBytes, 64*mib)/block
	spaceMap := block * (17 + sheets*((sheetBytes+block-1)/block))
	reserve := 2*(2*index+spaceMap) + 24*block + max(96<<10, zoneBytes/256) + max(256<<10, zoneBytes/64)
	return (zoneBytes - values - reserve) / block * block, nil
}

// inNoTime runs do under a false clock, which jumps to the next timer whenever all of
// do's goroutines wait. One that waits for a mutex stops that clock, so this suits
// one caller at a time and not a crowd of writers.
func inNoTime(t *testing.T, do func() error) (err error) {
	watchdog := time.AfterFunc(2*time.Minute, func() {
		debug.SetTraceback("all")
		panic(errors.New(t.Name() + ": the engine does not come to rest: one of these goroutines never waits"))
	})
	defer watchdog.Stop()
	synctest.Test(t, func(*testing.T) { err = do() })
	return err
}

// Long keys limit a batch of moves to a few tiny values, whose new block is as sparse as their old one.
func TestMovesThatGainNothingEndAfterEveryCrash(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		tr := newTrial(t, r, shape{}, seed)
		fill := func(e *untorn.Engine) (err error) {
			for n := 0; err == nil; n += 16 {
				batch := model{}
				for i := range 16 {
					batch[fmt.Sprintf("%05d%s", n+i, noise[n+i:][:2000])] = "tiny"
				}
				err = batch.store(e)
			}
			if errors.Is(err, untorn.ErrFull) {
				return nil
			}
			return err
		}
		cuts, err := cutter{skip: 0.998}.during(tr.disk, seed, func() error { return tr.calmly(tr.disk, r.options(), fill, nil) })
		must(t, err)
		for _, c := range append(cuts, cut{disk: tr.disk}) {
			must(t, inNoTime(t, func() error { return tr.calmly(c.disk, r.options(), verify, nil) }))
		}
	})
}
