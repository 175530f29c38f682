package main

import (
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/internal/disk/refit"
)

func newRefitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "refit FILE",
		Short: "Make a copied volume eligible for fsync-free mode again",
		Long: `Copying a file volume can leave holes, unwritten extents, or extents that are
shared with another file (reflinks). A write to any of those changes file-system
metadata, so the volume opens in sync mode. Refit allocates and writes those
ranges, so that the file has blocks of its own again.

The file's contents do not change, and no block that holds data is overwritten,
so refit is safe to interrupt, even by a power cut. It refuses a volume that is
open.`,
		Example: `  cp data.untorn copy.untorn
  untorn contract refit copy.untorn`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			mended, err := refit.File(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case mended == 0:
				say(cmd, "%s is already fully written and unshared", args[0])
			default:
				say(cmd, "gave %s of %s blocks of its own", formatSize(mended), args[0])
			}
			return nil
		},
	}
}
