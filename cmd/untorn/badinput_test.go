package main

import (
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

// untouched checks, when the test ends, that dir is just as it is now.
func untouched(t *testing.T, dir string) {
	t.Helper()
	snapshot := func() map[string]any {
		sums := map[string]any{".": namesIn(t, dir)}
		eachFile(t, dir, func(name string, content []byte) { sums[name] = crc32.ChecksumIEEE(content) })
		return sums
	}
	before := snapshot()
	t.Cleanup(func() { wantEqual(t, snapshot(), before) })
}

// makeNewer marks a volume as written by a later release.
func makeNewer(t *testing.T, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	noErr(t, err)
	const versionOffset = 8
	for _, block := range superblock.CopyBlocks {
		header := content[block*blockdev.BlockSize:][:blockdev.BlockSize]
		header[versionOffset]++
		superblock.Seal(header)
	}
	noErr(t, os.WriteFile(path, content, 0o600))
}

func TestBadVolumes(t *testing.T) {
	dir := folderWith(t, map[string]string{"foreign": strings.Repeat("not a volume\n", 2<<20), "empty": "", "folder/f": "x"})
	for _, name := range []string{"truncated", "newer"} {
		noErr(t, os.Rename(volumeWith(t, map[string]string{"k": "v"}), filepath.Join(dir, name)))
	}
	t.Chdir(dir)
	noErr(t, os.Truncate("truncated", 8<<20))
	makeNewer(t, "newer")
	untouched(t, dir)

	for path, reason := range map[string]string{
		"missing": "untorn format", "folder": "directory", "foreign": "not an untorn volume", "empty": "not an untorn volume",
		"truncated": "truncated", "newer": "newer",
	} {
		for _, args := range [][]string{
			{"put", path, "k"}, {"get", path, "k"}, {"delete", path, "k"}, {"list", path}, {"info", path},
			{"export", path, "out"}, {"backup", path, "out"}, {"grow", path, "--size", "32M"},
		} {
			got := cli(t, exitFailed, args...)
			wantText(t, got.stderr, path, reason)
			wantEqual(t, got.stdout, "")
		}
	}
	for _, path := range []string{"foreign", "truncated", "newer"} {
		cli(t, exitFailed, "import", path, "folder")
		cli(t, exitFailed, "bench", path)
		cli(t, exitFailed, "format", path)
	}
	cli(t, exitFailed, "verify", "foreign")
	wantText(t, cli(t, exitNo, "verify", "truncated", "--json").stdout, `"ok": false`)
}

func TestSecondOpener(t *testing.T) {
	volume := volumeWith(t, map[string]string{"k": "v"})
	engine := openVolume(t, volume)
	for _, args := range [][]string{{"get", volume, "k"}, {"delete", volume, "k"}, {"format", volume, "--force"}} {
		wantText(t, cli(t, exitFailed, args...).stderr, "in use")
	}
	noErr(t, engine.Close())
	wantEqual(t, contentsOf(t, volume), map[string]string{"k": "v"})
}

func TestBadArguments(t *testing.T) {
	dir := filepath.Dir(volumeWith(t, map[string]string{"k": "v"}))
	t.Chdir(dir)
	untouched(t, dir)
	for line, reason := range map[string]string{
		"fromat v":                                "format",
		"get volume":                              "Usage: untorn get PATH KEY",
		"get volume k extra":                      `unexpected argument "extra"`,
		"get volume k --nope":                     "untorn get --help",
		"get volume --key-format hex k":           "raw, quoted or base64",
		"get volume --key-format base64 !":        "not base64",
		`get volume --key-format quoted "k`:       "not a quoted key",
		"put volume k hello":                      "names a file",
		"put volume k .":                          "read .",
		"put volume k --mode fast":                "auto, fsync-free or sync",
		"put volume k --assume health":            "cannot be assumed",
		"list volume --limit -1":                  "--limit",
		"format new":                              "--size",
		"format new --size 1M":                    "16",
		"format new --size 1,5G":                  "comma",
		"format new --size 16M --journal-size 1k": "journal",
		"format no/such/new --size 16M":           "no/such",
		"format volume":                           "--force",
		"import new nowhere":                      "nowhere",
		"import new volume":                       "not a folder",
		"export volume volume":                    "volume",
		"restore new nothing":                     "nothing",
		"restore new volume":                      "backup",
		"grow volume --size 8M":                   "untorn shrink",
		"bench nowhere":                           "Give a folder",
		"bench --writers 0":                       "--writers",
		"bench --value-size 17M":                  "16 MiB",
		"bench --duration 0s":                     "--duration",
		"bench --size 16M --value-size 1M":        "larger",
	} {
		wantText(t, cli(t, exitFailed, strings.Fields(line)...).stderr, reason)
	}
	wantText(t, cli(t, exitFailed, "put", "volume", "").stderr, "key is empty")
	wantText(t, cli(t, exitFailed, "delete", "volume", "k", "").stderr, "key is empty")
	wantText(t, cli(t, exitFailed, "put", "volume", strings.Repeat("k", untorn.MaxKeySize+1)).stderr, "4096")
	wantText(t, cliFed(t, strings.Repeat("v", untorn.MaxValueSize+1), exitFailed, "put", "volume", "k").stderr, "16 MiB")
}

func TestFullVolume(t *testing.T) {
	volume := volumeWith(t, map[string]string{"k": "v"})
	wantText(t, cliFed(t, strings.Repeat("v", untorn.MaxValueSize), exitFailed, "put", volume, "k").stderr, "full", "untorn grow")
	wantEqual(t, contentsOf(t, volume), map[string]string{"k": "v"})
}
