package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var backedUp = map[string]string{"a": "a value about to rot", "\x00\xff": "", "big": strings.Repeat("0123456789", 100_000)}

func TestBackupAndRestore(t *testing.T) {
	volume, dir := volumeWith(t, backedUp), t.TempDir()
	file, created, empty := filepath.Join(dir, "backup"), filepath.Join(t.TempDir(), "v"), volumeWith(t, nil)
	for range 2 { // the second replaces the first
		wantEqual(t, cli(t, exitYes, "backup", volume, file).stdout, "")
		wantEqual(t, namesIn(t, dir), "backup")
	}
	cli(t, exitYes, "restore", created, file, "--size", "20M")
	wantEqual(t, contentsOf(t, created), backedUp)
	wantText(t, cli(t, exitYes, "info", created).stdout, "20 MiB")

	cliFed(t, cli(t, exitYes, "backup", volume, "-").stdout, exitYes, "restore", empty, "-")
	wantEqual(t, contentsOf(t, empty), backedUp)

	occupied := volumeWith(t, map[string]string{"mine": "1"})
	cli(t, exitFailed, "restore", occupied, file)
	wantEqual(t, contentsOf(t, occupied), map[string]string{"mine": "1"})
}

func TestRestoreOfABadBackupLeavesNothing(t *testing.T) {
	whole, dir := cli(t, exitYes, "backup", volumeWith(t, backedUp), "-").stdout, t.TempDir()
	for _, bad := range []string{"", whole[:len(whole)/2], whole[:len(whole)-1], strings.Replace(whole, "rot", "ROT", 1)} {
		wantText(t, cliFed(t, bad, exitFailed, "restore", filepath.Join(dir, "v"), "-").stderr, "backup")
		wantEqual(t, namesIn(t, dir), "")
	}
}

func TestFailedBackupKeepsTheLastOne(t *testing.T) {
	volume, dir := volumeWith(t, backedUp), t.TempDir()
	cli(t, exitYes, "backup", volume, filepath.Join(dir, "backup"))
	untouched(t, dir)
	spoil(t, volume, "about to rot")
	for _, name := range []string{"backup", "another"} {
		wantText(t, cli(t, exitNo, "backup", volume, filepath.Join(dir, name)).stderr, "untorn export")
	}
}

func TestBackupOverwritesNoVolume(t *testing.T) {
	volume, other := volumeWith(t, backedUp), volumeWith(t, nil)
	link := filepath.Join(t.TempDir(), "link")
	noErr(t, os.Link(volume, link))
	untouched(t, filepath.Dir(volume))
	untouched(t, filepath.Dir(other))
	for target, reason := range map[string]string{volume: "itself", link: "itself", other: "not a backup", t.TempDir(): "a folder"} {
		wantText(t, cli(t, exitFailed, "backup", volume, target).stderr, reason)
	}

	redirected, err := os.OpenFile(volume, os.O_WRONLY, 0)
	noErr(t, err)
	defer redirected.Close()
	wantEqual(t, run(t.Context(), []string{"backup", volume, "-"}, nil, redirected, io.Discard), exitFailed)
}

func TestGrowAndFormatAgain(t *testing.T) {
	volume := volumeWith(t, backedUp)
	wantText(t, cli(t, exitYes, "grow", volume, "--size", "24 mb").stderr, "is 24 MiB")
	wantText(t, cli(t, exitFailed, "grow", volume, "--size", "20 mb").stderr, "untorn shrink")
	wantEqual(t, contentsOf(t, volume), backedUp)
	cli(t, exitYes, "format", volume, "--force")
	wantEqual(t, len(contentsOf(t, volume)), 0)
}
