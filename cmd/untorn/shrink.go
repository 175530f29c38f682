package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newShrinkCommand() *cobra.Command {
	var size int64
	var opts untorn.Options
	cmd := &cobra.Command{
		Use:   "shrink PATH",
		Short: "Make a volume smaller, and give its free space back",
		Long: `Move a volume's data toward its start, and make the volume as small as is safe,
or as small as --size. A file is truncated. On a block device, you can afterwards
reduce the partition to the size in bytes that the command prints.

Shrinking needs no space outside the volume, so it works when the file system is
full. A service goes on reading and writing meanwhile. After a power cut or an
interrupt, the volume has all of its data, and you can run the command again.

Without --size, only a few MiB stay free. A volume that does not grow by itself
then needs 'untorn grow' before it takes more data.`,
		Example: `  untorn shrink data.untorn
  untorn shrink /run/app/admin.sock
  untorn shrink /dev/vg0/untorn --size 100GiB`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("size") && size < untorn.MinVolumeSize {
				return errors.New("--size is too small: give at least 16MiB, or leave it out to go as low as is safe")
			}
			return withVolume(cmd, args[0], opts, func(volume remote.Volume) error { return shrink(cmd, volume, size) })
		},
	}
	sizeFlag(cmd, &size, "size", "the new size (default: as small as is safe)")
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	return cmd
}

func shrink(cmd *cobra.Command, volume remote.Volume, size int64) error {
	bar := newProgress(cmd, "shrinking")
	defer bar.clear()
	before, err := statsOf(cmd, volume)
	if err != nil {
		return err
	}
	err = volume.Shrink(cmd.Context(), untorn.ShrinkOptions{Size: size, Progress: bar.update})
	if errors.Is(err, untorn.ErrFull) {
		return errors.New(err.Error()) // The usual advice for a full volume is to grow it.
	}
	if err != nil {
		return err
	}
	after, err := statsOf(cmd, volume)
	if err != nil {
		return err
	}
	total, free := after.Space.Total, formatSize(after.Space.Free)
	if total >= before.Space.Total {
		bar.say("%s stays at %s (%d bytes), with %s free", volume.Path(), formatSize(total), total, free)
	} else {
		bar.say("%s has shrunk from %s to %s (%d bytes), with %s free", volume.Path(), formatSize(before.Space.Total), formatSize(total), total, free)
	}
	return nil
}
