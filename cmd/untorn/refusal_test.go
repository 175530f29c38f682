package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A writable Open would upgrade this volume, after which its own release refuses it.
func TestRefusedCommandLeavesAFormat1VolumeAsItWas(t *testing.T) {
	zipped, err := os.ReadFile("../../testdata/format1.volume.gz")
	noErr(t, err)
	r, err := gzip.NewReader(bytes.NewReader(zipped))
	noErr(t, err)
	before, err := io.ReadAll(r)
	noErr(t, err)
	volume := contractFile(t, before)
	backup := contractFile(t, []byte(cli(t, exitYes, "backup", volumeWith(t, nil), "-").stdout))
	missing := filepath.Join(t.TempDir(), "missing")
	for phrase, args := range map[string][]string{
		"never merges": {"restore", volume, backup},
		"is a volume":  {"restore", volume, volume},
		"empty volume": {"bench", volume},
		"not blank":    {"format", volume, "--allow-random"},
		"shrink":       {"grow", volume, "--size", "1MiB"},
		"key is empty": {"delete", volume, "k", ""},
		"names a file": {"put", volume, "k", missing},
		missing:        {"import", volume, missing},
	} {
		wantText(t, cli(t, exitFailed, args...).stderr, phrase)
		after, err := os.ReadFile(volume)
		noErr(t, err)
		if !bytes.Equal(after, before) {
			t.Fatalf("%q was refused, and changed the volume", args)
		}
	}
}

func TestFormatIsAdvisedOnlyForWhatIsBlank(t *testing.T) {
	zeros := strings.Repeat("\x00", 32<<10)
	for _, c := range []struct{ contents, phrase string }{
		{zeros, "format it first"},
		{zeros[:16] + "\xed\xda\x0c\xed" + zeros[20:], "a bbolt database"},
		{zeros[1:] + "x", "another program's data"},
		{zeros + "x", "another program's data"},
		{"hello", "another program's data"},
	} {
		path := contractFile(t, []byte(c.contents))
		for _, args := range [][]string{{"info", path}, {"put", path, "k"}, {"grow", path}, {"export", path, t.TempDir(), "--salvage"}} {
			message := cli(t, exitFailed, args...).stderr
			wantText(t, message, c.phrase)
			if c.contents != zeros && strings.Contains(message, "format ") {
				t.Errorf("%q advises a format: %s", args[0], message)
			}
		}
	}
}
