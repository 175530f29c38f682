package main

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/namespace"
)

type listFlags struct {
	prefix, after, delimiter string
	limit                    int
	reverse, long, json      bool
	namespaces               bool
	keys                     keyFlags
}

func newListCommand() *cobra.Command {
	var flags listFlags
	cmd := &cobra.Command{
		Use:   "list PATH",
		Short: "List keys in byte order",
		Long: `List keys in byte order, one per line. A key is printed in double quotes, with
Go's escape sequences, if it contains unprintable bytes, starts with a quote, or
starts or ends with a space. To pass such a line to another command, use
--key-format quoted.

Use --namespace to list the keys of a namespace, such as a bucket that was
imported from bbolt. Use --namespaces to list the top-level namespaces instead
of keys. Use both flags to list the children of a namespace.

With --json, each line is an object with "key" (or "key_base64" if the key is
not UTF-8), "size", "is_prefix" and, if the key expires, "expires".`,
		Example: `  untorn list data.untorn --prefix photos/ --delimiter /
  untorn list data.untorn --after photos/cat.jpg --limit 100 --json
  untorn list data.untorn --namespaces
  untorn list data.untorn --namespace tenants --namespace acme`,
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
	cmd.Flags().StringVar(&flags.prefix, "prefix", "", "list only the keys that start with this prefix")
	cmd.Flags().StringVar(&flags.after, "after", "", "start after this key, or before it in a reversed listing")
	cmd.Flags().StringVar(&flags.delimiter, "delimiter", "", "group keys like directories, at the first occurrence of this string after the prefix")
	cmd.Flags().IntVar(&flags.limit, "limit", 0, "print at most this many lines (default no limit)")
	cmd.Flags().BoolVar(&flags.reverse, "reverse", false, "list in descending order")
	cmd.Flags().BoolVarP(&flags.long, "long", "l", false, "print each value's size in bytes before its key, and any expiry after it")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object per line")
	cmd.Flags().BoolVar(&flags.namespaces, "namespaces", false, "list the names of namespaces instead of keys")
	for _, name := range []string{"prefix", "after", "delimiter", "long"} {
		cmd.MarkFlagsMutuallyExclusive("namespaces", name)
	}
	flags.keys.register(cmd)
	return cmd
}

func (f *listFlags) options() (untorn.ListOptions, error) {
	opts := untorn.ListOptions{Limit: f.limit, Reverse: f.reverse}
	if f.limit < 0 {
		return opts, fmt.Errorf("--limit is %d: give a count, or 0 for no limit", f.limit)
	}
	errs := []error{f.keys.resolve()}
	decode := func(text string) []byte {
		part, err := f.keys.format.decode(text)
		errs = append(errs, err)
		if len(part) == 0 {
			return nil
		}
		return part
	}
	opts.Prefix, opts.After, opts.Delimiter = decode(f.prefix), decode(f.after), decode(f.delimiter)
	if f.namespaces {
		opts.Prefix, opts.Delimiter = []byte(f.keys.path.ChildPrefix()), []byte(namespace.NameEnd)
		return opts, errors.Join(errs...)
	}
	opts.Prefix = f.keys.stored(opts.Prefix)
	if opts.After != nil {
		opts.After = f.keys.stored(opts.After)
	}
	return opts, errors.Join(errs...)
}

// shown returns what to print for a listed key: the key within its namespace, or a namespace's name.
func (f *listFlags) shown(stored []byte) (text []byte, ok bool) {
	if f.namespaces {
		name, ok := f.keys.path.ChildName(stored)
		return []byte(name), ok
	}
	return stored[len(f.keys.prefix()):], true
}

type entryJSON struct {
	jsonKey
	Size     int64     `json:"size"`
	IsPrefix bool      `json:"is_prefix"`
	Expires  time.Time `json:"expires,omitzero"`
}

func (f *listFlags) printer(w io.Writer) func(untorn.Entry) error {
	encoder := newJSONEncoder(w)
	return func(entry untorn.Entry) (err error) {
		key, ok := f.shown(entry.Key)
		entry.Key = key
		switch {
		case !ok: // It is a plain key among the namespaces.
		case f.json:
			err = encoder.Encode(entryJSON{newJSONKey(entry.Key), entry.Size, entry.IsPrefix, entry.Expires.UTC()})
		case f.long && entry.IsPrefix:
			_, err = fmt.Fprintf(w, "%8s  %s\n", "-", displayKey(entry.Key))
		case f.long && !entry.Expires.IsZero(): // A key that holds a tab is shown with an escape.
			_, err = fmt.Fprintf(w, "%8d  %s\texpires %s\n", entry.Size, displayKey(entry.Key), formatExpiry(entry.Expires))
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
