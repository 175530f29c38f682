package untorn_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

const smallestXFS = 320 << 20

// wantToolsToSeeItTaken runs each tool as an operator would who answers no to every question.
func wantToolsToSeeItTaken(t *testing.T, path string, isDevice bool) {
	t.Helper()
	if found := contracttest.Run(t, "blkid", "-p", path); !strings.Contains(found, `PTTYPE="dos"`) {
		t.Errorf("blkid says %q", found)
	}
	tools := map[string][]string{
		"partition table (dos)": {"mkfs.xfs", path},
		"dos partition table":   {"script", "-qec", "mkfs.ext4 " + path, "/dev/null"}, // It asks only on a terminal.
	}
	if isDevice {
		tools["dos signature"] = []string{"pvcreate", "--devices", path, path}
	}
	for phrase, words := range tools {
		_, err := exec.LookPath(words[0])
		testenv.Need(t, err == nil, "needs "+words[0])
		tool := exec.Command(words[0], words[1:]...)
		tool.Stdin = strings.NewReader("n\n")
		tool.Env = append(os.Environ(), "LC_ALL=C", "LVM_SYSTEM_DIR="+t.TempDir())
		if out, err := tool.CombinedOutput(); err == nil || !strings.Contains(string(out), phrase) {
			t.Errorf("%q did not refuse for a %s (%v):\n%s", words, phrase, err, out)
		}
	}
}

func TestRootOtherToolsSeeThatADeviceIsTaken(t *testing.T) {
	for _, sectorSize := range []int{512, 4096} {
		device := testenv.Loop(t, smallestXFS, sectorSize)
		must(t, untorn.Format(t.Context(), device, untorn.FormatOptions{JournalSize: 256 << 10}))
		e := enginetest.Open(t, device, untorn.Options{})
		must(t, e.Put([]byte("k"), []byte("v")))
		enginetest.Close(t, e)
		wantToolsToSeeItTaken(t, device, true)
		e = enginetest.Open(t, device, untorn.Options{ReadOnly: true})
		wantEverything(t, e, map[string]string{"k": "v"})
		enginetest.Close(t, e)
	}
}

func TestRootReleasedFormatsGainTheSignatureAtAWritableOpen(t *testing.T) {
	testenv.NeedRoot(t)
	for _, released := range []string{format1Volume, "testdata/format2.volume.gz"} {
		path := enginetest.Path(t)
		must(t, os.WriteFile(path, unzipped(t, released), 0o600))
		must(t, os.Truncate(path, smallestXFS))
		enginetest.Close(t, enginetest.Open(t, path, untorn.Options{ReadOnly: true}))
		if out, err := exec.Command("blkid", "-p", path).Output(); err == nil {
			t.Fatalf("%s has a signature before any writable Open: %s", released, out)
		}
		var log logBuffer
		enginetest.Close(t, enginetest.Open(t, path, untorn.Options{Logger: log.Logger()}))
		if log.Count("label") > 0 {
			t.Errorf("the old label was taken for damage:\n%s", log.String())
		}
		wantToolsToSeeItTaken(t, path, false)
	}
}
