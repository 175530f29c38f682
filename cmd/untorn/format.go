package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/remote"
)

func newFormatCommand() *cobra.Command {
	var opts untorn.FormatOptions
	cmd := &cobra.Command{
		Use:   "format PATH",
		Short: "Make an empty volume on a file or a block device",
		Long: `Make an empty volume. A missing file is created, and written with zeros from
end to end, once. A target that is not blank is refused without --force, and one
that is mounted or open is always refused.

A new device may read as random bytes, as dm-crypt and some cloud disks do.
--allow-random formats it, and still refuses anything with a header or any other
structure. It cannot tell a new device from encrypted data that has no header.`,
		Example: `  untorn format data.untorn --size 1GiB
  untorn format /dev/nvme1n1
  untorn format /dev/mapper/new-encrypted-disk --allow-random`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseSocket("format", args[0]); err != nil {
				return err
			}
			if opts.Size == 0 && missing(args[0]) {
				return fmt.Errorf("%s does not exist: to create it, give a size, such as --size 1GiB", args[0])
			}
			if err := formatVolume(cmd, args[0], opts); err != nil {
				return err
			}
			say(cmd, "formatted %s", args[0])
			return nil
		},
	}
	sizeFlag(cmd, &opts.Size, "size", "the volume's size, at least 16MiB (default all of a device or an existing file)")
	sizeFlag(cmd, &opts.JournalSize, "journal-size", "the journal's size, from 256KiB to 1GiB (default follows the volume's size)")
	cmd.Flags().BoolVar(&opts.Force, "force", false, "overwrite a target that is not blank")
	cmd.Flags().BoolVar(&opts.AllowRandom, "allow-random", false, "count random bytes as blank, for a new encrypted device")
	cmd.Flags().BoolVar(&opts.NoDiscard, "no-discard", false, "do not tell a block device that its old contents are free")
	return cmd
}

func formatVolume(cmd *cobra.Command, path string, opts untorn.FormatOptions) error {
	bar := newProgress(cmd, "formatting")
	defer bar.clear()
	opts.Progress = bar.update
	return untorn.Format(cmd.Context(), path, opts)
}

func newGrowCommand() *cobra.Command {
	var opts untorn.GrowOptions
	cmd := &cobra.Command{
		Use:   "grow PATH",
		Short: "Enlarge a volume",
		Long: `Extend a file volume, or take up the new end of an enlarged device. A power cut
leaves the old size or the new. To shrink, back up and restore to a smaller volume.

The journal grows with the volume, which then needs a release that reads format 2.`,
		Example: `  untorn grow data.untorn --size 2GiB
  untorn grow /dev/vg0/untorn`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			bar := newProgress(cmd, "growing")
			defer bar.clear()
			opts.Progress = bar.update
			// A closed volume grows unopened, since it may lack the room to open.
			live := isSocket(args[0])
			if !live {
				if err := untorn.Grow(cmd.Context(), args[0], opts); err != nil {
					return explainOpen(args[0], err)
				}
			}
			return withVolume(cmd, args[0], readOnly, func(volume remote.Volume) error {
				if live {
					if err := volume.Grow(cmd.Context(), opts); err != nil {
						return err
					}
				}
				stats, err := statsOf(cmd, volume)
				if err == nil {
					bar.say("%s is %s, with %s free", volume.Path(), formatSize(stats.Space.Total), formatSize(stats.Space.Free))
				}
				return err
			})
		},
	}
	sizeFlag(cmd, &opts.Size, "size", "the new size (default up to the end of the device or file)")
	assumeFlag(cmd, &opts.Assume)
	return cmd
}
