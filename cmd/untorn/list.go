package main

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/remote"
)

type listFlags struct {
	prefix, after, delimiter string
	limit                    int
	reverse, long, json      bool
	format                   keyFormat
}

func newListCommand() *cobra.Command {
	var flags listFlags
	cmd := &cobra.Command{
		Use:   "list PATH",
		Short: "List keys in byte order",
		Long: `List keys in byte order, one a line. A key is printed in double quotes, with Go's
escapes, if it has bytes that do not print, starts with a quote, or starts or ends
with a space. Other commands read such lines with --key-format quoted.

--json prints one object a line: "key" (or "key_base64" if the key is not UTF-8),
"size" and "is_prefix".`,
		Example: `  untorn list data.untorn --prefix photos/ --delimiter /
  untorn list data.untorn --after photos/cat.jpg --limit 100 --json`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.options()
			if err != nil {
				return err
			}
			return buffered(cmd.OutOrStdout(), func(out io.Writer) error {
				return withVolume(cmd, args[0], readOnly, func(volume remote.Volume) error {
					return visitAll(cmd, volume.List(cmd.Context(), opts), flags.printer(out))
				})
			})
		},
	}
	cmd.Flags().StringVar(&flags.prefix, "prefix", "", "only keys that start with this")
	cmd.Flags().StringVar(&flags.after, "after", "", "start just past this key")
	cmd.Flags().StringVar(&flags.delimiter, "delimiter", "", "fold keys at the first of these after the prefix, as folders fold files")
	cmd.Flags().IntVar(&flags.limit, "limit", 0, "print at most this many lines (default no limit)")
	cmd.Flags().BoolVar(&flags.reverse, "reverse", false, "list in descending order")
	cmd.Flags().BoolVarP(&flags.long, "long", "l", false, "put each value's size in bytes before its key")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object a line")
	keyFormatFlag(cmd, &flags.format)
	return cmd
}

func (f *listFlags) options() (untorn.ListOptions, error) {
	opts := untorn.ListOptions{Limit: f.limit, Reverse: f.reverse}
	if f.limit < 0 {
		return opts, fmt.Errorf("--limit is %d: give a count, or 0 for no limit", f.limit)
	}
	var errs []error
	decode := func(text string) []byte {
		part, err := f.format.decode(text)
		errs = append(errs, err)
		if len(part) == 0 {
			return nil
		}
		return part
	}
	opts.Prefix, opts.After, opts.Delimiter = decode(f.prefix), decode(f.after), decode(f.delimiter)
	return opts, errors.Join(errs...)
}

type entryJSON struct {
	jsonKey
	Size     int64 `json:"size"`
	IsPrefix bool  `json:"is_prefix"`
}

func (f *listFlags) printer(w io.Writer) func(untorn.Entry) error {
	encoder := newJSONEncoder(w)
	return func(entry untorn.Entry) (err error) {
		switch {
		case f.json:
			err = encoder.Encode(entryJSON{newJSONKey(entry.Key), entry.Size, entry.IsPrefix})
		case f.long && entry.IsPrefix:
			_, err = fmt.Fprintf(w, "%8s  %s\n", "-", displayKey(entry.Key))
		case f.long:
			_, err = fmt.Fprintf(w, "%8d  %s\n", entry.Size, displayKey(entry.Key))
		default:
			_, err = fmt.Fprintln(w, displayKey(entry.Key))
		}
		return err
	}
}

// errIndexDamaged ends a listing that went on past damage.
var errIndexDamaged = noError{errors.New("part of the index is damaged, so keys are missing; 'untorn verify' gives their range")}

// visitAll visits all of a listing that can be read.
func visitAll[T any](cmd *cobra.Command, listing iter.Seq2[T, error], visit func(T) error) error {
	var result error
	for entry, err := range listing {
		if errors.Is(err, untorn.ErrCorrupt) {
			say(cmd, "%v", err)
			result = errIndexDamaged
			continue
		}
		if err == nil {
			err = visit(entry)
		}
		if err != nil {
			return err
		}
	}
	return result
}
