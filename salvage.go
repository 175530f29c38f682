package untorn

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/untorn-kv/untorn/internal/check"
	"github.com/untorn-kv/untorn/internal/volume"
)

// Salvage calls save with every key whose value is intact, in byte order, also for
// a volume that [Open] refuses as damaged. It writes nothing. The report names the
// other keys, and says what else may be missing. After [DamageJournal], or
// [DamageIndex] with no range, a saved value may be an older one, or one that was deleted.
//
// An error from save ends it, and is returned.
func Salvage(ctx context.Context, path string, opts SalvageOptions, save func(key, value []byte) error) (Report, error) {
	if err := (Options{IndexBytes: opts.IndexBytes}).validate(); err != nil {
		return Report{}, pathError("salvage", path, err)
	}
	vol, err := volume.Open(path, volume.Options{ReadOnly: true, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return Report{}, pathError("salvage", path, err)
	}
	defer vol.Close() //nolint:errcheck // nothing was written
	found, err := check.Salvage(ctx, vol, cmp.Or(opts.IndexBytes, onePassIndexBytes), opts.Progress, save)
	return reportOf(found), pathError("salvage", path, err)
}
