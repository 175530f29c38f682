package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
)

var errBackupFromTerminal = errors.New("a backup is not read from a terminal: name a file, or use a pipe")

func newRestoreCommand() *cobra.Command {
	var opts untorn.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore PATH FILE|-",
		Short: "Restore a backup into a new or empty volume",
		Long: `Restore the backup in FILE, or from standard input if FILE is -. If PATH does
not exist, a file volume that is large enough is created. Otherwise PATH must be
an empty volume, of any size that the data fits. A volume that holds keys is
refused.

A truncated or damaged backup is refused, and never leaves a partial volume that
looks complete. If a restore is interrupted, run it again. Until then, the
volume does not open, and 'untorn format' refuses it without --force.`,
		Example: `  untorn restore copy.untorn data.backup
  zstd -dc data.backup.zst | untorn restore copy.untorn - --size 4GiB`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseSocket("restore", args[0]); err != nil {
				return err
			}
			in, done, err := openInput(cmd, args[1])
			if err != nil {
				return err
			}
			defer done()
			if isTerminal(in) {
				return errBackupFromTerminal
			}
			warnUnusedSize(cmd, args[0], opts.Size)
			bar := newProgress(cmd, "restoring")
			defer bar.clear()
			opts.Progress, opts.Logger, opts.IndexBytes = bar.update, newLogger(cmd), indexBytes(cmd)
			err = untorn.Restore(cmd.Context(), args[0], in, opts)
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
