package superblock

import (
	"fmt"

	"github.com/untorn-kv/untorn/internal/base/fault"
)

// Features is a set of things that a volume may hold and that a reader must
// understand. A volume with none has format 1, one with Stamps has format 3, and any other has format 2.
//
// A feature is never taken back. Journal blocks have no version of their own, so
// its bit must be durable in both copies before the first block that needs it is
// written. What only a new checkpoint reaches may come with that checkpoint's superblock.
type Features uint32

// The features. docs/format.md says when each is set.
const (
	// Tiers allows runs and filters in the index, and the root that names them.
	Tiers Features = 1 << 0
	// Inline allows a pointer that names no block: one that holds its value, or says that it is lost.
	Inline Features = 1 << 1
	// Notes allows a commit to say what earlier ones replaced.
	Notes Features = 1 << 2
	// MovedJournal says that the journal has grown, and lies in the data zone: see [Moved].
	MovedJournal Features = 1 << 3
	// Stamps allows a version and an expiry in each entry, and all else that format 3 adds.
	Stamps Features = 1 << 4
)

// Written is what any commit or checkpoint may need, and so what a writable Open sets.
const Written = Tiers | Inline | Notes | Stamps

// knownFeatures are those that this release reads.
const knownFeatures = Written | MovedJournal

// Version is the number of the volume's format.
func (s *Superblock) Version() int {
	switch {
	case s.Features == 0:
		return 1
	case s.Features&Stamps != 0:
		return 3
	}
	return 2
}

// checkVersion refuses a copy that a later release wrote.
func (s *Superblock) checkVersion(version uint32) error {
	if version != uint32(s.Version()) || s.Features&^knownFeatures != 0 {
		return fmt.Errorf("%w: the volume has format %d with features %#x, and this release reads formats 1 to 3 "+
			"with features %#x: upgrade untorn", fault.ErrVersion, version, s.Features, knownFeatures)
	}
	return nil
}
