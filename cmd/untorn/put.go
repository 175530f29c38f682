package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
)

var errValueTooLarge = fmt.Errorf("%w: the limit for a value is %s", untorn.ErrTooLarge, formatSize(untorn.MaxValueSize))

func newPutCommand() *cobra.Command {
	var opts untorn.Options
	var keys keyFlags
	var life ttl
	cmd := &cobra.Command{
		Use:   "put PATH KEY [FILE]",
		Short: "Store a value under a key",
		Long: `Store the contents of FILE under KEY. If FILE is - or is omitted, the value is
read from standard input. Exit status 0 means that the value is durable.

A key has 1 to 4096 bytes, and a value has up to 16 MiB. The volume must already
exist, unless you pass --max-size.

With --ttl, the key expires after that time. Without it, the key never expires,
even if it had an expiry before.`,
		Example: `  untorn put data.untorn photos/cat.jpg cat.jpg
  echo hello | untorn put data.untorn greeting --max-size 10GiB
  untorn put data.untorn sessions/4f2a session.json --ttl 30m
  untorn put data.untorn --key-format quoted '"id\x00\xff"' record.bin`,
		Args: argCount(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keys.storedKey(args[1])
			if err != nil {
				return err
			}
			// The volume opens last, so that a get from it can feed this put.
			// A wrong path should still show before anyone types a value.
			if _, err := os.Stat(args[0]); err != nil && opts.MaxSize == 0 {
				return explainOpen(args[0], err)
			}
			source := "-"
			if len(args) == 3 {
				source = args[2]
			}
			value, err := readValue(cmd, source)
			if err != nil {
				return err
			}
			return withVolume(cmd, args[0], opts, func(volume remote.Volume) error {
				// The end of a pipe that Ctrl-C cut can get here before the signal does. Put looks for that.
				wait := volume.PutUntil(cmd.Context(), key, value, life.expiry())
				return wait()
			})
		},
	}
	life.register(cmd, "make the key expire after this time")
	maxSizeFlag(cmd, &opts)
	writeFlags(cmd, &opts.Mode, &opts.Assume)
	keys.register(cmd)
	return cmd
}

func readValue(cmd *cobra.Command, source string) ([]byte, error) {
	in, done, err := openInput(cmd, source)
	if errors.Is(err, os.ErrNotExist) {
		return nil, advise(err, "The third argument names a file; to store text, pipe it in")
	}
	if err != nil {
		return nil, err
	}
	defer done()
	if isTerminal(in) {
		say(cmd, "reading the value from the terminal; end it with Ctrl-D")
	}
	value, err := io.ReadAll(io.LimitReader(in, untorn.MaxValueSize+1))
	if len(value) > untorn.MaxValueSize {
		return nil, fmt.Errorf("value is %w", errValueTooLarge)
	}
	return value, err
}

func newGetCommand() *cobra.Command {
	var keys keyFlags
	cmd := &cobra.Command{
		Use:   "get PATH KEY",
		Short: "Write a key's value to standard output",
		Long: `Write the value of KEY to standard output, exactly as it is stored.

The exit status is 1 only if the key does not exist. A damaged value gives
status 2, so that a script cannot mistake it for a missing key.`,
		Example: `  untorn get data.untorn photos/cat.jpg > cat.jpg
  untorn get data.untorn -- -key-with-a-dash
  untorn get data.untorn --key-format base64 aWQA/w==
  untorn get data.untorn --namespace tenants --namespace acme plan`,
		Args: argCount(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keys.storedKey(args[1])
			if err != nil {
				return err
			}
			var value []byte
			err = withVolume(cmd, args[0], readOnly, func(volume remote.Volume) (err error) {
				value, err = volume.Get(cmd.Context(), key)
				return err
			})
			if errors.Is(err, untorn.ErrNotFound) {
				return noError{fmt.Errorf("%w: %s", untorn.ErrNotFound, displayKey(key[len(keys.prefix()):]))}
			}
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(value); err != nil {
				return err
			}
			return syncOutput(cmd.OutOrStdout())
		},
	}
	keys.register(cmd)
	return cmd
}
