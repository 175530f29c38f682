package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/testenv"
)

// contractRun is one run of "untorn contract".
type contractRun struct {
	t              *testing.T
	stdout, stderr string
}

func runContract(t *testing.T, status int, stdin string, args ...string) contractRun {
	t.Helper()
	var stdout, stderr strings.Builder
	if got := run(t.Context(), append([]string{"contract"}, args...), strings.NewReader(stdin), &stdout, &stderr); got != status {
		t.Fatalf("%q: exit status %d, want %d\n%s%s", args, got, status, &stdout, &stderr)
	}
	return contractRun{t, stdout.String(), stderr.String()}
}

func (r contractRun) says(phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.stdout+r.stderr, phrase) {
			r.t.Errorf("the output lacks %q:\n%s%s", phrase, r.stdout, r.stderr)
		}
	}
}

func (r contractRun) report() (report contract.Report) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		r.t.Fatal(err)
	}
	return report
}

func contractFile(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestContractCheckSaved(t *testing.T) {
	const ctrl, small, large = "vid : 0x8086\nmn : A Drive\nvwc : 0\nawupf : 0\n", "flbas : 0\n", "flbas : 0x1\n"
	const formats = "nsfeat : 0\nlbaf 0 : ms:0 lbads:9 rp:0\nlbaf 1 : ms:0 lbads:12 rp:0\n"
	ctrlFile, largeFile := contractFile(t, []byte(ctrl)), contractFile(t, []byte(large+formats))

	runContract(t, 0, "", "check", "--id-ctrl", ctrlFile, "--id-ns", largeFile).
		says("A Drive", "cache    met", "verdict: the drive meets cache and atomic", "warning: saved output cannot show")
	runContract(t, 1, ctrl+small+formats, "check", "--id-ctrl", "-", "--id-ns", "-").
		says("atomic   not-met", "mode:    sync", "ERASES THE DRIVE", "nvme format /dev/nvmeXnY --lbaf=1")
	runContract(t, 0, small+formats, "check", "--id-ctrl", ctrlFile, "--id-ns", "-", "--assume", "atomic").says("by assumption")
	contracttest.Expect(t, runContract(t, 0, "", "check", "--id-ctrl", ctrlFile, "--id-ns", largeFile, "--json").report(), "met met unknown unknown")
	runContract(t, 0, ctrl+large+formats, "check", "--id-ctrl", "-").says("the drive meets cache and atomic")
	runContract(t, 1, "", "check", "--id-ctrl", ctrlFile).says("cache    met", "does not settle atomic", "remedy:  add --id-ns")

	runContract(t, 2, "", "check", "--id-ctrl", largeFile, "--id-ns", ctrlFile).says("swapped")
	runContract(t, 2, "", "check", "--id-ctrl", ctrlFile, "--id-ns", ctrlFile+".none").says(".none")
	runContract(t, 2, ctrl+strings.Repeat("\n", 1<<20), "check", "--id-ctrl", "-", "--id-ns", largeFile).says("larger than")
}

func TestContractUsage(t *testing.T) {
	runContract(t, 2, "").says("check, refit, powertest")
	runContract(t, 2, "", "chekc", "/dev/nvme0n1").says(`unknown command "chekc"`)
	runContract(t, 2, "", "powertest", "/dev/nvme0n1").says("write, verify")
	for _, args := range [][]string{{"check"}, {"check", "--id-ns", "a"}, {"check", ".", "--id-ctrl", "a", "--id-ns", "b"}} {
		runContract(t, 2, "", args...).says("either a PATH, or --id-ctrl")
	}
	runContract(t, 2, "", "check", "").says("empty")
	runContract(t, 2, "", "check", ".", "--assume", "health").says("cannot be assumed")
}

func TestRootContractCheckAndRefit(t *testing.T) {
	path := filepath.Join(contracttest.FileSystem(t, contracttest.Ext4, "rw"), "it's a copy")
	runContract(t, 1, "", "check", path).says("a volume yet to be made on ext4", "cache    unknown", "verdict: the contract is not met")
	runContract(t, 0, "", "check", path, "--assume", "cache,atomic").says("verdict: the contract is met, by assumption", "mode:    fsync-free")

	contracttest.Run(t, "truncate", "--size=1M", path)
	runContract(t, 1, "", "check", path, "--assume", "cache,atomic").says(`untorn contract refit '`, `it'\''s a copy'`)
	runContract(t, 0, "", "refit", path).says("gave 1 MiB")
	runContract(t, 0, "", "refit", path).says("already")
	contracttest.Expect(t, runContract(t, 0, "", "check", path, "--assume", "cache,atomic", "--json").report(), "assumed assumed met met")
}

func TestRootContractPowertest(t *testing.T) {
	file := filepath.Join(contracttest.FileSystem(t, contracttest.Ext4, "rw"), "scratch")
	for _, path := range []string{testenv.Loop(t, 4<<20, 512), file} {
		write := []string{"powertest", "write", path, "--size", "1M", "--count", "100"}
		first := runContract(t, 0, "", write...)
		if first.stderr != "" {
			t.Errorf("a fit target drew a warning: %s", first.stderr)
		}
		log := first.stdout
		runContract(t, 0, log, "powertest", "verify", path, "-").says("100 writes", "nothing was lost or torn")
		runContract(t, 2, "", write...).says("an earlier power test", "--force")

		contracttest.Run(t, "dd", "if=/dev/zero", "of="+path, "bs=512", "seek=11", "count=1", "conv=notrunc,fsync")
		runContract(t, 1, "", "powertest", "verify", path, contractFile(t, []byte(log)), "--json").says(`"lost": 0`, `"torn": 1`)
		runContract(t, 0, "", append(write, "--force", "--flush")...)
		runContract(t, 2, log, "powertest", "verify", path, "-").says("do not belong together")
	}

	journalled := filepath.Join(contracttest.FileSystem(t, contracttest.Ext4, "data=journal"), "scratch")
	runContract(t, 0, "", "powertest", "write", journalled, "--size", "1M", "--count", "1").says("may not be the drive's fault")

	device := testenv.Loop(t, 16<<20, 512)
	runContract(t, 2, "", "powertest", "write", device, "--size", "1G").says("up to the target's")
	contracttest.Run(t, "mkfs.ext4", "-q", device)
	runContract(t, 2, "", "powertest", "write", device, "--count", "1").says("not blank", "ext")
	contracttest.Mount(t, device)
	runContract(t, 2, "", "powertest", "write", device, "--count", "1", "--force").says("mounted")
	runContract(t, 2, "", "powertest", "write", "/dev/nvme99n99", "--count", "1").says("no such file")
}

func TestContractPowertestSparesData(t *testing.T) {
	deep := make([]byte, 3<<20)
	deep[2<<20] = 1
	for _, data := range [][]byte{[]byte("notes\n"), append(make([]byte, 1<<20), "tail"...), deep} {
		path := contractFile(t, data)
		runContract(t, 2, "", "powertest", "write", path, "--count", "1").says("not blank")
		runContract(t, 2, "", "powertest", "verify", path, "-").says("no power test")
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, data) {
			t.Errorf("a file of %d bytes has changed (%v)", len(data), err)
		}
	}
}
