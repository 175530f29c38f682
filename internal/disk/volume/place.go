package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// A place answers one question about a writable volume: would the next Open find
// what is written now? The host can make the answer no, and fail no write.
//
// The zero value always says yes. It serves for a simulated target.
type place struct {
	file *blockdev.File
	size *atomic.Int64

	// path is absolute. It is empty if it is not to be checked.
	path string
	// opened is the file, and root the process's root folder at that time.
	opened, root fs.FileInfo
	moved        bool

	// The superblock must bear this id, and at least this epoch.
	id    [16]byte
	epoch uint64
	// written is the count of bytes written when the superblock was last checked.
	written uint64
}

// newPlace is called before the first checkpoint, with the superblock that Open found.
func newPlace(t target.Target, path string, sb *superblock.Superblock) place {
	file, ok := t.(*blockdev.File)
	if !ok {
		return place{}
	}
	p := place{file: file, size: new(atomic.Int64), id: sb.VolumeID, epoch: sb.Epoch + 1}
	p.keep(sb.Blocks * blockSize)
	// A device's links come and go with its paths, and say nothing of its contents.
	if !file.Info().Raw {
		p.remember(path)
	}
	return p
}

// keep sets the length that the file or device must keep. It is safe for concurrent use.
func (p *place) keep(size int64) {
	if p.file != nil {
		p.size.Store(size)
	}
}

// remember keeps the path only if it can be seen to name the open file now.
func (p *place) remember(path string) {
	if !filepath.IsAbs(path) {
		folder, err := os.Getwd()
		if err != nil {
			return
		}
		// Joining would clean the path, and after a link ".." is not what the text suggests.
		path = folder + string(filepath.Separator) + path
	}
	opened, openedErr := p.file.Stat()
	named, namedErr := os.Stat(path)
	root, rootErr := os.Stat("/")
	if errors.Join(openedErr, namedErr, rootErr) == nil && os.SameFile(opened, named) {
		p.path, p.opened, p.root = path, opened, root
	}
}

const saveIt = "; what can still be read can be saved with a backup, until the volume is closed"

// intact is the part of the check that is cheap enough for every commit. It is
// safe for concurrent use.
func (p *place) intact() error {
	if p.file == nil {
		return nil
	}
	for {
		size := p.size.Load()
		err := p.file.Intact(size)
		if err == nil {
			return nil
		}
		if p.size.Load() == size { // Otherwise the volume has shrunk meanwhile.
			return fmt.Errorf("%w%s", err, saveIt)
		}
	}
}

// check is the whole check, for the recheck alone. written counts the bytes
// written so far: an idle volume has nothing at stake, and reads nothing.
func (p *place) check(log *slog.Logger, written uint64) error {
	if err := p.intact(); err != nil {
		return err
	}
	if err := p.checkPath(log); err != nil {
		return err
	}
	if p.file == nil || written == p.written {
		return nil
	}
	p.written = written
	return p.checkHeader()
}

// checkPath lets a volume that has merely been moved go on: its writes are in the
// file, under its new name. Where the path cannot be followed, as after a change
// of user or root, nothing is known against it.
func (p *place) checkPath(log *slog.Logger) error {
	if p.path == "" {
		return nil
	}
	// The root is looked at last, so that a change between the two looks is seen.
	named, err := os.Stat(p.path)
	root, rootErr := os.Stat("/")
	switch {
	case rootErr != nil || !os.SameFile(root, p.root):
	case err == nil && os.SameFile(named, p.opened):
		p.moved = false
	case err == nil:
		return errors.New("the file has been moved, and another has taken its path" + saveIt)
	case !p.moved && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)):
		p.moved = true
		log.Warn("the file has been moved: writes go on, and the next Open needs its new path")
	}
	return nil
}

// checkHeader notices another volume, an older copy of this one or other data
// written over it in place. Mere damage is for the next checkpoint to mend.
func (p *place) checkHeader() error {
	header, unread := superblock.ReadHeader(p.file)
	sb, err := header.Newest()
	wiped := errors.Is(err, fault.ErrNotFormatted)
	foreign := err == nil && (sb.VolumeID != p.id || sb.Epoch < p.epoch)
	if unread == nil && (wiped || foreign) {
		return errors.New("another program has written over the volume")
	}
	if header.Agree() {
		p.epoch = sb.Epoch
	}
	return nil
}
