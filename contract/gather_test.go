package contract_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/untorn-kv/untorn/contract"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func TestGatherLocates(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(dir)
	must(t, os.MkdirAll("far/away", 0o700))
	must(t, os.WriteFile("far/file", nil, 0o600))
	paths := map[string]string{
		".": ".", "new": ".", "far/": "far", "far/file": "far/file", "far/new": "far", "far/not/made/yet/": "far", "far/new/.": "far",
	}
	if runtime.GOOS != "windows" {
		must(t, os.Symlink("far/away", "link"))
		must(t, os.Symlink("far/away/new", "dangling"))
		must(t, os.Symlink(dir+"/dangling", "far/absolute"))
		must(t, os.Symlink("circle", "circle"))
		paths["link/new"], paths["link/../new"], paths["link/../file"] = "far/away", "far", "far/file"
		paths["dangling"], paths["far/absolute"] = "far/away", "far/away"
		for _, path := range []string{"", "circle", "far/file/below", "/dev/null", "/dev/nvme99n99", "/dev/disk/by-id/none"} {
			if f, err := contract.Gather(path); err == nil {
				t.Errorf("%q was judged as %s, want an error", path, f.Path)
			}
		}
	}
	for path, want := range paths {
		f, err := contract.Gather(path)
		if err != nil || f.Path != filepath.Join(dir, want) || f.File.Exists != (want == "far/file") {
			t.Errorf("%s: got %s, %+v, %v, want %s", path, f.Path, f.File, err, want)
		}
	}
	if runtime.GOOS != "windows" {
		t.Chdir(filepath.Join(dir, "link"))
		if f, err := contract.Gather("../file"); err != nil || f.Path != filepath.Join(dir, "far/file") {
			t.Errorf("from a linked folder: got %s, %v", f.Path, err)
		}
	}
	if _, err := os.Lstat(filepath.Join(dir, "new")); err == nil {
		t.Error("looking made the file")
	}
	if r, err := contract.Check(".", both); runtime.GOOS != "linux" {
		must(t, err)
		expect(t, r, "assumed assumed met unknown", runtime.GOOS)
	}
}

func BenchmarkCheck(b *testing.B) {
	path := filepath.Join(b.TempDir(), "volume")
	must(b, os.WriteFile(path, make([]byte, 16<<20), 0o600))
	for b.Loop() {
		_, err := contract.Check(path, none)
		must(b, err)
	}
}
