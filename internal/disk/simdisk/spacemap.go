package simdisk

import (
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A recount is the ledger of what a checkpoint's index reaches.
type recount struct {
	*datazone.Ledger
	zone datazone.Zone
}

func newRecount(zone datazone.Zone) recount { return recount{datazone.NewLedger(zone), zone} }

func (r recount) addValue(pointer []byte) error {
	p, err := r.zone.Parse(pointer)
	if err != nil {
		return err
	}
	return r.Claim(&p)
}

func (r recount) addBlob(ref []byte) error {
	p, err := r.zone.Parse(ref)
	if err == nil {
		_, err = r.Reindex([]datazone.Pointer{p}, nil)
	}
	return err
}

// isFlat says that a checkpoint's index has no tiers above its tree, so that no entry hides another.
func isFlat(r *datazone.Reader, sb *superblock.Superblock) bool {
	const tagTiers = 'T'
	root, _ := r.ReadEncoded(sb.IndexRoot, nil) // An empty index has no root.
	return len(root) == 0 || root[0] != tagTiers
}

// checkSpaceMap compares a checkpoint's space map with what its index reaches.
//
// A value that is freed twice takes bytes from a neighbour, or from a later user of its block. The map
// then counts fewer bytes in that block than the index reaches, which is always wrong.
//
// A value that is never freed makes the map count more. So does a value whose overwrite is still
// unsettled, and that needs tiers. So more is wrong only if exact is set, for an index that is flat.
func checkSpaceMap(saved *datazone.Ledger, reached recount, exact bool) error {
	for d := range saved.Diff(reached.Ledger) {
		if d.Ours < d.Theirs {
			return fmt.Errorf("block %d of the data zone was freed twice or too soon: the space map counts %d bytes in it, and the index %d",
				d.Block, d.Ours, d.Theirs)
		}
		if exact {
			return fmt.Errorf("block %d of the data zone has leaked: the space map counts %d bytes in it, and the index %d",
				d.Block, d.Ours, d.Theirs)
		}
	}
	return nil
}
