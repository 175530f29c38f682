package state

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// A Recount works out the ledger and the totals from the index alone, to replace
// a damaged space map or to check a sound one.
type Recount struct {
	zone   datazone.Zone
	Ledger *datazone.Ledger
	Totals superblock.Totals
}

// NewRecount starts from an empty zone.
func NewRecount(zone datazone.Zone) *Recount {
	return &Recount{zone: zone, Ledger: datazone.NewLedger(zone)}
}

// AddEntry counts one key and its value.
func (r *Recount) AddEntry(key, pointer []byte) error {
	p, err := r.zone.Parse(pointer)
	if err != nil {
		return err
	}
	count(&r.Totals, key, &p, +1)
	return r.Ledger.Claim(&p)
}

func (r *Recount) addBlob(ref []byte) error {
	p, err := r.zone.Parse(ref)
	if err == nil {
		_, err = r.Ledger.Reindex([]datazone.Pointer{p}, nil)
	}
	return err
}

// AddCheckpoint walks a checkpoint's whole index on the device, and counts its blobs and those
// of its log of deletes. v.Blob, if set, is called before each blob of the index.
func (r *Recount) AddCheckpoint(reader *datazone.Reader, sb *superblock.Superblock, logBlobs [][]byte, v index.Visitor) error {
	for _, ref := range logBlobs {
		if err := r.addBlob(ref); err != nil {
			return err
		}
	}
	if len(sb.SpareRoot) > 0 {
		if err := r.addBlob(sb.SpareRoot); err != nil {
			return err
		}
	}
	callers := v.Blob
	v.Blob = func(ref []byte) error {
		if callers != nil {
			if err := callers(ref); err != nil {
				return err
			}
		}
		return r.addBlob(ref)
	}
	return index.Walk(NewLoader(reader, sb), sb.IndexRoot, v)
}
