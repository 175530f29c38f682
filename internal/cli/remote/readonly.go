package remote

import (
	"context"
	"time"
)

// errReadOnlySocket matches [untorn.ErrReadOnly], but does not claim that the engine is.
var errReadOnlySocket = &failure{
	Text: "the service's socket is read-only: change keys through the service itself", Kinds: []string{"read-only"},
}

// ReadOnly is a [Volume] whose keys cannot be changed. It can still be grown and shrunk.
type ReadOnly struct{ Volume }

// PutUntil refuses.
func (ReadOnly) PutUntil(context.Context, []byte, []byte, time.Time) (wait func() error) {
	return func() error { return errReadOnlySocket }
}

// Delete refuses.
func (ReadOnly) Delete(context.Context, [][]byte) error { return errReadOnlySocket }

// DeletePrefix refuses.
func (ReadOnly) DeletePrefix(context.Context, []byte) error { return errReadOnlySocket }
