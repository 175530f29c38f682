package powertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/disk/blank"
)

const defaultBytes = 256 << 20

// Start locks the device or file at path, creating a file if there is none, and
// prepares a run on it. A sizeBytes of 0 chooses the size. Unless forced, it
// refuses a target that is not blank.
func Start(ctx context.Context, path string, sizeBytes int64, force bool) (*Run, error) {
	if sizeBytes != 0 && sizeBytes < MinBytes {
		return nil, fmt.Errorf("a power test needs at least %d bytes, not %d", MinBytes, sizeBytes)
	}
	sizeBytes -= sizeBytes % blockBytes
	// This refuses a mistyped device, which would become a file in /dev.
	if _, err := contract.Gather(path); err != nil {
		return nil, err
	}
	dev, err := blockdev.Open(path, blockdev.Options{})
	if errors.Is(err, fs.ErrNotExist) {
		force = true
		err = blockdev.Create(path, blockdev.Options{}, func(f *blockdev.File) error {
			if err := requireDirect(f); err != nil {
				return err
			}
			return f.Resize(cmp.Or(sizeBytes, defaultBytes))
		})
		if err == nil {
			dev, err = blockdev.Open(path, blockdev.Options{})
		}
	}
	if err != nil {
		return nil, err
	}
	run, err := startOn(ctx, dev, sizeBytes, force)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a power test on %s: %w", path, err), dev.Close())
	}
	return run, nil
}

func startOn(ctx context.Context, dev *blockdev.File, sizeBytes int64, force bool) (*Run, error) {
	if !force {
		if err := checkBlank(ctx, dev); errors.Is(err, fault.ErrNotBlank) {
			return nil, fmt.Errorf("%w; --force destroys that", err)
		} else if err != nil {
			return nil, err
		}
	}
	if err := requireDirect(dev); err != nil {
		return nil, err
	}
	if sizeBytes == 0 {
		sizeBytes = defaultBytes
		if dev.Size() >= MinBytes || dev.Info().Raw {
			sizeBytes = min(sizeBytes, dev.Size())
		}
	}
	if !dev.Info().Raw && dev.Size() < sizeBytes {
		if err := dev.Resize(sizeBytes); err != nil {
			return nil, err
		}
	}
	run, err := Prepare(ctx, dev, sizeBytes)
	if err == nil {
		err = requireDirect(dev) // some file systems refuse only in use
	}
	return run, err
}

func requireDirect(dev *blockdev.File) error {
	if why := dev.Info().NoDirect; why != nil {
		return fmt.Errorf("it would test the page cache, not the device: %w", why)
	}
	return nil
}

func checkBlank(ctx context.Context, dev *blockdev.File) error {
	if _, err := Find(dev); err == nil {
		return fmt.Errorf("%w: it holds an earlier power test", fault.ErrNotBlank)
	}
	raw := dev.Info().Raw
	if err := blank.Check(ctx, dev, !raw); err != nil {
		return err
	}
	if !raw && dev.Size()%blockBytes != 0 {
		return fmt.Errorf("%w: it is a file of %d bytes, which is no whole number of blocks", fault.ErrNotBlank, dev.Size())
	}
	return nil
}

// Open locks the target at path for reading, and finds its run.
func Open(path string) (*Run, error) {
	dev, err := blockdev.Open(path, blockdev.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	run, err := Find(dev)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("verify %s: %w", path, err), dev.Close())
	}
	return run, nil
}

// Close closes the run's device.
func (r *Run) Close() error { return r.dev.Close() }
