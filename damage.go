package untorn

import "github.com/untorn-kv/untorn/internal/engine/check"

// DamageKind identifies the part of a volume that is damaged.
type DamageKind string

// The kinds of damage. Later releases may add more.
const (
	// DamageValue means that one key's value is damaged. To clear the damage, overwrite or delete
	// the key.
	DamageValue DamageKind = "value"
	// DamageIndex means that the index is damaged for a range of keys, which may be lost.
	DamageIndex DamageKind = "index"
	// DamageJournal means that a commit in the journal (the write-ahead log) is damaged. Keys that
	// the commit wrote may be missing or have older values.
	DamageJournal DamageKind = "journal"
	// DamageSpaceMap means that the saved map of used and free blocks is damaged, or disagrees with
	// the index. No data is lost.
	DamageSpaceMap DamageKind = "space-map"
	// DamageHeader means that the volume's label, one copy of its superblock, one copy of the
	// index's root, or the log of deletes is damaged. No key is lost.
	DamageHeader DamageKind = "header"
)

// Damage describes one problem that [Engine.Verify] or [Salvage] found.
type Damage struct {
	Kind DamageKind
	// Key is the key whose value is damaged, for [DamageValue].
	Key []byte
	// Start and End give the range of keys affected, [Start, End), for [DamageIndex]. A nil End
	// means no upper bound.
	Start, End []byte
	// Detail describes the damage and its location, in a sentence that is safe to print.
	Detail string
}

// A Report is the result of [Engine.Verify] or [Salvage].
type Report struct {
	// Keys is the number of intact keys, and ValueBytes is the total length of their values.
	Keys, ValueBytes int64
	// Damage lists the problems found. It is empty if there are none.
	Damage []Damage
}

func reportOf(found check.Report) Report {
	r := Report{Keys: found.Keys, ValueBytes: found.ValueBytes}
	for _, d := range found.Damage {
		r.Damage = append(r.Damage, Damage{Kind: DamageKind(d.Kind), Key: d.Key, Start: d.Start, End: d.End, Detail: d.Detail})
	}
	return r
}
