package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newFormatCommand() *cobra.Command {
	var opts untorn.FormatOptions
	cmd := &cobra.Command{
		Use:   "format PATH",
		Short: "Create an empty volume in a file or on a block device",
		Long: `Create an empty volume. If PATH does not exist, a file of --size bytes is
created. A file is filled with zeros from end to end, so that later writes
change no file-system metadata.

A target that already holds data is refused unless you pass --force. A target
that is mounted or open is always refused.

Some new devices, such as dm-crypt devices and some cloud disks, read as random
bytes. Use --allow-random to format one. A target with a header or any other
structure is still refused, but encrypted data without a header looks like a new
device and would be overwritten.`,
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
	sizeFlag(cmd, &opts.Size, "size", "the volume's size, at least 16MiB (default: the whole device or existing file)")
	sizeFlag(cmd, &opts.JournalSize, "journal-size", "the size of the write-ahead log, from 256KiB to 1GiB (default: based on the volume's size)")
	cmd.Flags().BoolVar(&opts.Force, "force", false, "overwrite a target that already holds data")
	cmd.Flags().BoolVar(&opts.AllowRandom, "allow-random", false, "treat random bytes as blank, for a new encrypted device")
	cmd.Flags().BoolVar(&opts.NoDiscard, "no-discard", false, "do not discard (TRIM) a block device's old contents")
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
		Long: `Extend a file volume to --size, or make a volume use the new space on a block
device that has been enlarged. After a power cut, the volume has either its old
size or its new size. 'untorn shrink' makes a volume smaller.

The journal (write-ahead log) grows with the volume. After that, the volume
cannot be opened by a release that reads only format 1.`,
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
	sizeFlag(cmd, &opts.Size, "size", "the new size (default: the current size of the device or file)")
	assumeFlag(cmd, &opts.Assume)
	return cmd
}
