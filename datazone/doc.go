// Package datazone owns the part of a volume that holds values, index blobs and
// the saved space map: where things go, how they are named, and when their
// blocks may be used again. Block numbers here count from the zone's start.
//
// This package is not for users of untorn. Its API may change freely between releases.
//
// Space is seen in two ways. The [Ledger] marks exactly what applied commits and
// the last checkpoint reach; it is what a checkpoint saves. [Space] hands out
// blocks, so it also marks what commits in flight have taken and what has been
// freed too recently. After a crash only the ledger is left, and so nothing leaks.
//
// It is a building block of package untorn, and imports blockdev. It has no lock, so
// a Space or a Ledger is for one goroutine at a time.
package datazone

import "github.com/untorn-kv/untorn/blockdev"

const blockSize = blockdev.BlockSize

// A Zone is a place on a device, in blocks.
type Zone struct{ Start, Blocks int64 }

// A Run is a range of a zone's blocks.
type Run struct{ Start, Blocks int64 }

// End is the first block after r.
func (r Run) End() int64 { return r.Start + r.Blocks }

// Has says whether a block lies in r.
func (r Run) Has(block int64) bool { return block >= r.Start && block < r.End() }

// Overlaps says whether two runs have a block in common.
func (r Run) Overlaps(other Run) bool { return max(r.Start, other.Start) < min(r.End(), other.End()) }

// appendRun extends the last run where it can.
func appendRun(runs []Run, r Run) []Run {
	if last := len(runs) - 1; last >= 0 && runs[last].End() == r.Start {
		runs[last].Blocks += r.Blocks
		return runs
	}
	return append(runs, r)
}

func (z Zone) offset(block int64) int64 { return (z.Start + block) * blockSize }

// BlocksFor rounds bytes up to blocks.
func BlocksFor(bytes int64) int64 { return (bytes + blockSize - 1) / blockSize }
