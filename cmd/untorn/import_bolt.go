package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/frombolt"
)

func importBolt(cmd *cobra.Command, path, file string, size int64, opts untorn.Options) error {
	if err := refuseSocket("an import from bbolt", path); err != nil {
		return err
	}
	warnUnusedSize(cmd, path, size)
	bar := newProgress(cmd, "")
	defer func() { bar.clear() }()
	totals, err := frombolt.Import(cmd.Context(), path, file, untorn.LoadOptions{
		Size: size, MaxSize: opts.MaxSize, Mode: opts.Mode, Assume: opts.Assume, Discard: opts.Discard,
		Logger: newLogger(cmd), IndexBytes: indexBytes(cmd),
	}, func(stage frombolt.Stage, done, total int64) {
		if bar.label != string(stage) {
			bar.clear()
			bar = newProgress(cmd, string(stage))
		}
		bar.update(done, total)
	})
	switch {
	case errors.Is(err, untorn.ErrContractNotMet):
		return noError{err}
	case err != nil:
		return err
	}
	bar.say("imported and checked %s in %s, %s", counted(totals.Keys, "key"), counted(totals.Buckets, "bucket"), formatSize(totals.Bytes))
	return nil
}
