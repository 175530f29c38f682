package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/internal/namespace"
)

// quietMarkInterval is the least time between a mark and a later one that no change comes before.
// The engine sends several a second while other keys change, which would scroll a terminal for nothing.
const quietMarkInterval = 10 * time.Second

type watchFlags struct {
	prefix, after        string
	once, keysOnly, json bool
	keys                 keyFlags
}

func newWatchCommand() *cobra.Command {
	var flags watchFlags
	cmd := &cobra.Command{
		Use:   "watch PATH",
		Short: "Print changes as they become durable",
		Long: `Print the changes to a volume, one per line. By default, watch starts with a put
for each key that is stored. On a service's socket it then waits for new
changes. On a volume's own path it exits, since nothing can write meanwhile.

The fields of a line are separated by tabs:

  put           KEY    VALUE   and the time of expiry, if it has one
  delete        KEY
  delete-range  START  END     an empty field means no bound
  mark          POSITION

At a mark, the lines so far add up to a state that the volume really had. Pass
the position of the last mark to --after to go on from there, also after the
service has restarted. If that position is too old, or from another volume,
watch fails and you have to start again without it.

Keys and values are quoted as list quotes keys. With --json, each line is an
object with "kind" and the fields of that kind.`,
		Example: `  untorn watch /run/app/admin.sock --after now --prefix jobs/
  untorn watch /run/app/admin.sock --json --after "$(cat position)"
  untorn watch data.untorn --keys-only --after "$(cat position)"`,
		Args: argCount(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.options()
			if err != nil {
				return err
			}
			flags.once = flags.once || !isSocket(args[0])
			return withVolume(cmd, args[0], readOnly, func(volume remote.Volume) error { return flags.watch(cmd, volume, opts) })
		},
	}
	cmd.Flags().StringVar(&flags.prefix, "prefix", "", "watch only the keys that start with this prefix")
	cmd.Flags().StringVar(&flags.after, "after", "start", "the `position` of an earlier mark, or now for new changes only")
	cmd.Flags().BoolVar(&flags.once, "once", false, "exit at the first mark, and do not wait for new changes")
	cmd.Flags().BoolVar(&flags.keysOnly, "keys-only", false, "print the size of each value in bytes, and not the value")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print one JSON object per line")
	flags.keys.register(cmd)
	return cmd
}

func (f *watchFlags) fromNow() bool { return strings.EqualFold(strings.TrimSpace(f.after), "now") }

func (f *watchFlags) options() (opts untorn.WatchOptions, err error) {
	if !f.fromNow() {
		if opts.After, err = untorn.ParsePosition(f.after); err != nil {
			return opts, fmt.Errorf("--after: %w", err)
		}
	}
	prefix, err := f.keys.format.decode(f.prefix)
	err = errors.Join(err, f.keys.resolve())
	opts.Prefix = f.keys.stored(prefix)
	return opts, err
}

func (f *watchFlags) watch(cmd *cobra.Command, volume remote.Volume, opts untorn.WatchOptions) (err error) {
	if f.fromNow() {
		if opts.After, err = volume.Position(cmd.Context()); err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	printChange, prefix := f.printer(out), f.keys.prefix()
	var lastMark time.Time
	unmarked := true
	for change, err := range volume.Watch(cmd.Context(), opts) {
		if err != nil {
			_ = out.Flush() // What went wrong first is what matters.
			return explainWatch(err)
		}
		mark := change.Kind == untorn.ChangeMark
		if mark && !unmarked && time.Since(lastMark) < quietMarkInterval {
			continue
		}
		change.Key, change.End = namespace.Bare(prefix, change.Key), namespace.Bare(prefix, change.End)
		if err := printChange(&change); err != nil {
			return err
		}
		if unmarked = !mark; mark {
			if err := out.Flush(); err != nil || f.once {
				return err
			}
			lastMark = time.Now()
		}
	}
	return nil
}

func explainWatch(err error) error {
	switch {
	case errors.Is(err, untorn.ErrExpired):
		return advise(err, "Discard what you have kept of the changes, and run watch without --after")
	case errors.Is(err, untorn.ErrCorrupt):
		return noError{err}
	}
	return err
}

func (f *watchFlags) printer(w io.Writer) func(*untorn.Change) error {
	if f.json {
		encoder := newJSONEncoder(w)
		return func(c *untorn.Change) error { return encoder.Encode(newChangeJSON(c, f.keysOnly)) }
	}
	return func(c *untorn.Change) error {
		fields := []string{c.Kind.String(), displayKey(c.Key)}
		switch {
		case c.Kind == untorn.ChangeMark:
			fields[1] = c.Position.String()
		case c.Kind == untorn.ChangeDeleteRange:
			fields = append(fields, displayKey(c.End))
		case c.Kind == untorn.ChangePut && f.keysOnly:
			fields = append(fields, fmt.Sprint(len(c.Value)))
		case c.Kind == untorn.ChangePut:
			fields = append(fields, displayKey(c.Value))
		}
		if !c.Expires.IsZero() {
			fields = append(fields, formatExpiry(c.Expires))
		}
		_, err := fmt.Fprintln(w, strings.Join(fields, "\t"))
		return err
	}
}

type changeJSON struct {
	Kind string `json:"kind"`
	jsonKey
	Size        *int            `json:"size,omitempty"`
	Value       *string         `json:"value,omitempty"`
	ValueBase64 []byte          `json:"value_base64,omitempty"`
	Expires     time.Time       `json:"expires,omitzero"`
	Start       jsonKey         `json:"start,omitzero"`
	End         jsonKey         `json:"end,omitzero"`
	Position    untorn.Position `json:"position,omitzero"`
}

func newChangeJSON(c *untorn.Change, keysOnly bool) changeJSON {
	line := changeJSON{Kind: c.Kind.String(), Expires: c.Expires.UTC(), Position: c.Position}
	if c.Kind == untorn.ChangeDeleteRange {
		line.Start, line.End = newJSONKey(c.Key), newJSONKey(c.End)
		return line
	}
	line.jsonKey = newJSONKey(c.Key)
	if c.Kind != untorn.ChangePut {
		return line
	}
	line.Size = new(len(c.Value))
	switch {
	case keysOnly:
	case utf8.Valid(c.Value):
		line.Value = new(string(c.Value))
	default:
		line.ValueBase64 = c.Value
	}
	return line
}
