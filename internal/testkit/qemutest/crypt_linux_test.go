package qemutest

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// encryption runs the scripts of the manual's section on dm-crypt.
func encryption(t *testing.T) {
	const mapped, secret = "/dev/mapper/untorn", "a value that nobody may find"
	_, section, _ := strings.Cut(readText(t, "/erasure.md"), "\n## A volume on dm-crypt")
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(scripts) != 2 {
		t.Fatalf("the section has %d scripts", len(scripts))
	}
	device := node(t, "crypt4k")
	t.Setenv("DEVICE", device)
	t.Setenv("KEY", "/tmp/untorn.key")
	holdsSecret := func(path string) bool {
		file, err := os.Open(path)
		must(t, err)
		defer file.Close()
		raw, err := io.ReadAll(file)
		must(t, err)
		return bytes.Contains(raw, []byte(secret))
	}

	run(t, "sh", "-ec", scripts[0][1])
	must(t, os.WriteFile("/tmp/value", []byte(strings.Repeat(secret, 100)), 0o600))
	cli(t, root, 0, "put", mapped, "key", "/tmp/value")
	cli(t, root, 0, "delete", mapped, "key")
	if report := cli(t, root, 1, "contract", "check", mapped); !strings.Contains(report, "mode:    sync") {
		t.Errorf("the contract's report is:\n%s", report)
	}
	if below, above := holdsSecret(device), holdsSecret(mapped); below || !above {
		t.Errorf("the deleted value can be read on the drive: %v, and through the mapping: %v", below, above)
	}
	cli(t, root, 0, "scrub", mapped)
	if holdsSecret(mapped) {
		t.Error("the deleted value has outlived a scrub")
	}

	run(t, "cp", "/tmp/untorn.key", "/tmp/copy.key")
	run(t, "sh", "-ec", scripts[1][1])
	if exec.Command("cryptsetup", "open", "--key-file", "/tmp/copy.key", device, "untorn").Run() == nil {
		t.Error("the key still opens the device")
	}
}
