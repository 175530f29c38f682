package index

import (
	"github.com/untorn-kv/untorn/index/core"
	"github.com/untorn-kv/untorn/index/tiers"
	"github.com/untorn-kv/untorn/index/tree"
)

type (
	// Tiered is an open index.
	Tiered = tiers.Tiered
	// TieredOptions configures [OpenTiered].
	TieredOptions = tiers.TieredOptions
	// TieredSnapshot is an index as it was at one moment.
	TieredSnapshot = tiers.TieredSnapshot

	// Item is a key and its location.
	Item = tree.Item
	// Query selects what a scan lists.
	Query = tree.Query
	// Page receives the results of a scan.
	Page = tree.Page

	// Checkpoint is an index at one moment, on its way to the disk.
	Checkpoint = tiers.Checkpoint
	// SaveOptions is what a checkpoint needs of its caller.
	SaveOptions = tiers.SaveOptions
	// Bound says how many blocks checkpoints may take.
	Bound = tiers.Bound
	// Rewrite has checkpoints store blobs again although their keys have not changed.
	Rewrite = tiers.Rewrite

	// Loader reads blobs.
	Loader = tree.Loader
	// Saver stores blobs.
	Saver = tree.Saver
	// Visitor receives what [Walk] finds.
	Visitor = tree.Visitor
	// DamageError names a range of keys that may be lost.
	DamageError = core.DamageError
)

const (
	// DirtyDue is the percentage of the memory for unsaved changes at which a checkpoint is due.
	DirtyDue = tiers.DirtyDue
	// MinTogether is the fewest puts that PutOrdered takes together.
	MinTogether = tree.MinTogether
	// MaxTogetherBytes bounds the keys and locations that PutOrdered takes together.
	MaxTogetherBytes = tree.MaxTogetherBytes
)

// ErrDamaged means that a blob's bytes are bad. A Loader wraps it to say so.
var ErrDamaged = core.ErrDamaged

// OpenTiered returns the index that was saved as root, or an empty one if root is empty.
func OpenTiered(l Loader, root []byte, opts TieredOptions) (*Tiered, error) {
	return tiers.OpenTiered(l, root, opts)
}

// Walk reads the index that was saved as root, in key order.
func Walk(l Loader, root []byte, v Visitor) error { return tiers.Walk(l, root, v) }

// ChangeBytes bounds what one change adds to a saved buffer, given the length of its key and location or of its two bounds.
func ChangeBytes(fieldBytes int64) int64 { return tiers.ChangeBytes(fieldBytes) }
