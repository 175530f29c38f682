package remote

import (
	"context"
	"time"
)

// errReadOnlySocket matches [untorn.ErrReadOnly], but does not claim that the engine is.
var errReadOnlySocket = &failure{
	Text: "the service's socket is read-only: change keys through the service itself", Kinds: []string{"read-only"},
}

// ReadOnly returns a volume that refuses to change the keys of v. It can still be grown, shrunk and scrubbed.
func ReadOnly(v Volume) Volume { return readOnly{v} }

// readOnly has no access to the methods that change keys. So a method that is added to
// [Volume] does not compile until readOnly refuses it.
type readOnly struct{ keyPreserving }

// PutUntil refuses.
func (readOnly) PutUntil(context.Context, []byte, []byte, time.Time) (wait func() error) {
	return func() error { return errReadOnlySocket }
}

// Delete refuses.
func (readOnly) Delete(context.Context, [][]byte) error { return errReadOnlySocket }

// DeletePrefix refuses.
func (readOnly) DeletePrefix(context.Context, []byte) error { return errReadOnlySocket }
