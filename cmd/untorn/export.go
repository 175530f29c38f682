package main

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newExportCommand() *cobra.Command {
	var salvage bool
	cmd := &cobra.Command{
		Use:   "export PATH DIR",
		Short: "Export every key as a file",
		Long: `Write each value to a file under DIR, using its key as the relative path. Only
their owner can read the files. Exit status 0 means that all the files are
durable. Through a service's admin socket, the export is a point-in-time copy.

Export never writes outside DIR and never replaces a file. A file that already
holds the right value counts as exported, so you can resume an interrupted
export by running it again.

Some keys cannot be used as paths: for example ../x, a//b, a/b when a is also a
key, or the name of an existing file with other contents. Each such key is
reported, and is saved in DIR/` + asideFolder + ` as a .key file and a .value
file. The exit status is then 2.

If values are damaged, their keys are reported, all other keys are exported, and
the exit status is 1.`,
		Example: `  untorn export photos.untorn photos
  untorn export --salvage broken.untorn rescued`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ex := exporter{cmd: cmd, bar: newProgress(cmd, "exporting"), folder: folder{path: args[1]}}
			defer ex.bar.clear()
			defer ex.folder.close()
			read := ex.readVolume
			if salvage {
				read = ex.salvageVolume
			}
			return ex.finish(read(args[0]))
		},
	}
	cmd.Flags().BoolVar(&salvage, "salvage", false, "read a volume that is too damaged to open, and report which keys may be missing or outdated")
	return cmd
}

type exporter struct {
	cmd    *cobra.Command
	bar    *progress
	folder folder
	queue  exportQueue

	saved, savedBytes, setAside, damaged, unreadable, expiring int64
}

func (ex *exporter) readVolume(path string) error {
	return withVolume(ex.cmd, path, readOnly, func(volume remote.Volume) error {
		stats, err := statsOf(ex.cmd, volume)
		if err != nil {
			return err
		}
		return visitAll(ex.cmd, ex.intact(volume.Scan(ex.cmd.Context())), func(item untorn.Item) error {
			ex.bar.update(ex.savedBytes, stats.ValueBytes)
			return ex.save(item)
		})
	})
}

// intact names the values that cannot be read, and leaves them out. A bad sector is
// an I/O error, and is no more reason to stop than a bad hash.
func (ex *exporter) intact(items iter.Seq2[untorn.Item, error]) iter.Seq2[untorn.Item, error] {
	return func(yield func(untorn.Item, error) bool) {
		for item, err := range items {
			switch {
			case err == nil || len(item.Key) == 0:
				if !yield(item, err) {
					return
				}
			case errors.Is(err, untorn.ErrCorrupt):
				ex.bar.say("%s", describeDamage(untorn.Damage{Kind: untorn.DamageValue, Key: item.Key, Detail: err.Error()}))
				ex.damaged++
			default:
				ex.bar.say("could not read %s: %s", displayKey(item.Key), printable(err.Error()))
				ex.unreadable++
			}
		}
	}
}

func (ex *exporter) salvageVolume(path string) error {
	if err := refuseSocket("--salvage", path); err != nil {
		return err
	}
	report, err := untorn.SalvageItems(ex.cmd.Context(), path, untorn.SalvageOptions{Progress: ex.bar.update, IndexBytes: indexBytes(ex.cmd)}, ex.save)
	for _, damage := range report.Damage {
		ex.bar.say("%s", describeDamage(damage))
		ex.damaged++
	}
	return err
}

func (ex *exporter) save(item untorn.Item) error {
	if !item.Expires.IsZero() {
		ex.expiring++
	}
	if err := ex.folder.open(); err != nil {
		return err
	}
	for ex.queue.blocks(item.Key) {
		if err := ex.finishOldest(); err != nil {
			return err
		}
	}
	ex.queue.start(&ex.folder, item.Key, item.Value)
	return nil
}

// finishOldest waits for the first file in the queue, and sets it aside if it cannot have its name.
func (ex *exporter) finishOldest() error {
	file := ex.queue.takeOldest()
	key, value := file.key, file.value
	if obstacle := <-file.obstacle; obstacle != nil {
		name, err := ex.folder.saveAside(key, value)
		if err != nil {
			return fmt.Errorf("export stopped at %s: %w", displayKey(key), err)
		}
		ex.bar.say("set aside %s as %s: %v", displayKey(key), name, cause(obstacle))
		ex.setAside++
	}
	ex.saved++
	ex.savedBytes += int64(len(value))
	return nil
}

// finish makes all that was saved durable, sums up, and chooses the status.
func (ex *exporter) finish(err error) error {
	for len(ex.queue.files) > 0 {
		err = cmp.Or(err, ex.finishOldest())
	}
	if err == nil {
		err = ex.folder.open() // an empty volume exports as an empty folder
	}
	err = cmp.Or(err, ex.folder.sync())
	if err == nil || ex.saved > 0 {
		ex.bar.say("exported %s, %s", counted(ex.saved, "key"), formatSize(ex.savedBytes))
	}
	if err == nil && ex.expiring > 0 {
		ex.bar.say("files cannot keep the expiry of %s; 'untorn backup' keeps it", counted(ex.expiring, "key"))
	}
	switch {
	case err != nil:
		return err
	case ex.unreadable > 0:
		return noError{fmt.Errorf("the device could not read %s; check it, and export again to add what is missing", counted(ex.unreadable, "value"))}
	case ex.damaged > 0:
		return noError{errors.New("the volume is damaged; all that could be read was saved")}
	case ex.setAside > 0:
		return fmt.Errorf("%s had to be set aside, in %s", counted(ex.setAside, "key"), ex.folder.asidePath())
	}
	return nil
}
