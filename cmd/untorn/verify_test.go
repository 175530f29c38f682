package main

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
)

func TestDamagedValue(t *testing.T) {
	volume := volumeWith(t, map[string]string{"a": "1", "bad\xff": "a value about to rot" + strings.Repeat(" in a block", 20), "z": "22"})
	wantEqual(t, cli(t, exitYes, "verify", volume).stdout, "ok: 3 keys and 243 B of values intact\n")
	wantText(t, cli(t, exitYes, "verify", volume, "--json").stdout, `"ok": true`, `"damage": []`)
	spoil(t, volume, "about to rot")

	wantText(t, cli(t, exitNo, "verify", volume).stdout, `damaged value of "bad\xff"`, "2 keys")
	wantText(t, cli(t, exitNo, "verify", volume, "--json").stdout,
		`"ok": false`, `"keys": 2`, `"value_bytes": 3`, `"kind": "value"`, `"key_base64": "YmFk/w=="`)
	wantEqual(t, cli(t, exitFailed, "get", volume, "bad\xff").stdout, "")
	for _, flag := range []string{"--salvage=false", "--salvage"} {
		out := t.TempDir()
		wantText(t, cli(t, exitNo, "export", volume, out, flag).stderr, `damaged value of "bad\xff"`)
		wantEqual(t, filesIn(t, out), map[string]string{"a": "1", "z": "22"})
	}
	cli(t, exitYes, "delete", volume, "bad\xff")
	cli(t, exitYes, "verify", volume)
}

func TestDamagedIndex(t *testing.T) {
	const doomed = "m/a key whose part of the index rots"
	contents := map[string]string{doomed: "x"}
	for i := range int64(500) {
		contents["a/"+grouped(i)+strings.Repeat("-", 200)] = "first"
		contents["z/"+grouped(i)+strings.Repeat("-", 200)] = "last"
	}
	volume, out := volumeWith(t, contents), t.TempDir()
	spoil(t, volume, "part of the index rots")

	wantText(t, cli(t, exitNo, "verify", volume).stdout, "damaged index (keys from ")
	listed := cli(t, exitNo, "list", volume).stdout
	wantText(t, cli(t, exitNo, "export", volume, out).stderr, "index is damaged")
	saved := filesIn(t, out)
	if len(saved) != strings.Count(listed, "\n") || len(saved) < len(contents)/2 || !strings.Contains(listed, "z/99-") {
		t.Errorf("of %d keys, %d were listed and %d saved", len(contents), strings.Count(listed, "\n"), len(saved))
	}
}

func TestSalvageWhereOpenRefuses(t *testing.T) {
	volume, out := filepath.Join(t.TempDir(), "crashed"), t.TempDir()
	live := volumeWith(t, map[string]string{"old": "checkpointed"})
	engine := openVolume(t, live)
	for _, key := range []string{"a key in a journal block that rots", "b", "c", "d"} {
		noErr(t, engine.Put([]byte(key), []byte("journalled")))
	}
	image, err := os.ReadFile(live)
	noErr(t, err)
	noErr(t, os.WriteFile(volume, image, 0o600))
	spoil(t, volume, "block that rots")

	wantText(t, cli(t, exitFailed, "export", volume, out).stderr, "--salvage")
	wantText(t, cli(t, exitNo, "verify", volume).stdout, "damaged journal")
	wantText(t, cli(t, exitNo, "export", "--salvage", volume, out).stderr, "missing or stale")
	wantEqual(t, filesIn(t, out)["old"], "checkpointed")
}

func TestInfo(t *testing.T) {
	volume := volumeWith(t, map[string]string{"big": strings.Repeat("x", 4<<20), "k": "v"})
	wantText(t, cli(t, exitYes, "info", volume).stdout, "2 (4 B of keys, 4 MiB of values)", "16 MiB", "████", "····")

	var info struct {
		Keys      int64            `json:"keys"`
		Space     map[string]int64 `json:"space"`
		Occupancy []float64        `json:"occupancy"`
	}
	noErr(t, json.Unmarshal([]byte(cli(t, exitYes, "info", volume, "--json").stdout), &info))
	var parts int64
	for _, use := range []string{"live", "index", "journal", "reclaimable", "reserve", "free"} {
		parts += info.Space[use+"_bytes"]
	}
	wantEqual(t, []int64{info.Keys, info.Space["total_bytes"], parts, int64(len(info.Occupancy))},
		[]int64{2, untorn.MinVolumeSize, untorn.MinVolumeSize, 256})
	wantEqual(t, string([]rune{shade(0), shade(0.001), shade(0.5), shade(0.999), shade(1)}), "·░▒▓█")
}

func TestReadersShareAVolumeAndWriteNothing(t *testing.T) {
	volume := volumeWith(t, map[string]string{"k": "v"})
	untouched(t, filepath.Dir(volume))
	engine, err := untorn.Open(volume, untorn.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	noErr(t, err)
	defer engine.Close()
	for _, args := range [][]string{{"get", "k"}, {"list"}, {"info"}, {"verify"}, {"export", t.TempDir()}, {"backup", "-"}} {
		cli(t, exitYes, append([]string{args[0], volume}, args[1:]...)...)
	}
}

func TestVerifyFindsAnyChangeOrCutInABackup(t *testing.T) {
	backup := cli(t, exitYes, "backup", volumeWith(t, map[string]string{"a": "1", "z": "22"}), "-").stdout
	folder := folderWith(t, map[string]string{"whole": backup, "stub": backup[:5], "short": backup[:len(backup)-1], "packed": "\x1f\x8b" + backup})
	at := func(name string) string { return filepath.Join(folder, name) }
	untouched(t, folder)
	wantEqual(t, cli(t, exitYes, "verify", at("whole")).stdout, "ok: 2 keys and 3 B of values intact\n")
	wantText(t, cli(t, exitNo, "verify", at("stub")).stdout, "damaged backup", "cut short")
	wantText(t, cli(t, exitNo, "verify", at("short"), "--json").stdout, `"kind": "backup"`, `"keys": 2`, "cut short")
	wantText(t, cli(t, exitFailed, "verify", at("packed")).stderr, "compressed backup")
	wantText(t, cli(t, exitFailed, "list", at("whole")).stderr, "is a backup", "untorn restore")

	cliFed(t, backup, exitYes, "verify", "-")
	cliFed(t, backup+"\n", exitNo, "verify", "-")
	for i := range len(backup) {
		changed := []byte(backup)
		changed[i] ^= 4
		cliFed(t, string(changed), exitNo, "verify", "-")
		cliFed(t, backup[:i], exitNo, "verify", "-")
	}
}

func TestInfoSaysThatTheDeviceHangs(t *testing.T) {
	for age, want := range map[time.Duration]bool{time.Millisecond: false, 42 * time.Second: true} {
		var out strings.Builder
		newVolumeInfo(untorn.Stats{OldestRequestAge: age}, nil).print(&out)
		wantEqual(t, strings.Contains(out.String(), "unanswered for "), want)
	}
}
