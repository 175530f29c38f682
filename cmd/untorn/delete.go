package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

func newDeleteCommand() *cobra.Command {
	var opts untorn.Options
	var keys keyFlags
	var prefix onceValue
	cmd := &cobra.Command{
		Use:   "delete PATH {KEY...|--prefix PREFIX}",
		Short: "Delete keys",
		Long: `Delete each KEY. Deleting a key that does not exist is not an error. Exit status
0 means that all the deletions are durable.

With --prefix, atomically delete every key that starts with PREFIX. To preview
which keys those are, run 'untorn list' with the same flags. An empty PREFIX is
refused, so that an unset variable in a script cannot delete everything.`,
		Example: `  untorn delete data.untorn greeting photos/cat.jpg
  untorn delete data.untorn --prefix tmp/
  xargs -r -d '\n' untorn delete data.untorn --key-format quoted -- < keys.txt`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !prefix.set {
				return argCount(2, math.MaxInt)(cmd, args)
			}
			if len(args) > 1 {
				return errors.New("give either keys or --prefix, not both")
			}
			return argCount(1, 1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if prefix.set {
				return deletePrefix(cmd, args[0], opts, &keys, prefix.text)
			}
			return deleteKeys(cmd, args[0], opts, &keys, args[1:])
		},
	}
	cmd.Flags().Var(&prefix, "prefix", "delete every key that starts with this prefix")
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	keys.register(cmd)
	return cmd
}

func deleteKeys(cmd *cobra.Command, path string, opts untorn.Options, flags *keyFlags, texts []string) (err error) {
	keys := make([][]byte, len(texts))
	for i, text := range texts {
		if keys[i], err = flags.storedKey(text); err != nil {
			return err
		}
	}
	return withVolume(cmd, path, opts, func(volume remote.Volume) error { return volume.Delete(cmd.Context(), keys) })
}

func deletePrefix(cmd *cobra.Command, path string, opts untorn.Options, flags *keyFlags, text string) error {
	prefix, err := flags.storedKey(text)
	if errors.Is(err, untorn.ErrEmptyKey) {
		return errors.New("--prefix is empty, which would delete every key: give at least one byte")
	}
	if err != nil {
		return fmt.Errorf("--prefix: %w", err)
	}
	return withVolume(cmd, path, opts, func(volume remote.Volume) error { return volume.DeletePrefix(cmd.Context(), prefix) })
}

// A onceValue is a string flag that may not be repeated. An ordinary flag would silently keep only the last value.
type onceValue struct {
	text string
	set  bool
}

func (*onceValue) Type() string { return "string" }

func (v *onceValue) String() string { return v.text }

func (v *onceValue) Set(text string) error {
	if v.set {
		return errors.New("give it only once")
	}
	v.text, v.set = text, true
	return nil
}
