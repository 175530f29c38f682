package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn/internal/cli/remote"
)

type duFlags struct {
	prefix, delimiter string
	depth             int
	json              bool
	format            keyFormat
}

func newDuCommand() *cobra.Command {
	var flags duFlags
	cmd := &cobra.Command{
		Use:   "du PATH",
		Short: "Show key counts and sizes by prefix",
		Long: `Show how much data is stored under each key prefix. This reads only the index,
not the values.

Each line shows the total bytes of the keys and values under a prefix, that size
in rounded units, the number of keys, and the prefix. As with du(1), a prefix is
printed after the prefixes under it, and the last line is the total. A key with
no further delimiter gets no line of its own: use 'untorn list --long' to see
such keys.

With --json, each line is an object with the prefix as "key" (or "key_base64" if
it is not UTF-8), and "keys", "key_bytes", "value_bytes" and "is_total".`,
		Example: `  untorn du data.untorn
  untorn du /run/app/admin.sock --prefix photos/ --depth 2 | sort -n | tail
  untorn du data.untorn --delimiter : --json`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.options(cmd.Flags().Changed("delimiter"))
			if err != nil {
				return err
			}
			return buffered(cmd.OutOrStdout(), func(out io.Writer) error {
				return withVolume(cmd, args[0], readOnly, func(volume remote.Volume) error {
					return visitAll(cmd, volume.Usage(cmd.Context(), opts), flags.printer(out))
				})
			})
		},
	}
	cmd.Flags().StringVar(&flags.prefix, "prefix", "", "count only the keys that start with this prefix")
	cmd.Flags().StringVar(&flags.delimiter, "delimiter", "/", "the separator between the levels of a key")
	cmd.Flags().IntVarP(&flags.depth, "depth", "d", 1, "how many levels of prefixes to show; 0 shows only the total")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object per line")
	keyFormatFlag(cmd, &flags.format)
	return cmd
}

func (f *duFlags) options(delimiterGiven bool) (remote.UsageOptions, error) {
	if f.depth < 0 {
		return remote.UsageOptions{}, fmt.Errorf("--depth is %d: give a count of levels, or 0 for the total alone", f.depth)
	}
	prefix, prefixErr := f.format.decode(f.prefix)
	opts := remote.UsageOptions{Prefix: prefix, Delimiter: []byte(f.delimiter), Depth: f.depth}
	var delimiterErr error
	if delimiterGiven { // The default is not written in --key-format.
		opts.Delimiter, delimiterErr = f.format.decode(f.delimiter)
	}
	return opts, errors.Join(prefixErr, delimiterErr)
}

type usageJSON struct {
	jsonKey
	Keys       int64 `json:"keys"`
	KeyBytes   int64 `json:"key_bytes"`
	ValueBytes int64 `json:"value_bytes"`
	IsTotal    bool  `json:"is_total"`
}

func (f *duFlags) printer(w io.Writer) func(remote.Usage) error {
	encoder := newJSONEncoder(w)
	return func(u remote.Usage) error {
		if f.json {
			return encoder.Encode(usageJSON{newJSONKey(u.Prefix), u.Keys, u.KeyBytes, u.ValueBytes, u.IsTotal})
		}
		name, size := displayKey(u.Prefix), u.KeyBytes+u.ValueBytes
		if u.IsTotal {
			name = "total"
		}
		_, err := fmt.Fprintf(w, "%14d  %10s  %16s  %s\n", size, formatSize(size), counted(u.Keys, "key"), name)
		return err
	}
}
