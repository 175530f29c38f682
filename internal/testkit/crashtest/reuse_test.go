package crashtest

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// Churn within one journal can pass through every free block, the reserve's too.
// Recovery's checkpoint then has nowhere to go but blocks that the replay freed.
func TestRecoveryReusesWhatTheReplayFreed(t *testing.T) {
	eachRig(t, harshRigs, func(t *testing.T, r rig, seed uint64) {
		const journalBlocks = 1024
		disk, keys := simdisk.New(t, simdisk.Config{Character: r.character, Seed: seed}), newKeyspace(0, 0, 0)
		must(t, at(disk, func(path string) error {
			return untorn.Format(t.Context(), path, untorn.FormatOptions{JournalSize: journalBlocks * blockdev.BlockSize})
		}))
		must(t, with(disk, r.options(), func(e *untorn.Engine) (err error) {
			keys.ballast, err = loadBallast(e, 128<<10)
			return err
		}))
		want, untouched := keys.blank(), int64(0)
		disk = r.crashAfter(t, disk, func(e *untorn.Engine) error {
			before, log := e.Stats(), disk.LogWrites()
			for n := range value(120) {
				want[0][0] = n<<sizeBits | 8*blockdev.BlockSize
				must(t, e.Put(keys.keys[0][0], want[0][0].bytes()))
			}
			touched := map[int64]bool{}
			for _, op := range log() {
				for at := op.Offset; at < op.Offset+op.Length && at >= (superblock.JournalStart+journalBlocks)*blockdev.BlockSize; {
					touched[at], at = true, at+blockdev.BlockSize
				}
			}
			untouched = (before.Space.Free+before.Space.Reserve)/blockdev.BlockSize - int64(len(touched))
			if e.Stats().Checkpoints != before.Checkpoints {
				return errors.New("the churn did not fit one journal")
			}
			return nil
		})
		// The least that a checkpoint writes is the root, its spare, a page of the map and its directory.
		if untouched >= 4 {
			t.Fatalf("the churn left %d free blocks untouched, so this shows nothing", untouched)
		}
		disk.Guard()
		tr := &trial{rig: r, tally: &tally{}, test: t, rand: rand.New(rand.NewPCG(seed, 0)), keys: keys}
		_, err := tr.check(cut{disk: disk}, exactly(want), 1)
		must(t, err)
	})
}

// A Get that has its pointer but not yet its bytes keeps them from being reused.
func TestASlowReadKeepsItsBlocks(t *testing.T) {
	tr := newTrial(t, freeOnTearing, tightRun, 1)
	key, first := []byte("key"), string(noise[:20000])
	must(t, with(tr.disk, tr.options(), func(e *untorn.Engine) error {
		must(t, e.Put(key, []byte(first)))
		reading, resume := holdNextRead(t, tr.disk, e)
		defer resume()
		read := make(chan error, 1)
		go func() {
			b, err := e.Get(key)
			if err == nil && string(b) != first {
				err = errLost
			}
			read <- err
		}()
		await(t, "the Get's read", reading)
		// The churn may stall for want of the reader's blocks, as it should.
		defer time.AfterFunc(300*time.Millisecond, resume).Stop()
		for n := range 300 {
			must(t, e.Put(key, noise[n+1:][:20000]))
		}
		resume()
		return <-read
	}))
}

// So does the mover, or it would take a block that had been reused for a damaged one.
func TestTheMoverPinsItsSource(t *testing.T) {
	tr := newTrial(t, freeOnTearing, shape{room: 768 << 10}, 1)
	must(t, with(tr.disk, tr.options(), func(e *untorn.Engine) error {
		small := sample("a", 700, 1024)
		must(t, small.store(e))
		var thin untorn.Batch
		for i, key := range slices.Sorted(maps.Keys(small)) {
			if i%4 > 0 {
				thin.Delete([]byte(key))
			}
		}
		reading, resume := holdNextRead(t, tr.disk, e)
		defer resume()
		must(t, e.Apply(&thin))
		await(t, "the mover's first read", reading)
		must(t, e.DeleteRange([]byte("a"), []byte("b")))
		defer time.AfterFunc(300*time.Millisecond, resume).Stop()
		for n := range 300 {
			must(t, e.Put([]byte("churn"), noise[n:][:20000]))
		}
		resume()
		await(t, "the move, or a complaint", func() bool { s := e.Stats(); return s.Moves+s.Rereads > 0 })
		if n := e.Stats().Rereads; n > 0 {
			t.Errorf("%d reads failed their hash", n)
		}
		return verify(e)
	}))
}
