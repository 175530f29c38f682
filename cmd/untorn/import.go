package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newImportCommand() *cobra.Command {
	var opts untorn.Options
	var size int64
	var from string
	var life ttl
	cmd := &cobra.Command{
		Use:   "import PATH DIR|FILE",
		Short: "Import a directory of files, or a bbolt database",
		Long: `Store each regular file under DIR as a value, with its relative path as the key.
If PATH does not exist, a file volume that is large enough is created.
Permissions, timestamps and empty directories are not kept.

Every file that is skipped is reported. Links, devices and the volume itself are
skipped without causing a failure. If a file is unreadable or larger than 16
MiB, the other files are still stored, and the exit status is 2.

With --from bbolt, copy the bbolt database FILE into a new or empty volume. Each
bucket becomes a namespace, and keeps its nested buckets and its sequence. FILE
is only read, but the program that writes to it must be stopped first. The
import checks FILE before it starts, and at the end it reads the volume back and
compares it with FILE. If the import is killed, the volume does not open until
you run the import again.`,
		Example: `  untorn import photos.untorn ~/Pictures
  untorn import photos.untorn ~/Pictures --size 10GiB
  untorn import app.untorn --from bbolt app.db`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch strings.ToLower(from) {
			case "folder":
				return importFolder(cmd, args[0], args[1], size, life.expiry(), opts)
			case "bbolt", "bolt", "boltdb":
				if life != 0 {
					return errors.New("--ttl works only when importing a folder")
				}
				return importBolt(cmd, args[0], args[1], size, opts)
			}
			return fmt.Errorf("--from is %q: use folder or bbolt, as in 'untorn import PATH --from bbolt FILE'", from)
		},
	}
	cmd.Flags().StringVar(&from, "from", "folder", "what to import: folder or bbolt")
	completeFlag(cmd, "from", "folder", "bbolt")
	sizeFlag(cmd, &size, "size", "the size of the volume, if it has to be created (default: large enough for the data)")
	life.register(cmd, "make the keys of a folder expire this long after the start of the import")
	maxSizeFlag(cmd, &opts)
	discardFlag(cmd, &opts)
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	return cmd
}

func importFolder(cmd *cobra.Command, path, dir string, size int64, expires time.Time, opts untorn.Options) error {
	ctx := cmd.Context()
	if err := checkFolder(dir); err != nil {
		return err
	}
	warnUnusedSize(cmd, path, size)
	create := missing(path)
	var tree *treeSize
	if create {
		var err error
		if tree, err = createFor(cmd, path, dir, size, opts.MaxSize); err != nil {
			return err
		}
	}
	im := importer{bar: newProgress(cmd, "importing"), expires: expires}
	err := withVolume(cmd, path, opts, func(volume remote.Volume) (err error) {
		im.volume = volume
		if tree == nil {
			if tree, err = measureTree(ctx, dir, volume.Path()); err != nil {
				return err
			}
		}
		im.totalBytes = tree.valueBytes
		return im.storeTree(ctx, dir)
	})
	if im.volume == nil { // It did not open.
		if create && !errors.Is(err, untorn.ErrLocked) {
			err = errors.Join(err, os.Remove(path))
		}
		return err
	}
	im.bar.say("imported %s, %s", counted(im.stored, "file"), formatSize(im.storedBytes))
	if err == nil && im.failed > 0 {
		err = fmt.Errorf("%s could not be imported", counted(im.failed, "path"))
	}
	return err
}

// A treeSize is what a folder needs of a volume.
type treeSize struct{ files, keyBytes, valueBytes int64 }

// measureTree is a walk of its own, so that no list of files is kept.
func measureTree(ctx context.Context, dir, volume string) (*treeSize, error) {
	tree := &treeSize{}
	err := walkTree(ctx, dir, volume, func(file treeFile) error {
		if file.skip == nil {
			tree.files++
			tree.keyBytes += int64(len(file.key))
			tree.valueBytes += file.size
		}
		return nil
	})
	return tree, err
}

// createFor formats a volume for the files of dir. Open could, but this can take long
// enough to need a progress bar and Ctrl-C.
func createFor(cmd *cobra.Command, path, dir string, size, maxSize int64) (*treeSize, error) {
	tree, err := measureTree(cmd.Context(), dir, path)
	if err != nil {
		return nil, err
	}
	enough := untorn.SizeFor(tree.files, tree.keyBytes, tree.valueBytes)
	return tree, formatVolume(cmd, path, untorn.FormatOptions{Size: cmp.Or(size, min(enough, cmp.Or(maxSize, enough)))})
}

func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder; 'untorn put' stores one file, and --from bbolt imports a bbolt database", dir)
	}
	return err
}

// A treeFile is anything under the folder but a readable folder.
type treeFile struct {
	path, key string
	size      int64
	skip      error // why it cannot be stored
}

// A harmlessSkip is a reason to skip that does not fail the import.
type harmlessSkip string

func (s harmlessSkip) Error() string { return string(s) }

// walkTree visits the files under dir, which may itself be a link. It does not
// use an fs.FS, which refuses names that are not UTF-8.
func walkTree(ctx context.Context, dir, volume string, visit func(treeFile) error) error {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	volumeInfo, _ := os.Stat(volume) // nil before the volume is created
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, walkErr error) error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case path == root, walkErr == nil && entry.IsDir():
			return walkErr
		}
		name, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		file := treeFile{path: path, key: filepath.ToSlash(name), skip: walkErr}
		if file.skip == nil {
			file.size, file.skip = admit(file.key, entry, volumeInfo)
		}
		return visit(file)
	})
}

// admit returns a file's size, or why it cannot be stored.
func admit(key string, entry fs.DirEntry, volume fs.FileInfo) (int64, error) {
	info, err := entry.Info()
	switch {
	case err != nil:
		return 0, err
	case info.Mode()&fs.ModeSymlink != 0:
		return 0, harmlessSkip("a symbolic link")
	case !info.Mode().IsRegular():
		return 0, harmlessSkip("not a regular file")
	case os.SameFile(info, volume):
		return 0, harmlessSkip("the volume itself")
	case len(key) > untorn.MaxKeySize:
		return 0, fmt.Errorf("its path is longer than a key's %d bytes", untorn.MaxKeySize)
	case info.Size() > untorn.MaxValueSize:
		return 0, errValueTooLarge
	}
	return info.Size(), nil
}

// importWindow bounds the puts that await their answer. The engine bounds the
// memory that their values take.
const importWindow = 4096

type pendingFile struct {
	wait func() error
	key  string
	size int64
}

// An importer reads files while the device writes the ones before.
type importer struct {
	volume  remote.Volume
	bar     *progress
	expires time.Time
	value   bytes.Buffer
	pending []pendingFile

	stored, failed                     int64
	storedBytes, sentBytes, totalBytes int64
}

func (im *importer) storeTree(ctx context.Context, dir string) error {
	err := walkTree(ctx, dir, im.volume.Path(), func(file treeFile) error { return im.store(ctx, file) })
	for len(im.pending) > 0 {
		if putErr := im.awaitOldest(); err == nil {
			err = putErr
		}
	}
	return err
}

func (im *importer) store(ctx context.Context, file treeFile) error {
	if file.skip == nil {
		file.skip = im.read(file.path)
	}
	if file.skip != nil {
		im.bar.say("skipped %s: %v", displayKey([]byte(file.key)), cause(file.skip))
		if !errors.As(file.skip, new(harmlessSkip)) {
			im.failed++
		}
		return nil
	}
	size := int64(im.value.Len())
	im.pending = append(im.pending, pendingFile{im.volume.PutUntil(ctx, []byte(file.key), im.value.Bytes(), im.expires), file.key, size})
	im.sentBytes += size
	im.bar.update(im.sentBytes, im.totalBytes)
	if len(im.pending) < importWindow {
		return nil
	}
	return im.awaitOldest()
}

// read fills im.value. The file may have grown since it was admitted.
func (im *importer) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	im.value.Reset()
	size, err := im.value.ReadFrom(io.LimitReader(file, untorn.MaxValueSize+1))
	if size > untorn.MaxValueSize {
		return errValueTooLarge
	}
	return err
}

func (im *importer) awaitOldest() error {
	oldest := im.pending[0]
	im.pending = im.pending[1:]
	if err := oldest.wait(); err != nil {
		return fmt.Errorf("import stopped at %s: %w", displayKey([]byte(oldest.key)), err)
	}
	im.stored++
	im.storedBytes += oldest.size
	return nil
}
