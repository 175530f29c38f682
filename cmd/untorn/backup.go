package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/archive"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

// backupMagic starts every backup, of any version.
const backupMagic = "untorn backup\n"

func newBackupCommand() *cobra.Command {
	var b backup
	cmd := &cobra.Command{
		Use:   "backup PATH FILE|-",
		Short: "Back up a volume to a file or a pipe",
		Long: `Write a checksummed copy of every key and value to FILE, or to standard output
if FILE is -. The size of the backup depends on the data, not on the size of the
volume. Use 'untorn restore' to load it and 'untorn verify' to check it.

With --since, the backup is incremental: it holds only the changes since an
earlier backup of the same volume, which may be full or incremental. Name that
backup's file, or give the position that was printed when it was made.

The backup is written under a temporary name, and is renamed to FILE only when
it is complete and synced. An existing FILE is replaced only if it is empty or
is an earlier backup. An incremental backup replaces neither a full backup nor
the backup that it follows.

Through a service's admin socket, the backup is a point-in-time copy, and the
service keeps writing while it runs.`,
		Example: `  untorn backup data.untorn data.backup
  untorn backup /run/app/admin.sock data.backup
  untorn backup data.untorn monday.backup --since data.backup
  untorn backup data.untorn - | zstd > data.backup.zst`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			b.cmd = cmd
			return b.run(args[0], args[1])
		},
	}
	cmd.Flags().StringVar(&b.earlier, "since", "", "back up only the changes since this `EARLIER` backup or position")
	cmd.Flags().IntVar(&b.opts.Format, "format", 0, "the backup format's `number`: 2, the default, or 1 for going back to an earlier release")
	completeFlag(cmd, "format", "1", "2")
	return cmd
}

type backup struct {
	cmd     *cobra.Command
	opts    untorn.BackupOptions
	earlier string
	volume  remote.Volume
	source  fs.FileInfo
	bar     *progress

	result                  untorn.BackupResult
	dataBytes, writtenBytes int64
}

func (b *backup) run(path, target string) (err error) {
	if b.cmd.Flags().Changed("since") {
		if b.opts.Since, err = positionOfBackup(b.cmd, b.earlier); err != nil {
			return fmt.Errorf("--since: %w", err)
		}
	}
	return withVolume(b.cmd, path, readOnly, func(volume remote.Volume) error {
		b.volume, b.bar = volume, newProgress(b.cmd, "backing up")
		b.source, _ = os.Stat(volume.Path()) // A service's file may have been deleted, and is saved all the same.
		defer b.bar.clear()
		if err := b.to(target); err != nil {
			return err
		}
		b.bar.say("%s", b.summary())
		return nil
	})
}

func (b *backup) summary() string {
	text := "backed up " + counted(b.result.Keys, "key")
	if !b.opts.Since.IsZero() {
		text += " and " + counted(b.result.Deletes, "delete")
	}
	text += ", " + formatSize(b.writtenBytes)
	if !b.result.Position.IsZero() {
		text += ", up to position " + b.result.Position.String()
	}
	return text
}

var errBackupOverVolume = errors.New("the backup would overwrite the volume itself: name another file")

func (b *backup) to(name string) error {
	if name == "-" {
		return b.stream(b.cmd.OutOrStdout())
	}
	target, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return b.replace(name)
	case err != nil:
		return err
	case os.SameFile(target, b.source):
		return errBackupOverVolume
	case target.IsDir():
		return fmt.Errorf("%s is a folder: name a file in it", name)
	case target.Mode().IsRegular():
		if name, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
		if err := checkReplaceable(name); err != nil {
			return err
		}
		if err := checkNotFollowed(name, b.opts.Since); err != nil {
			return err
		}
		return b.replace(name)
	case target.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0:
		return fmt.Errorf("%s is not a file or a pipe, and a backup would destroy what it holds", name)
	}
	pipe, err := openStream(b.cmd.Context(), name, os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(b.stream(newOutput(b.cmd.Context(), pipe)), pipe.Close())
}

// checkReplaceable keeps a slip of the arguments from destroying, say, another volume.
func checkReplaceable(name string) error {
	head, err := headOf(name)
	if err == nil && !strings.HasPrefix(backupMagic, head) {
		err = fmt.Errorf("%s exists and is not a backup: remove it, or name another file", name)
	}
	return err
}

// holdsBackup reports whether path is a file that starts as a backup does, however soon it ends.
func holdsBackup(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	head, _ := headOf(path)
	return head != "" && strings.HasPrefix(backupMagic, head)
}

// headOf returns as many of a file's first bytes as backupMagic has.
func headOf(name string) (string, error) {
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, int64(len(backupMagic))))
	return string(head), err
}

// replace writes beside name and renames, so that a failure leaves what was there.
func (b *backup) replace(name string) error {
	if backupDraft.names(name) {
		return fmt.Errorf("%s would be taken for an unfinished backup, and removed: name another file", name)
	}
	dir := filepath.Dir(name)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("create a file in %s: %w", dir, cause(err))
	}
	defer func() { _ = root.Close() }()
	backupDraft.sweep(root, ".")
	partial, err := backupDraft.create(root, ".")
	if err != nil {
		return fmt.Errorf("create a file in %s: %w", dir, cause(err))
	}
	err = b.stream(partial.File)
	if err == nil {
		err = root.Rename(partial.name, filepath.Base(name))
	}
	if err := errors.Join(err, partial.discard()); err != nil {
		return err
	}
	return syncDir(os.Open, dir)
}

// stream writes the backup to w, and syncs it if w is a file.
func (b *backup) stream(w io.Writer) error {
	if isTerminal(w) {
		return errors.New("a backup is binary, and is not written to a terminal: name a file, or use a pipe")
	}
	info, _ := fileOf(w).Stat() // nil if w is no file
	if os.SameFile(info, b.source) {
		return errBackupOverVolume
	}
	result, err := b.volume.Backup(b.cmd.Context(), io.MultiWriter(w, b), b.opts)
	switch {
	case errors.Is(err, untorn.ErrCorrupt):
		return noError{advise(err, "'untorn export' saves what is intact")}
	case errors.Is(err, untorn.ErrExpired) && !b.opts.Since.IsZero() && b.writtenBytes == 0:
		return advise(err, "Check that --since names a backup of this volume, or make a full backup without it")
	case err != nil:
		return err
	}
	b.result = cmp.Or(result, b.result)
	return syncOutput(w)
}

// Write counts the bytes that have gone out. The first of them are the header, whose totals size
// the progress bar of a full backup. They also count the keys if the service is too old to report a result.
func (b *backup) Write(p []byte) (int, error) {
	if b.writtenBytes == 0 && b.opts.Since.IsZero() {
		if header, err := archive.NewReader(bytes.NewReader(p), 0, 0); err == nil {
			b.result.Keys, b.dataBytes = header.Totals.Keys, header.Totals.KeyBytes+header.Totals.ValueBytes
		}
	}
	b.writtenBytes += int64(len(p))
	b.bar.update(b.writtenBytes, b.dataBytes)
	return len(p), nil
}
