package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSweepTakesOnlyAbandonedDraftsOfItsKind(t *testing.T) {
	kept := map[string]string{"untorn-backup-mine.partial": "1", "untorn-export-" + strings.Repeat("A", 26) + draftSuffix: "2"}
	dir := folderWith(t, kept)
	root, err := os.OpenRoot(dir)
	noErr(t, err)
	defer root.Close()
	running, err := backupDraft.create(root, ".")
	noErr(t, err)
	defer running.Close()
	killed, err := backupDraft.create(root, ".")
	noErr(t, err)
	noErr(t, killed.Close())

	backupDraft.sweep(root, ".")
	kept[running.name] = ""
	wantEqual(t, filesIn(t, dir), kept)
}

func TestNothingFinishedGetsTheNameOfADraft(t *testing.T) {
	tail := strings.Repeat("A", 26) + draftSuffix
	contents := map[string]string{"a/untorn-export-" + tail: "a key", "a/z": "another"}
	volume, out := volumeWith(t, contents), t.TempDir()
	wantText(t, cli(t, exitFailed, "export", volume, out).stderr, "keeps that name")
	wantEqual(t, exportedKeys(t, out), contents)
	wantText(t, cli(t, exitFailed, "backup", volume, filepath.Join(out, "untorn-backup-"+tail)).stderr, "name another")
}

func TestBenchDeletesNoKeyThatOnlyLooksLikeItsOwn(t *testing.T) {
	contents := map[string]string{benchPrefix + "20240101": "mine"}
	volume := volumeWith(t, contents)
	wantText(t, cli(t, exitFailed, "bench", volume).stderr, "holds 1 key")
	wantEqual(t, contentsOf(t, volume), contents)
}
