// Package refit rids a file of holes, unwritten extents and shared extents,
// without changing a byte of what it reads as.
//
// It never overwrites a block that holds data, as a rewrite with dd would: power
// loss may ruin a block that is being written, even with the same bytes. Gaps are
// written, and the file system switches to the new blocks only once they are
// complete. Shared extents are copied by the file system, in the same way.
//
// The package imports blockdev and contract. The file's lock is its only one.
package refit

import (
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/contract"
)

const chunkBytes = 4 << 20

// File refits the file at path, and returns how many bytes needed it. It holds
// the engine's lock meanwhile, and so refuses a volume that is open.
func File(ctx context.Context, path string) (mended int64, err error) {
	dev, err := blockdev.Open(path, blockdev.Options{})
	if err != nil {
		return 0, err
	}
	if mended, err = mendAll(ctx, dev, path); err != nil {
		err = fmt.Errorf("refit %s: %w", path, err)
	}
	return mended, errors.Join(err, dev.Close())
}

func mendAll(ctx context.Context, dev *blockdev.File, path string) (mended int64, err error) {
	flaws, err := settledFlaws(dev, path)
	if err != nil {
		return 0, err
	}
	buf := blockdev.Alloc(chunkBytes)
	defer blockdev.Free(buf)
	for _, flaw := range flaws {
		for at, end := flaw.Offset, flaw.Offset+flaw.Length; at < end; at += chunkBytes {
			part := buf[:min(chunkBytes, end-at)]
			if err := ctx.Err(); err != nil {
				return 0, err
			}
			switch flaw.Kind {
			case contract.Shared:
				err = unshare(path, at, int64(len(part)))
			case contract.Hole, contract.Unwritten:
				err = writeBack(dev, blockdev.Request{Offset: at, Buf: part})
			default:
				err = fmt.Errorf("it has %s at byte %d: copy it to a new file", flaw.Kind, at)
			}
			if err != nil {
				return 0, err
			}
		}
		mended += flaw.Length
	}
	if flaws, err = settledFlaws(dev, path); err == nil && len(flaws) > 0 {
		err = fmt.Errorf("it still has %s at byte %d: is something copying it?", flaws[0].Kind, flaws[0].Offset)
	}
	return mended, err
}

// settledFlaws flushes first, since bytes that a copy left in the page cache
// have no extents yet.
func settledFlaws(dev *blockdev.File, path string) ([]contract.Flaw, error) {
	if dev.Info().Raw {
		return nil, errors.New("it is a block device, and only a file has extents")
	}
	if err := dev.Flush(); err != nil {
		return nil, err
	}
	facts, err := contract.Gather(path)
	if err != nil {
		return nil, err
	}
	// Ask whether the file would do if it had no flaws, whatever the device.
	flaws := facts.File.Flaws
	facts.File.Flaws, facts.Device = nil, contract.Device{Kind: contract.Opaque}
	for _, c := range contract.Judge(facts, contract.Assumptions{}).Clauses {
		if c.ID == "direct" && !c.Holds() {
			return nil, fmt.Errorf("that would not help, since %s", c.Evidence)
		}
	}
	return flaws, nil
}

// writeBack writes what a gap reads as. That is zeros, but reading them means
// that not even a wrong map of the file can change its contents.
func writeBack(dev blockdev.Device, gap blockdev.Request) error {
	reqs := []blockdev.Request{gap}
	if err := dev.Read(reqs); err != nil {
		return err
	}
	return dev.Write(reqs)
}
