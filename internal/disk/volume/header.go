package volume

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/blank"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/disk/target"
)

// Mount returns the superblock of a volume that is ready, or in the state accept,
// and that may be opened as the options ask. It writes nothing.
func (v *Volume) Mount(accept superblock.State) (superblock.Superblock, error) {
	var err error
	v.header, err = v.ReadHeader()
	if err != nil {
		return superblock.Superblock{}, err
	}
	if vacant(v.gate.Target, &v.header) {
		return superblock.Superblock{}, errVacant
	}
	sb, err := Identify(v, &v.header, accept)
	if err != nil {
		return sb, err
	}
	v.size, v.wasDirect = sb.Blocks*blockSize, v.target.Info().NoDirect == nil
	if !v.opts.ReadOnly {
		v.place = newPlace(v.gate.Target, v.path, &sb)
	}
	v.watcher = target.Watch(v.path)
	return sb, v.ask().refusal(v.opts)
}

// MendHeader rewrites the superblock copy that Mount found stale or bad, and a label
// that is damaged or lacks the signature. It comes before the first checkpoint, after
// which the stale copy's blobs count as free.
func (v *Volume) MendHeader() error {
	header := &v.header
	if !header.Agree() {
		newest, _ := header.Newest()
		if err := superblock.Write(v, &newest, header.Stale()); err != nil {
			return err
		}
		if err := errors.Join(header.Errs[:]...); err != nil {
			v.log.Warn("rewrote a bad superblock copy", "cause", err)
		}
	}
	if !header.Signed {
		if err := superblock.WriteLabel(v); err != nil {
			return err
		}
	}
	if !header.LabelOK {
		v.log.Warn("rewrote a damaged label")
	}
	newest, _ := header.Newest()
	return v.Signpost(&newest, unpaced) // A crash may have come before it was written.
}

// ReadHeader first makes durable what a killed process left in a cache, since the
// engine is about to act on it, and makes sure that reads come from the device.
func (v *Volume) ReadHeader() (superblock.Header, error) {
	if err := v.Flush(); err != nil {
		return superblock.Header{}, err
	}
	if err := v.target.DropCache(); err != nil {
		return superblock.Header{}, fmt.Errorf("drop the page cache: %w", err)
	}
	return superblock.ReadHeader(v)
}

// Identify returns the superblock of a whole volume, or says what is there instead.
func Identify(dev blockdev.Device, header *superblock.Header, accept superblock.State) (superblock.Superblock, error) {
	sb, err := header.Newest()
	// A header that cannot be read is only damage.
	if name, _ := blank.Foreign(dev, header); name != "" {
		return sb, fmt.Errorf("%w: it holds %s; check the path", fault.ErrNotFormatted, name)
	}
	switch size := sb.Blocks * blockSize; {
	case errors.Is(err, fault.ErrNotFormatted):
		return sb, fmt.Errorf("%w: %s", err, withoutHeader(dev))
	case errors.Is(err, fault.ErrCorrupt) && dev.Size() < MinSize:
		return sb, fmt.Errorf("%w: the volume is truncated to %d bytes; copy it again, or restore a backup", fault.ErrCorrupt, dev.Size())
	case err != nil:
		return sb, fmt.Errorf("%w%s", err, SalvageHint(err))
	case sb.State == superblock.Formatting:
		return sb, fmt.Errorf("%w: its format was interrupted; format it again", fault.ErrNotFormatted)
	case sb.State != superblock.Ready && sb.State != accept:
		return sb, fmt.Errorf("%w: an import or a restore into it was interrupted; %s", fault.ErrNotFormatted, finishRestore)
	case dev.Size() < size:
		return sb, fmt.Errorf("%w: the volume is truncated: it has %d of its %d bytes%s",
			fault.ErrCorrupt, dev.Size(), size, SalvageHint(fault.ErrCorrupt))
	}
	return sb, nil
}

const finishRestore = "to finish it, run the import or the restore again"

// withoutHeader says what to do about a target that has no header and no known
// signature. It advises a format only where that would destroy nothing.
func withoutHeader(dev blockdev.Device) string {
	if _, found := superblock.ReadLast(dev); found {
		return "it was one, but its start has been overwritten" + SalvageHint(fault.ErrCorrupt)
	}
	// An error must not take minutes, so only a small target is read whole.
	const small = 256 << 20
	if dev.Size()%blockSize == 0 && blank.Check(context.Background(), dev, dev.Size() <= small) == nil {
		return "it looks blank; check the path, or format it first"
	}
	return "it is not known to be blank, and may hold another program's data; check the path"
}

// SalvageHint returns the way out of err if that is damage, to be added to its text.
func SalvageHint(err error) string {
	if errors.Is(err, fault.ErrCorrupt) {
		return "; restore a backup, or save what is intact with `untorn export --salvage`"
	}
	return ""
}
