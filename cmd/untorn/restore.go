package main

import (
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
)

func newRestoreCommand() *cobra.Command {
	var opts untorn.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore PATH FILE|- [INCREMENTAL...]",
		Short: "Restore a backup into a new or empty volume",
		Long: `Restore the backup in FILE, or from standard input if FILE is -. If PATH does
not exist, a file volume that is large enough is created. Otherwise PATH must be
an empty volume, of any size that the data fits. A volume that holds keys is
refused.

To restore incremental backups, name the full backup first, and then each
incremental one from the oldest to the newest. A gap, a wrong order or a backup
of another volume is refused before anything is written.

A truncated or damaged backup is refused, and never leaves a partial volume that
looks complete. If a restore is interrupted, run it again. Until then, the
volume does not open, and 'untorn format' refuses it without --force.`,
		Example: `  untorn restore copy.untorn data.backup
  untorn restore copy.untorn data.backup monday.backup tuesday.backup
  zstd -dc data.backup.zst | untorn restore copy.untorn - --size 4GiB`,
		Args: argCount(2, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseSocket("restore", args[0]); err != nil {
				return err
			}
			backups, done, err := openBackups(cmd, args[1:])
			if err != nil {
				return err
			}
			defer done()
			warnUnusedSize(cmd, args[0], opts.Size)
			bar := newProgress(cmd, "restoring")
			defer bar.clear()
			opts.Progress, opts.Logger, opts.IndexBytes = bar.update, newLogger(cmd), indexBytes(cmd)
			err = untorn.RestoreChain(cmd.Context(), args[0], backups, opts)
			switch {
			case err == nil:
				bar.say("restored %s", args[0])
			case errors.Is(err, untorn.ErrContractNotMet):
				return noError{err}
			}
			return err
		},
	}
	sizeFlag(cmd, &opts.Size, "size", "the size of the volume, if it has to be created (default: large enough for the backup)")
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	return cmd
}
