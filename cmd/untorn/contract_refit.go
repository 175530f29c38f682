package main

import (
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/internal/refit"
)

func newRefitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "refit FILE",
		Short: "Give a copied volume blocks of its own again",
		Long: `Give a file volume written blocks of its own wherever a copy left holes,
unwritten extents or extents shared with another file. Until then it opens in
sync mode.

The file's contents do not change, and no block that holds data is overwritten,
so it is safe to interrupt, even by a power cut. A volume that is open is refused.`,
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
