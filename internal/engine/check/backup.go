package check

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/base/fault"
	"github.com/untorn-kv/untorn/internal/engine/store"
)

// Backup writes every key and value to w. Any damage fails it, and so does any failed read.
func Backup(ctx context.Context, s *store.Store, w io.Writer) error {
	audit, err := s.Audit()
	if err != nil {
		return err
	}
	defer audit.End(fault.ErrClosed)
	out := archive.NewWriter(w, audit.Totals)
	err = each(ctx, audit.View, func(v *item, damage *Damage) error {
		if v.Err != nil && !errors.Is(v.Err, fault.ErrCorrupt) {
			return fmt.Errorf("key %s cannot be read: %w; check the device, and try again", fault.QuoteKey(v.Key), v.Err)
		}
		if damage != nil {
			return fmt.Errorf("%w: %s; run `untorn verify`, and overwrite or delete what it names", fault.ErrCorrupt, damage.Detail)
		}
		return out.Add(v.Key, v.Value)
	})
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	return out.Finish()
}
