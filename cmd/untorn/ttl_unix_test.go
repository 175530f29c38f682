//go:build unix

package main

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"
)

func TestTTLAsPeopleTypeIt(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, " 1h 30m\r\n": 90 * time.Minute, "1.5d": 36 * time.Hour, "2W": 14 * day,
		"7 d": 7 * day, "7\u00a0d": 7 * day, "24H": day, "250ms": 250 * time.Millisecond, ".5h": 30 * time.Minute, "36500d": maxTTL,
		"30min": 30 * time.Minute, "30 Minutes": 30 * time.Minute, "1 hour 5 secs": time.Hour + 5*time.Second, "2hrs": 2 * time.Hour,
		"1 second": time.Second, "7 days": 7 * day, "1week": 7 * day,
	} {
		var got ttl
		if err := got.Set(text); err != nil || time.Duration(got) != want {
			t.Errorf("%q is %v, %v; want %v", text, time.Duration(got), err, want)
		}
	}
	for text, want := range map[string]string{
		"": "one of ms", "3600": "one of ms", "0": "one of ms", "-1h": "positive", "1,5h": "such as", "1y": "one of ms", "1mo": "one of ms",
		"1 month": "one of ms", "5 milliseconds": "one of ms",
		"0s": "at once", "6M": "minutes or months", "36501d": "100 years", "99999999999999999999w": "100 years", "36500d1s": "100 years",
	} {
		if err := new(ttl).Set(text); err == nil {
			t.Errorf("%q is accepted", text)
		} else {
			wantText(t, err.Error(), want)
		}
	}
}

func TestPutAndImportWithATTL(t *testing.T) {
	path := volumeWith(t, nil)
	for _, volume := range []string{path, socketFor(t, openVolume(t, volumeWith(t, nil)))} {
		before := time.Now()
		cliFed(t, "value", exitYes, "put", volume, "session", "--ttl", "1h")
		cliFed(t, "value", exitYes, "put", volume, "gone", "--ttl", "0.001ms")
		cli(t, exitYes, "import", volume, folderWith(t, map[string]string{"file": "x", "kept": "x"}), "--ttl", "7d")
		cliFed(t, "value", exitYes, "put", volume, "kept")
		cli(t, exitNo, "get", volume, "gone")
		wantEqual(t, cli(t, exitYes, "list", volume).stdout, "file\nkept\nsession\n")
		wantEqual(t, cli(t, exitYes, "list", volume, "--prefix", "kept", "--json").stdout, `{"key":"kept","size":5,"is_prefix":false}`+"\n")
		for key, life := range map[string]time.Duration{"session": time.Hour, "file": 7 * 24 * time.Hour} {
			var entry struct{ Expires time.Time }
			noErr(t, json.Unmarshal([]byte(cli(t, exitYes, "list", volume, "--prefix", key, "--json").stdout), &entry))
			if stored := entry.Expires.Add(-life); stored.Before(before) || stored.After(time.Now()) {
				t.Errorf("%s expires at %v", key, entry.Expires)
			}
			wantText(t, cli(t, exitYes, "list", volume, "--prefix", key, "-l").stdout, key+"\texpires "+formatExpiry(entry.Expires)+"\n")
		}
		wantText(t, cli(t, exitYes, "info", volume, "--json").stdout, `"next_expiry"`)
		wantText(t, cli(t, exitYes, "export", volume, filepath.Join(t.TempDir(), "out")).stderr, "exported 3 keys", "the expiry of 2 keys")
	}
	wantText(t, cli(t, exitYes, "export", "--salvage", path, filepath.Join(t.TempDir(), "out")).stderr, "exported 3 keys", "the expiry of 2 keys")
	wantText(t, cli(t, exitFailed, "import", path, "--from", "bbolt", "app.db", "--ttl", "1h").stderr, "--ttl", "folder")
}
