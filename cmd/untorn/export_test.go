package main

import (
	"path/filepath"
	"strings"
	"testing"
)

// exportedKeys reads an export back as keys and values, with those set aside.
func exportedKeys(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, keys := filesIn(t, dir), map[string]string{}
	for name, content := range files {
		if !strings.HasPrefix(name, asideFolder+"/") {
			keys[name] = content
		} else if stem, isKey := strings.CutSuffix(name, ".key"); isKey {
			keys[content] = files[stem+".value"]
		}
	}
	return keys
}

func TestExportLosesNoKeyAndStaysInItsFolder(t *testing.T) {
	parent := t.TempDir()
	contents := map[string]string{}
	awkward := []string{
		"a/b", "a/b/c", "d//e", "d/./e", "d/../f", "d/", ".", "..", "../escaped", filepath.Join(parent, "absolute"),
		"nul\x00", strings.Repeat("n", 300), asideFolder, asideFolder + "/x",
	}
	for _, key := range append(awkward, "a", "d/e", "f") {
		contents[key] = "value of " + key
	}
	volume, out := volumeWith(t, contents), filepath.Join(parent, "out")
	for range 2 { // a second run changes nothing
		got := cli(t, exitFailed, "export", volume, out)
		for _, key := range awkward {
			wantText(t, got.stderr, "set aside "+displayKey([]byte(key))+" as ")
		}
		wantEqual(t, exportedKeys(t, out), contents)
		wantEqual(t, len(filesIn(t, out)), 3+2*len(awkward))
		wantEqual(t, namesIn(t, parent), "out")
	}
}

func TestExportReplacesNothing(t *testing.T) {
	contents := map[string]string{"volume": "a key with the volume's name", "other": "x"}
	volume := volumeWith(t, contents)
	for _, flag := range []string{"--salvage=false", "--salvage"} {
		wantText(t, cli(t, exitFailed, "export", volume, filepath.Dir(volume), flag).stderr, "set aside volume", "exported 2 keys")
		wantEqual(t, contentsOf(t, volume), contents)
	}

	out := folderWith(t, map[string]string{"other": "y"})
	wantText(t, cli(t, exitFailed, "export", volume, out).stderr, "set aside other")
	wantEqual(t, filesIn(t, out)["other"], "y")
}
