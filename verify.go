package untorn

import (
	"context"

	"github.com/untorn-kv/untorn/internal/engine/check"
)

// Verify checks a point-in-time view of the whole volume, reading from the device and not from the
// cache. It checks the volume's headers, the journal, the whole index and every value, and compares
// the map of used blocks with the index. Writers continue meanwhile.
//
// Damage is listed in the report and is not an error, so check Report.Damage. An error means that
// Verify could not finish.
func (e *Engine) Verify(ctx context.Context, opts VerifyOptions) (Report, error) {
	found, err := check.Verify(ctx, e.store, e.checkpoints, opts.Progress)
	return reportOf(found), pathError("verify", e.path, err)
}
