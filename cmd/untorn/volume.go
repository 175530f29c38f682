package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/disk/volume"
)

// readOnly is how the commands that only read open a volume.
var readOnly = untorn.Options{ReadOnly: true}

// A command often runs in a small container, or beside the service that it looks after.
const (
	indexMemoryFlag   = "index-memory"
	defaultIndexBytes = 64 << 20
)

// indexBytes returns the index's budget.
func indexBytes(cmd *cobra.Command) int64 {
	return int64(*cmd.Flag(indexMemoryFlag).Value.(*sizeValue))
}

// withVolume calls use on the volume at path, or on that of the service whose socket is there.
func withVolume(cmd *cobra.Command, path string, opts untorn.Options, use func(remote.Volume) error) error {
	if !isSocket(path) {
		return withEngine(cmd, path, opts, func(engine *untorn.Engine) error { return use(remote.Local{Engine: engine}) })
	}
	client, err := remote.Dial(cmd.Context(), path)
	if errors.Is(err, remote.ErrNoService) {
		return advise(err, "Start the service, or name the volume itself")
	} else if err != nil {
		return err
	}
	for _, name := range []string{"mode", "assume", "max-size", "discard", indexMemoryFlag} {
		if cmd.Flags().Changed(name) {
			say(cmd, "the service has the volume open, so --%s is not used", name)
		}
	}
	return explainFull(use(client))
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

// refuseSocket is for what needs a volume to itself.
func refuseSocket(what, path string) error {
	if isSocket(path) {
		return fmt.Errorf("%s is a socket, and %s needs a volume that no service has open: name its file or device", path, what)
	}
	return nil
}

// withEngine calls use on the open volume, and closes it.
func withEngine(cmd *cobra.Command, path string, opts untorn.Options, use func(*untorn.Engine) error) error {
	opts.Logger, opts.IndexBytes = newLogger(cmd), indexBytes(cmd)
	engine, err := untorn.Open(path, opts)
	if err != nil {
		return explainOpen(path, err)
	}
	err = explainFull(use(engine))
	if closeErr := engine.Close(); !errors.Is(err, closeErr) {
		err = errors.Join(err, closeErr)
	}
	return err
}

func explainFull(err error) error {
	if errors.Is(err, untorn.ErrFull) {
		return advise(err, "Delete keys, or enlarge the volume with 'untorn grow'")
	}
	return err
}

// explainOpen puts an error from opening a volume in the command line's terms.
func explainOpen(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist) && volume.Missing(path, err):
		return fmt.Errorf("%s: no such file or directory: check the path, or make a volume with 'untorn format'", path)
	case errors.Is(err, untorn.ErrContractNotMet):
		return noError{err}
	case errors.Is(err, untorn.ErrLocked):
		return advise(err, "If a service has it and offers an admin socket, name that in place of the volume")
	case errors.Is(err, untorn.ErrNotFormatted) && holdsBackup(path):
		return fmt.Errorf("%s is a backup, not a volume: 'untorn restore' makes a volume of it", path)
	}
	return err
}

// advise puts advice on a line after the error.
func advise(err error, advice string) error {
	return fmt.Errorf("%w\n%s", err, advice)
}

// newLogger shows the engine's warnings and errors, and the rest with --verbose.
func newLogger(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelWarn
	if verbose, _ := cmd.Flags().GetBool("verbose"); verbose {
		level = slog.LevelInfo
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if len(groups) == 0 && attr.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// missing reports whether nothing is at path.
func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func warnUnusedSize(cmd *cobra.Command, path string, size int64) {
	if size != 0 && !missing(path) {
		say(cmd, "%s exists, so --size is not used; 'untorn grow' enlarges a volume", path)
	}
}

func maxSizeFlag(cmd *cobra.Command, opts *untorn.Options) {
	sizeFlag(cmd, &opts.MaxSize, "max-size", "let a file volume grow up to this size, and create it if it does not exist")
}

const discardUsage = "discard (TRIM) large regions of a block device as they become free"

func discardFlag(cmd *cobra.Command, opts *untorn.Options) {
	cmd.Flags().BoolVar(&opts.Discard, "discard", false, discardUsage)
}

// writeFlags adds the flags of every command that writes keys.
func writeFlags(cmd *cobra.Command, mode *untorn.Mode, assume *contract.Assumptions) {
	cmd.Flags().Var((*modeValue)(mode), "mode", "how writes are made durable: auto, fsync-free or sync")
	completeFlag(cmd, "mode", "auto", "fsync-free", "sync")
	assumeFlag(cmd, assume)
}

type modeValue untorn.Mode

func (*modeValue) Type() string { return "mode" }

func (v *modeValue) String() string { return untorn.Mode(*v).String() }

func (v *modeValue) Set(text string) error {
	for _, mode := range []untorn.Mode{untorn.ModeAuto, untorn.ModeFsyncFree, untorn.ModeSync} {
		if strings.EqualFold(strings.TrimSpace(text), mode.String()) {
			*v = modeValue(mode)
			return nil
		}
	}
	return errors.New("use auto, fsync-free or sync")
}
