package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/cli/remote"
	"github.com/untorn-kv/untorn/s3/internal/keyring"
)

const keysUsage = `Usage:
  untorn-s3 keys add VOLUME NAME --bucket BUCKET... [--read-only] [--secret-stdin]
  untorn-s3 keys change VOLUME NAME --bucket BUCKET... [--read-only]
  untorn-s3 keys revoke VOLUME NAME
  untorn-s3 keys list VOLUME

Manages the access keys that are limited to some buckets. NAME is the access key.
"add" prints the new key and its secret in the format of ~/.aws/credentials.
"change" replaces a key's buckets and rights, and keeps its secret.

These commands work whether or not the server is running, and take effect with its
next request. If the server was started with --admin-socket, name that socket in
place of VOLUME.

`

// A keyCommand is one run of "untorn-s3 keys".
type keyCommand struct {
	name   string
	key    keyring.Key
	stdout io.Writer
}

func runKeys(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	k := keyCommand{stdout: stdout}
	flags := pflag.NewFlagSet("untorn-s3 keys", pflag.ContinueOnError)
	flags.Usage = func() { fmt.Fprint(stdout, keysUsage, flags.FlagUsages()) }
	flags.StringSliceVar(&k.key.Buckets, "bucket", nil, "a `bucket` that the key may use, in which * matches any text; repeat the flag for more")
	flags.BoolVar(&k.key.ReadOnly, "read-only", false, "let the key list and read, but not write or delete")
	secretStdin := flags.Bool("secret-stdin", false, "read the secret from standard input, instead of generating one")
	if err := flags.Parse(args); err != nil {
		return err
	}
	verb := flags.Arg(0)
	run := map[string]func(context.Context, remote.Volume) error{"add": k.add, "change": k.change, "revoke": k.revoke, "list": k.list}[verb]
	grants := verb == "add" || verb == "change"
	switch {
	case run == nil || verb == "list" && flags.NArg() != 2 || verb != "list" && flags.NArg() != 3:
		return errors.New(`use "keys add", "keys change" or "keys revoke" with a volume and a name, or "keys list" with a volume: see untorn-s3 keys --help`)
	case grants && len(k.key.Buckets) == 0:
		return errors.New(`name the key's buckets with --bucket, or give --bucket '*' for all`)
	case !grants && flags.NFlag() > 0 || verb != "add" && *secretStdin:
		return fmt.Errorf("keys %s does not take these flags: see untorn-s3 keys --help", verb)
	}
	k.name = flags.Arg(2)
	for i, pattern := range k.key.Buckets {
		k.key.Buckets[i] = strings.TrimSpace(pattern)
		if err := keyring.CheckPattern(k.key.Buckets[i]); err != nil {
			return err
		}
	}
	_, k.key.Secret = newCredentials()
	if *secretStdin {
		secret, err := readSecret(stdin)
		if err != nil {
			return err
		}
		k.key.Secret = secret
	}
	return withVolume(ctx, flags.Arg(1), verb == "list", func(volume remote.Volume) error { return run(ctx, volume) })
}

func readSecret(stdin io.Reader) (string, error) {
	const shortest, longest = 8, 256
	text, err := io.ReadAll(io.LimitReader(stdin, 4*longest))
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if err == nil && (len(secret) < shortest || len(secret) > longest || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' })) {
		err = fmt.Errorf("the secret must be one line of %d to %d ASCII characters", shortest, longest)
	}
	return secret, err
}

// withVolume reaches the volume through the server's admin socket if the server is running, and otherwise opens the volume.
func withVolume(ctx context.Context, path string, readOnly bool, use func(remote.Volume) error) (err error) {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	socket := path
	if info.Mode()&fs.ModeSocket == 0 {
		socket, _ = besideVolume(path, socketSuffix) // If there is no such place, the server has no socket there either.
	}
	client, err := remote.Dial(ctx, socket)
	if err == nil {
		return use(client)
	}
	if socket == path && errors.Is(err, remote.ErrNoService) {
		return fmt.Errorf("%w: start the server, or name the volume itself", err)
	} else if socket == path {
		return err
	}
	db, err := untorn.Open(path, untorn.Options{ReadOnly: readOnly, Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	if errors.Is(err, untorn.ErrLocked) {
		return fmt.Errorf("%w; name the server's admin socket in place of the volume", err)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	return use(remote.Local{Engine: db})
}

func (k *keyCommand) engineKey() []byte { return []byte(keyring.Prefix + k.name) }

func (k *keyCommand) save(ctx context.Context, volume remote.Volume) error {
	value, err := json.Marshal(k.key)
	if err != nil {
		return err
	}
	return volume.PutUntil(ctx, k.engineKey(), value, time.Time{})()
}

func (k *keyCommand) load(ctx context.Context, volume remote.Volume) ([]byte, error) {
	value, err := volume.Get(ctx, k.engineKey())
	if errors.Is(err, untorn.ErrNotFound) {
		return nil, fmt.Errorf("there is no access key %q: see untorn-s3 keys list", k.name)
	}
	return value, err
}

func (k *keyCommand) add(ctx context.Context, volume remote.Volume) error {
	if err := keyring.CheckName(k.name); err != nil {
		return err
	}
	if strings.HasPrefix(k.name, "ASIA") {
		return errors.New("access keys that begin with ASIA are reserved for temporary credentials: choose another name")
	}
	switch _, err := volume.Get(ctx, k.engineKey()); {
	case err == nil:
		return fmt.Errorf("the access key %q exists: change it, or revoke it first", k.name)
	case !errors.Is(err, untorn.ErrNotFound):
		return err
	}
	if err := k.save(ctx, volume); err != nil {
		return err
	}
	return writeCredentials(k.stdout, k.name, k.key.Secret)
}

func (k *keyCommand) change(ctx context.Context, volume remote.Volume) error {
	value, err := k.load(ctx, volume)
	if err != nil {
		return err
	}
	old, err := keyring.Decode(value)
	if err != nil {
		return err
	}
	k.key.Secret = old.Secret
	return k.save(ctx, volume)
}

func (k *keyCommand) revoke(ctx context.Context, volume remote.Volume) error {
	if _, err := k.load(ctx, volume); err != nil && !errors.Is(err, untorn.ErrCorrupt) {
		return err
	}
	return volume.Delete(ctx, [][]byte{k.engineKey()})
}

func (k *keyCommand) list(ctx context.Context, volume remote.Volume) error {
	var names []string
	for entry, err := range volume.List(ctx, untorn.ListOptions{Prefix: []byte(keyring.Prefix)}) {
		if err != nil {
			return err
		}
		names = append(names, string(entry.Key[len(keyring.Prefix):]))
	}
	table := tabwriter.NewWriter(k.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ACCESS KEY\tRIGHTS\tBUCKETS")
	for _, name := range names {
		var key keyring.Key
		value, err := volume.Get(ctx, []byte(keyring.Prefix+name))
		if err == nil {
			key, err = keyring.Decode(value)
		}
		if err := errors.Join(err, keyring.CheckName(name)); err != nil {
			return fmt.Errorf("access key %q: %w", name, err)
		}
		rights := "read-write"
		if key.ReadOnly {
			rights = "read-only"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, rights, strings.Join(key.Buckets, ","))
	}
	return table.Flush()
}
