package untorn_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// roomIn returns the free bytes of the file system that holds dir, and a twentieth of its size.
func roomIn(t *testing.T, dir string) (free, twentieth int64) {
	var system syscall.Statfs_t
	must(t, syscall.Statfs(dir, &system))
	return int64(system.Bavail) * 4096, int64(system.Blocks) * 4096 / 20
}

// crowd makes a file that leaves this many bytes free in dir, besides a twentieth of the file system.
func crowd(t *testing.T, dir string, leave int64) *os.File {
	free, twentieth := roomIn(t, dir)
	other, err := os.Create(filepath.Join(dir, "other"))
	must(t, err)
	t.Cleanup(func() { must(t, other.Close()) })
	must(t, syscall.Fallocate(int(other.Fd()), 0, 0, free-twentieth-leave))
	must(t, other.Sync())
	return other
}

func TestRootGrowthLeavesRoomForOtherProgramsAndResumes(t *testing.T) {
	for name, mkfs := range map[string]string{"ext4": contracttest.Ext4, "xfs": contracttest.XFS} {
		t.Run(name, func(t *testing.T) {
			dir := contracttest.FileSystem(t, mkfs, "defaults")
			other := crowd(t, dir, 30<<20)
			path := filepath.Join(dir, "volume")
			e := enginetest.Open(t, path, untorn.Options{MaxSize: 64 << 20})
			err := putUntilRefused(e, 256<<10)
			wantError(t, err, untorn.ErrFull, "the file system is full", "for other programs")
			wantError(t, err, syscall.ENOSPC)
			size := e.Stats().Space.Total
			if free, twentieth := roomIn(t, dir); e.Stats().Failed || size < 27<<20 || free < twentieth {
				t.Errorf("failed is %v at %d bytes, and %d of the %d to leave are free", e.Stats().Failed, size, free, twentieth)
			}
			wantFileSize(t, path, size)
			must(t, e.Put(numbered(0), make([]byte, 256<<10)))

			// The operator may use what the volume does not take by itself.
			must(t, e.Grow(t.Context(), untorn.GrowOptions{Size: size + 8<<20}))

			must(t, other.Truncate(0))
			must(t, other.Sync()) // ext4 frees blocks only with its next commit.
			wantError(t, putUntilRefused(e, 256<<10), untorn.ErrFull, "MaxSize")
			must(t, noFlaws(path))
		})
	}
}

func TestRootRestoreMayUseTheRoomThatGrowthLeaves(t *testing.T) {
	const keys = 24
	source := enginetest.Open(t, enginetest.Path(t), untorn.Options{MaxSize: 64 << 20})
	putNumbered(t, source, keys, 900<<10, 0)
	for n := range 1000 { // Their index makes the restore grow past its first guess.
		source.PutAsync(enginetest.Value(uint64(n), 2000), nil)
	}
	must(t, source.Sync())
	backup, err := os.Create(enginetest.Path(t))
	must(t, err)
	defer backup.Close()
	must(t, source.Backup(t.Context(), backup))
	must(t, second(backup.Seek(0, 0)))

	dir := contracttest.FileSystem(t, contracttest.Ext4, "defaults")
	crowd(t, dir, 22<<20)
	path := filepath.Join(dir, "volume")
	must(t, untorn.Restore(t.Context(), path, backup, untorn.RestoreOptions{Logger: enginetest.Quiet}))
	if got := enginetest.Open(t, path, untorn.Options{ReadOnly: true}).Stats().Keys; got != keys+1000 {
		t.Errorf("%d keys were restored", got)
	}
}

// btrfs keeps an old extent until all of it has been overwritten, unless the file is marked
// to be overwritten in place. A copy made by another program does not have that mark.
func TestRootFullVolumeOnBtrfsStillOverwritesAndDeletes(t *testing.T) {
	const room, size = 48 << 20, 256 << 10
	for name, c := range map[string]struct {
		copied bool
		// The volume ends between these percentages of the room that it may take.
		least, most int64
	}{"new": {false, 90, 100}, "copied on write": {true, 25, 50}} {
		t.Run(name, func(t *testing.T) {
			dir := contracttest.FileSystem(t, contracttest.Btrfs, "defaults")
			crowd(t, dir, room)
			path := filepath.Join(dir, "volume")
			if c.copied {
				original := enginetest.Path(t)
				enginetest.Close(t, enginetest.Open(t, original, untorn.Options{}))
				contracttest.Run(t, "cp", "--sparse=never", original, path)
			}
			e := enginetest.Open(t, path, untorn.Options{MaxSize: 1 << 40})
			wantError(t, putUntilRefused(e, size), untorn.ErrFull, "the file system is full")
			full := e.Stats()
			if share := 100 * full.Space.Total / room; share < c.least || share > c.most {
				t.Errorf("the volume stopped at %d bytes, with room for %d", full.Space.Total, room)
			}
			random := rand.New(rand.NewPCG(testenv.Seed(t), 0))
			for range full.Keys {
				must(t, e.Put(numbered(random.IntN(int(full.Keys))), make([]byte, size)))
			}
			must(t, e.DeleteRange(nil, numbered(8)))
			must(t, e.Put([]byte("again"), make([]byte, size)))
		})
	}
}
