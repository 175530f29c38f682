package check

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/base/stamp"
	"github.com/untorn-kv/untorn/internal/engine/changes"
	"github.com/untorn-kv/untorn/internal/engine/history"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// BackedUp says what a backup holds.
type BackedUp struct {
	// Position is zero for format 1.
	Position history.Position
	// Deletes counts range deletes too.
	Puts, Deletes int64
}

// Backup writes the changes since a position to w, or with the zero position every key and
// value. Any damage among them fails it, and so does any failed read.
func Backup(ctx context.Context, s *store.Store, w io.Writer, format int, since history.Position) (BackedUp, error) {
	open := s.AuditToCopy
	if format == archive.Format1 {
		open = s.Audit // No change can follow it, and a hidden key's expiry would fail it.
	}
	audit, err := open()
	if err != nil {
		return BackedUp{}, err
	}
	defer audit.End(fault.ErrClosed)
	header := archive.Header{Format: format, Totals: audit.Totals}
	if format != archive.Format1 {
		header.VolumeID, header.Since, header.Position = audit.Superblock.VolumeID, since, audit.Position()
	}
	// The header stays in the writer's buffer, so a position that is refused leaves w untouched.
	b := backup{out: archive.NewWriter(w, header), BackedUp: BackedUp{Position: header.Position}}
	if header.Incremental() {
		err = changes.Between(ctx, audit, since, b.addChange)
	} else {
		err = each(ctx, audit.View, b.addItem)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = b.out.Finish()
	}
	if err != nil {
		return BackedUp{}, err
	}
	return b.BackedUp, nil
}

type backup struct {
	out *archive.Writer
	BackedUp
}

func (b *backup) addItem(v *item, damage *Damage) error {
	if v.Err != nil && !errors.Is(v.Err, fault.ErrCorrupt) {
		return fmt.Errorf("key %s cannot be read: %w; check the device, and try again", fault.QuoteKey(v.Key), v.Err)
	}
	if damage != nil {
		return fmt.Errorf("%w: %s; run `untorn verify`, and overwrite or delete what it names", fault.ErrCorrupt, damage.Detail)
	}
	b.Puts++
	return b.out.Add(archive.Record{Kind: archive.Put, Key: v.Key, Value: v.Value, Expires: stamp.Of(v.Pointer).Expires})
}

func (b *backup) addChange(c *changes.Change) error {
	if c.Kind == changes.Put {
		b.Puts++
		return b.out.Add(archive.Record{Kind: archive.Put, Key: c.Key, Value: c.Value, Expires: c.Expires})
	}
	b.Deletes++
	if c.Kind == changes.Delete {
		return b.out.Add(archive.Record{Kind: archive.Delete, Key: c.Key})
	}
	return b.out.Add(archive.Record{Kind: archive.DeleteRange, Key: c.Key, Value: c.End})
}
