package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
)

func TestPutGetDelete(t *testing.T) {
	volume := filepath.Join(t.TempDir(), "v")
	cli(t, exitYes, "format", volume, "--size", "48m")
	longestKey, largestValue := strings.Repeat("k", untorn.MaxKeySize), strings.Repeat("v", untorn.MaxValueSize)
	for key, value := range map[string]string{"a": "one\x00\xff\n", "empty": "", "-dash": "x", longestKey: largestValue} {
		wantEqual(t, cliFed(t, value, exitYes, "put", volume, "--", key).stdout, "")
		wantEqual(t, cli(t, exitYes, "get", volume, "--", key).stdout, value)
	}
	cli(t, exitYes, "put", volume, "a", filepath.Join(folderWith(t, map[string]string{"f": "from a file"}), "f"), "--mode", "sync")
	cli(t, exitYes, "delete", volume, "--", "-dash", longestKey, "never there")
	wantEqual(t, contentsOf(t, volume), map[string]string{"a": "from a file", "empty": ""})

	missing := cli(t, exitNo, "get", volume, "gone")
	wantEqual(t, missing.stdout, "")
	wantText(t, missing.stderr, "key not found: gone")
}

func TestModeIsLoggedOnlyOnRequest(t *testing.T) {
	volume := volumeWith(t, nil)
	if quiet := cli(t, exitYes, "put", volume, "k").stderr; strings.Contains(quiet, "level=INFO") {
		t.Errorf("put logged: %s", quiet)
	}
	wantText(t, cli(t, exitYes, "put", volume, "k", "--verbose").stderr, "level=INFO", "mode=")
}

func TestDeleteMoreThanOneBatchHolds(t *testing.T) {
	volume := filepath.Join(t.TempDir(), "v")
	cli(t, exitYes, "format", volume, "--size", "16M", "--journal-size", "256K")
	engine := openVolume(t, volume)
	args := []string{"delete", volume}
	for i := range 200 {
		key := fmt.Sprintf("%04000d", i)
		args = append(args, key)
		noErr(t, engine.Put([]byte(key), nil))
	}
	if limit := engine.Stats().MaxBatchBytes; limit > 256<<10 {
		t.Fatalf("--journal-size was not used: a batch may have %d bytes", limit)
	}
	noErr(t, engine.Close())
	cli(t, exitYes, args...)
	wantEqual(t, len(contentsOf(t, volume)), 0)
}

func TestList(t *testing.T) {
	volume := volumeWith(t, map[string]string{"a": "1", "d/1": "22", "d/2": "", "d/e/3": "", "z\xff": "333"})
	for flags, want := range map[string]string{
		"":                                  "a\nd/1\nd/2\nd/e/3\n\"z\\xff\"\n",
		"--prefix d/ --delimiter /":         "d/1\nd/2\nd/e/\n",
		"--after d/1 --limit 2":             "d/2\nd/e/3\n",
		"--after d/1 --reverse":             "a\n",
		"--prefix none":                     "",
		"--key-format base64 --prefix ev8=": "\"z\\xff\"\n",
		"--delimiter / --limit 2 --long":    "       1  a\n       -  d/\n",
		"--delimiter / --json": `{"key":"a","size":1,"is_prefix":false}
{"key":"d/","size":0,"is_prefix":true}
{"key_base64":"ev8=","size":3,"is_prefix":false}
`,
	} {
		wantEqual(t, cli(t, exitYes, append([]string{"list", volume}, strings.Fields(flags)...)...).stdout, want)
	}
}

func TestWhatListPrintsNamesTheKey(t *testing.T) {
	contents := map[string]string{"two\nlines": "1", "\x00": "2", `"\x00"`: "3", "\x1b[2J": "4", "plain": "5", "plain\u00a0": "6"}
	volume, twin := volumeWith(t, contents), volumeWith(t, nil)
	for line := range strings.Lines(cli(t, exitYes, "list", volume).stdout) {
		key := strings.TrimSuffix(line, "\n")
		value := cli(t, exitYes, "get", volume, "--key-format=quoted", key).stdout
		cliFed(t, value, exitYes, "put", twin, "--key-format=quoted", key)
		cli(t, exitYes, "delete", volume, "--key-format=quoted", key)
	}
	wantEqual(t, contentsOf(t, twin), contents)
	wantEqual(t, len(contentsOf(t, volume)), 0)
}

func TestMaxSizeCreatesAVolumeAndLetsItGrow(t *testing.T) {
	volume, value := t.TempDir()+"/volume", strings.Repeat("x", 15<<20)
	cliFed(t, value, exitYes, "put", volume, "first", "--max-size", "24M")
	folder := folderWith(t, map[string]string{"second": value})
	wantText(t, cli(t, exitFailed, "import", volume, folder, "--max-size", "24M").stderr, "volume is full")
	cli(t, exitYes, "import", volume, folder, "--max-size", "1G")
}
