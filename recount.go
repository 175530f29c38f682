package untorn

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/superblock"
)

// A recount works out the ledger and the totals from the index alone, to replace
// a damaged space map or to check a sound one.
type recount struct {
	zone   datazone.Zone
	ledger *datazone.Ledger
	totals superblock.Totals
}

func newRecount(zone datazone.Zone) *recount {
	return &recount{zone: zone, ledger: datazone.NewLedger(zone)}
}

func (r *recount) addEntry(key, pointer []byte) error {
	p, err := r.zone.Parse(pointer)
	if err != nil {
		return err
	}
	count(&r.totals, key, &p, +1)
	return r.ledger.Claim(&p)
}

func (r *recount) addBlob(ref []byte) error {
	p, err := r.zone.Parse(ref)
	if err == nil {
		_, err = r.ledger.Reindex([]datazone.Pointer{p}, nil)
	}
	return err
}

// addCheckpoint reads a checkpoint's whole index from the device, and counts its
// blobs. entry, which may be nil, is given each key.
func (r *recount) addCheckpoint(reader *datazone.Reader, sb *superblock.Superblock,
	entry func(key, pointer []byte) error, damage func(*index.DamageError) error,
) error {
	if len(sb.SpareRoot) > 0 {
		if err := r.addBlob(sb.SpareRoot); err != nil {
			return err
		}
	}
	return index.Walk(newBlobLoader(reader, sb), sb.IndexRoot, index.Visitor{Blob: r.addBlob, Entry: entry, Damage: damage})
}
