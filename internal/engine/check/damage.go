// Package check reads a whole volume as of one moment: to verify it, to back it up,
// or to save what is intact of a damaged one.
//
// Invariants:
//
//   - It writes nothing to the volume. While there is room, no commit waits for it, and
//     a checkpoint waits only for the reads that are at the device.
//   - It reads each value once, and its view lets go of each as it does.
//   - What looks like damage is reported only if the view was still in force afterwards.
//
// The package imports store, and volume for a volume that does not open. It has no lock.
package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/untorn-kv/untorn/index"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// The kinds of damage, which package untorn documents.
const (
	Value    = "value"
	Index    = "index"
	Journal  = "journal"
	SpaceMap = "space-map"
	Header   = "header"
)

// Damage is one finding, as package untorn documents it.
type Damage struct {
	Kind            string
	Key, Start, End []byte
	Detail          string
}

// A Report counts what was found intact, and lists the rest.
type Report struct {
	Keys, ValueBytes int64
	Damage           []Damage
}

func (r *Report) found(kind, format string, args ...any) {
	r.Damage = append(r.Damage, Damage{Kind: kind, Detail: fmt.Sprintf(format, args...)})
}

// add takes in one result of [each].
func (r *Report) add(v *item, damage *Damage) {
	if damage != nil {
		r.Damage = append(r.Damage, *damage)
		return
	}
	r.Keys++
	r.ValueBytes += v.Size
}

func indexDamage(err *index.DamageError) *Damage {
	return &Damage{Kind: Index, Start: bytes.Clone(err.Start), End: bytes.Clone(err.End), Detail: err.Error()}
}

func (r *Report) badCommit(err error) {
	r.found(Journal, "%v; keys that it changed may be missing or stale after a crash", err)
}

// badHeader lists what is wrong with the label and the superblock copies.
func (r *Report) badHeader(h *superblock.Header) {
	if !h.LabelOK {
		r.found(Header, "the label is bad; opening for writing mends it")
	}
	for i, err := range h.Errs {
		if errors.Is(err, fault.ErrNotFormatted) {
			err = errors.New("it has been overwritten")
		}
		if err != nil {
			r.found(Header, "superblock copy %d: %v", i, err)
		}
	}
}

// interrupted says why a view is not to be read any further, or returns nil.
func interrupted(ctx context.Context, from *view.View) error {
	if err := from.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// An item is a key with its value, or without a key damaged index.
type item struct {
	Key, Pointer, Value []byte
	// Size is the value's length, also if Err says that it is damaged or cannot be read.
	Size int64
	Err  error
}

// each visits a view's keys in order, and its damaged index. It reads the values from the device, and an
// item is valid only during its visit.
func each(ctx context.Context, from *view.View, visit func(*item, *Damage) error) error {
	return eachOf(ctx, from, view.CursorOptions{Values: true, Uncached: true}, visit)
}

// eachStored is each, and also visits the keys that have expired but still take space.
func eachStored(ctx context.Context, from *view.View, visit func(*item, *Damage) error) error {
	return eachOf(ctx, from, view.CursorOptions{Values: true, Uncached: true, Expired: true}, visit)
}

func eachOf(ctx context.Context, from *view.View, opts view.CursorOptions, visit func(*item, *Damage) error) error {
	c := from.Cursor(opts)
	defer c.Close()
	var v item
	for ok := c.Seek(keyrange.Range{}, false); ok; ok = c.Step() {
		var damage *Damage
		if v = (item{Key: c.Key(), Pointer: c.Pointer()}); v.Key == nil {
			damage = indexDamage(c.Damage())
		} else {
			v.Size, _ = c.Size() // Value has the same error.
			v.Value, v.Err = c.Value()
		}
		if v.Err != nil {
			damage = &Damage{Kind: Value, Key: bytes.Clone(v.Key), Detail: fmt.Sprintf("key %s: %v", fault.QuoteKey(v.Key), v.Err)}
		}
		if err := interrupted(ctx, from); err != nil {
			return err
		}
		if err := visit(&v, damage); err != nil {
			return err
		}
	}
	return c.Err()
}
