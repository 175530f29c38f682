//go:build unix

package main

import (
	"os"
	"strings"
	"testing"
)

func TestShrinkTruncatesAFileAndWorksThroughASocket(t *testing.T) {
	volume, value := volumeWith(t, nil), strings.Repeat("x", 15<<20)
	wantSize := func(want int64) {
		t.Helper()
		info, err := os.Stat(volume)
		noErr(t, err)
		if info.Size() != want {
			t.Fatalf("the file has %d bytes, want %d", info.Size(), want)
		}
	}
	cli(t, exitYes, "grow", volume, "--size", "64M")
	cliFed(t, value, exitYes, "put", volume, "k")
	wantText(t, cli(t, exitFailed, "shrink", volume, "--size", "1M").stderr, "at least 16MiB")
	wantText(t, cli(t, exitFailed, "shrink", volume, "--size", "0").stderr, "at least 16MiB")
	wantText(t, cli(t, exitYes, "shrink", volume, "--size", "1G").stderr, "stays at 64 MiB")
	wantText(t, cli(t, exitYes, "shrink", volume, "--size", "40M").stderr, "from 64 MiB to 40 MiB (41943040 bytes)")
	wantSize(40 << 20)

	engine := openVolume(t, volume)
	socket := socketFor(t, engine)
	refusal := cli(t, exitFailed, "shrink", socket, "--size", "16M").stderr
	wantText(t, refusal, "need", "give a larger size")
	if strings.Contains(refusal, "untorn grow") {
		t.Errorf("a refused shrink advises a growth: %s", refusal)
	}
	wantText(t, cli(t, exitYes, "shrink", socket).stderr, "has shrunk from 40 MiB")
	wantSize(engine.Stats().Space.Total)
	if cli(t, exitYes, "get", socket, "k").stdout != value {
		t.Error("the value has changed")
	}
}
