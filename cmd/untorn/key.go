package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
)

// displayKey is a key as one line that is safe on a terminal. A key is quoted
// unless it shows as just what it is, so no two keys print alike.
func displayKey(key []byte) string {
	text := string(key)
	plain := utf8.ValidString(text) &&
		!strings.HasPrefix(text, `"`) &&
		strings.TrimSpace(text) == text &&
		!strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
	if plain {
		return text
	}
	return strconv.Quote(text)
}

// jsonKey is a key in JSON, whose strings cannot hold every key. Exactly one
// field is set: a lossy string could be taken for another key.
type jsonKey struct {
	Key    string `json:"key,omitempty"`
	Base64 []byte `json:"key_base64,omitempty"`
}

func newJSONKey(key []byte) jsonKey {
	if utf8.Valid(key) {
		return jsonKey{Key: string(key)}
	}
	return jsonKey{Base64: key}
}

// A keyFormat says how keys are written on the command line.
type keyFormat string

const (
	keysRaw    keyFormat = "raw"
	keysQuoted keyFormat = "quoted"
	keysBase64 keyFormat = "base64"
)

func keyFormatFlag(cmd *cobra.Command, format *keyFormat) {
	*format = keysRaw
	cmd.Flags().Var(format, "key-format", "the encoding of keys in arguments: raw, quoted (as list prints them) or base64")
	completeFlag(cmd, "key-format", string(keysRaw), string(keysQuoted), string(keysBase64))
}

func (*keyFormat) Type() string { return "format" }

func (f *keyFormat) String() string { return string(*f) }

func (f *keyFormat) Set(text string) error {
	*f = keyFormat(strings.ToLower(text))
	if !slices.Contains([]keyFormat{keysRaw, keysQuoted, keysBase64}, *f) {
		return errors.New("use raw, quoted or base64")
	}
	return nil
}

// decode reads a key or a part of one.
func (f *keyFormat) decode(text string) ([]byte, error) {
	switch {
	case *f == keysBase64:
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
		if err != nil {
			return nil, fmt.Errorf("%q is not base64: %w", text, err)
		}
		return key, nil
	case *f == keysQuoted && strings.HasPrefix(text, `"`):
		// Unquote would turn a bare invalid byte into U+FFFD: another key.
		key, err := strconv.Unquote(text)
		if err != nil || !utf8.ValidString(text) {
			return nil, fmt.Errorf(`%s is not a quoted key, such as "line\n\xff"`, text)
		}
		return []byte(key), nil
	}
	return []byte(text), nil
}

// key reads a whole key, so that a bad one is refused before a volume opens.
func (f *keyFormat) key(text string) ([]byte, error) {
	key, err := f.decode(text)
	switch {
	case err != nil:
		return nil, err
	case len(key) == 0:
		return nil, fmt.Errorf("%w: a key has from 1 to %d bytes", untorn.ErrEmptyKey, untorn.MaxKeySize)
	case len(key) > untorn.MaxKeySize:
		return nil, fmt.Errorf("key is %w: %d bytes, and the limit is %d", untorn.ErrTooLarge, len(key), untorn.MaxKeySize)
	}
	return key, nil
}
