package main

import (
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newScrubCommand() *cobra.Command {
	var opts untorn.Options
	cmd := &cobra.Command{
		Use:   "scrub PATH",
		Short: "Erase deleted keys and old values from a volume",
		Long: `Overwrite all that is left of the keys and values which have been deleted or
overwritten, or have expired. Live keys do not change. To check a volume for
damage, use 'untorn verify' instead.

On a block device, that includes the space beyond the end of the volume. Scrub
cannot reach backups, copies, file system snapshots or a drive's spare flash.

A service keeps reading and writing meanwhile. The scrub waits for those of its
snapshots and backups that still need old data. Afterwards, a watcher, standby
or incremental backup that was behind the last delete must start again with a
full copy.`,
		Example: `  untorn delete data.untorn --prefix users/1234/
  untorn scrub data.untorn
  untorn scrub /run/app/admin.sock`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			bar := newProgress(cmd, "scrubbing")
			defer bar.clear()
			return withVolume(cmd, args[0], opts, func(volume remote.Volume) error {
				err := volume.Scrub(cmd.Context(), untorn.ScrubOptions{Progress: bar.update})
				if err == nil {
					bar.say("%s holds no deleted, overwritten or expired data", volume.Path())
				}
				return err
			})
		},
	}
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	return cmd
}
