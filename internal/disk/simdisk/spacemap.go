package simdisk

import (
	"fmt"

	"github.com/untorn-kv/untorn/datazone"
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

// checkSpaceMap compares a checkpoint's space map with what its index reaches.
//
// A value that is freed twice takes bytes from a neighbour, or from a later user of its block. The map
// then counts fewer bytes in that block than the index reaches, which is always wrong.
//
// A value that is never freed makes the map count more. That is wrong if exact is set, as it is unless
// a part of the index has been lost. The values that unsettled writes have superseded count as reached.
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
