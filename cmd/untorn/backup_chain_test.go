package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// chainIn backs a volume up three times into a folder, as "full", "monday" and "tuesday".
func chainIn(t *testing.T) (volume string, at func(name string) string) {
	volume, dir := volumeWith(t, map[string]string{"kept": "1", "deleted": "2", "logs/1": "3"}), t.TempDir()
	at = func(name string) string { return filepath.Join(dir, name) }
	wantText(t, cli(t, exitYes, "backup", volume, at("full")).stderr, "backed up 3 keys", "position")
	cli(t, exitYes, "delete", volume, "deleted")
	cliFed(t, "4", exitYes, "put", volume, "monday")
	wantText(t, cli(t, exitYes, "backup", volume, at("monday"), "--since", at("full")).stderr, "backed up 1 key and 1 delete")
	cli(t, exitYes, "delete", volume, "--prefix", "logs/")
	cli(t, exitYes, "backup", volume, at("tuesday"), "--since", at("monday"))
	return volume, at
}

func textOf(t *testing.T, name string) string {
	content, err := os.ReadFile(name)
	noErr(t, err)
	return string(content)
}

func TestChainOfBackupsVerifiesAndRestores(t *testing.T) {
	volume, at := chainIn(t)
	wantText(t, cli(t, exitYes, "verify", at("full"), at("monday"), at("tuesday")).stdout, "ok:")
	wantText(t, cli(t, exitYes, "verify", at("monday")).stderr, "is incremental")
	cliFed(t, textOf(t, at("monday")), exitYes, "restore", at("copy"), at("full"), "-", at("tuesday"))
	wantEqual(t, contentsOf(t, at("copy")), contentsOf(t, volume))
}

func TestSinceTakesAFileAPipeOrAPosition(t *testing.T) {
	volume, at := chainIn(t)
	_, position, _ := strings.Cut(cli(t, exitYes, "backup", volume, at("again")).stderr, "position ")
	cliFed(t, "5", exitYes, "put", volume, "later")
	want := cli(t, exitYes, "backup", volume, "-", "--since", at("again")).stdout
	wantEqual(t, cliFed(t, textOf(t, at("again")), exitYes, "backup", volume, "-", "--since", "-").stdout, want)
	for _, typed := range []string{strings.TrimSpace(position), " " + strings.ToUpper(position)} {
		wantEqual(t, cli(t, exitYes, "backup", volume, "-", "--since", typed).stdout, want)
	}
}

func TestBrokenChainIsNamedAndRestoresNothing(t *testing.T) {
	volume, at := chainIn(t)
	_, other := chainIn(t)
	untouched(t, at(""))
	for want, chain := range map[string][]string{
		"gap: " + at("full"):                      {at("full"), at("tuesday")},
		"wrong order: " + at("monday"):            {at("full"), at("tuesday"), at("monday")},
		other("monday") + " is of another volume": {at("full"), other("monday")},
	} {
		wantText(t, cli(t, exitFailed, append([]string{"restore", at("copy")}, chain...)...).stderr, want)
		wantText(t, cli(t, exitNo, append([]string{"verify"}, chain...)...).stdout, want)
	}
	wantText(t, cli(t, exitFailed, "restore", at("copy"), at("monday")).stderr, "give the full backup first")
	wantText(t, cli(t, exitFailed, "restore", at("copy"), "-", "-").stderr, "only one backup")
	wantText(t, cli(t, exitFailed, "verify", volume, at("monday")).stderr, "unexpected argument")
}

func TestVerifySaysWhatIsWrongWithTheFirstBackupOfAChain(t *testing.T) {
	_, at := chainIn(t)
	noErr(t, os.WriteFile(at("empty"), nil, 0o600))
	noErr(t, os.WriteFile(at("full.zst"), []byte("\x28\xb5\x2f\xfd"), 0o600))
	wantText(t, cli(t, exitNo, "verify", at("empty"), at("monday")).stdout, "empty: the backup is empty")
	wantText(t, cli(t, exitNo, "verify", at("full.zst"), at("monday")).stdout, "if it is compressed")
	wantText(t, cli(t, exitFailed, "verify", at("typo"), at("monday")).stderr, "open "+at("typo"))
}

func TestIncrementalBackupThatCannotBeMadeChangesNoFile(t *testing.T) {
	volume, at := chainIn(t)
	_, other := chainIn(t)
	cli(t, exitYes, "backup", volume, at("old"), "--format", "1")
	untouched(t, at(""))
	for want, args := range map[string][]string{
		"is a full backup":       {at("full"), "--since", at("tuesday")},
		"needed to restore it":   {at("tuesday"), "--since", at("tuesday")},
		"make a full backup":     {at("monday"), "--since", other("full")},
		"format 1 and no positi": {at("next"), "--since", at("old")},
		"cannot be incremental":  {at("next"), "--since", at("full"), "--format", "1"},
		"no such file":           {at("next"), "--since", at("sunday")},
		"is a volume":            {at("next"), "--since", volume},
		"leave the flag out":     {at("next"), "--since", ""},
	} {
		wantText(t, cli(t, exitFailed, append([]string{"backup", volume}, args...)...).stderr, want)
	}
}
