//go:build unix

package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func TestScrubErasesADeletedKeyDirectlyAndThroughASocket(t *testing.T) {
	volume := enginetest.Path(t)
	cli(t, exitYes, "format", volume, "--size", "16M")
	erase := func(target string) {
		holds := func() bool {
			raw, err := os.ReadFile(volume)
			noErr(t, err)
			return bytes.Contains(raw, []byte("secret"))
		}
		cliFed(t, "public", exitYes, "put", target, "kept")
		cliFed(t, strings.Repeat("secret ", 100), exitYes, "put", target, "the secret key")
		cli(t, exitYes, "delete", target, "the secret key")
		if !holds() {
			t.Fatal("there is nothing to erase")
		}
		wantText(t, cli(t, exitYes, "scrub", target).stderr, volume, "holds no deleted")
		if holds() {
			t.Errorf("a scrub of %s has left the deleted key or its value", target)
		}
		wantText(t, cli(t, exitYes, "get", target, "kept").stdout, "public")
	}
	erase(volume)
	erase(socketFor(t, enginetest.Open(t, volume, untorn.Options{})))
	wantText(t, cli(t, exitFailed, "scrub", volume).stderr, "admin socket")
	wantText(t, cli(t, exitFailed, "scrub", volume+".missing").stderr, "no such file")
}
