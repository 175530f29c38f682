package untorn

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/untorn-kv/untorn/internal/disk/volume"
	"github.com/untorn-kv/untorn/internal/engine/check"
)

// Salvage reads what it can from a volume, even one that [Open] refuses as damaged. It calls save
// for every key whose value is intact, in byte order, and never writes to the volume. The report
// names the keys with damaged values, and says what else may be missing.
//
// If the report contains [DamageJournal], or [DamageIndex] without a range, then save may have been
// given an outdated value, or a key that had been deleted.
//
// If save returns an error, Salvage stops and returns that error, wrapped with the path.
//
// Salvage leaves out the keys that have expired. Use [SalvageItems] to learn when the others expire.
func Salvage(ctx context.Context, path string, opts SalvageOptions, save func(key, value []byte) error) (Report, error) {
	return SalvageItems(ctx, path, opts, func(item Item) error { return save(item.Key, item.Value) })
}

// SalvageItems is like [Salvage], but also passes each key's expiry to save.
func SalvageItems(ctx context.Context, path string, opts SalvageOptions, save func(Item) error) (Report, error) {
	if err := (Options{IndexBytes: opts.IndexBytes}).validate(); err != nil {
		return Report{}, pathError("salvage", path, err)
	}
	vol, err := volume.Open(path, volume.Options{ReadOnly: true, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return Report{}, pathError("salvage", path, err)
	}
	defer vol.Close() //nolint:errcheck // nothing was written
	found, err := check.Salvage(ctx, vol, cmp.Or(opts.IndexBytes, onePassIndexBytes), opts.Progress, func(key, value []byte, expires int64) error {
		return save(Item{Key: key, Value: value, Expires: expiryTime(expires)})
	})
	return reportOf(found), pathError("salvage", path, err)
}
