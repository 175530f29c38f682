package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/namespace"
)

// keyFlags say how a command's keys are written, and which namespace they are in. The command
// adds the namespace's prefix itself, so a service on a socket needs to know nothing of namespaces.
type keyFlags struct {
	format keyFormat
	names  []string
	// path is set by resolve.
	path namespace.Path
}

func (f *keyFlags) register(cmd *cobra.Command) {
	keyFormatFlag(cmd, &f.format)
	cmd.Flags().StringArrayVar(&f.names, "namespace", nil, "the `name` of the namespace that holds the keys; repeat the flag for a nested one")
}

// resolve decodes the names. It must wait until --key-format has been parsed too.
func (f *keyFlags) resolve() error {
	f.path = namespace.Top
	for _, text := range f.names {
		name, err := f.format.decode(text)
		if err != nil {
			return fmt.Errorf("--namespace: %w", err)
		}
		f.path = f.path.Child(string(name))
	}
	return nil
}

// prefix returns what comes before each stored key, which is nothing without --namespace.
func (f *keyFlags) prefix() string {
	if f.path == namespace.Top {
		return ""
	}
	return f.path.KeyPrefix()
}

// stored returns the volume's key for a key of the namespace, or for the start of one.
func (f *keyFlags) stored(key []byte) []byte { return append([]byte(f.prefix()), key...) }

// storedKey reads a whole key from an argument, and returns the volume's key for it.
func (f *keyFlags) storedKey(text string) ([]byte, error) {
	if err := f.resolve(); err != nil {
		return nil, err
	}
	key, err := f.format.key(text)
	if err != nil {
		return nil, err
	}
	if key = f.stored(key); len(key) > untorn.MaxKeySize {
		return nil, fmt.Errorf("key is %w: %d bytes with its namespace, and the limit is %d", untorn.ErrTooLarge, len(key), untorn.MaxKeySize)
	}
	return key, nil
}
