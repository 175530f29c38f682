package main

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/untorn-kv/untorn"
)

// TestMain lets a test run this binary as the program, for signals and pipes.
func TestMain(m *testing.M) {
	if os.Getenv("UNTORN_TEST_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

type outcome struct{ stdout, stderr string }

// cliFed runs the program in this process, and checks its exit status.
func cliFed(t *testing.T, stdin string, wantStatus int, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr); status != wantStatus {
		t.Fatalf("untorn %.80q: status %d, want %d\nstdout: %.2000s\nstderr: %.2000s", args, status, wantStatus, &stdout, &stderr)
	}
	return outcome{stdout.String(), stderr.String()}
}

func cli(t *testing.T, wantStatus int, args ...string) outcome {
	t.Helper()
	return cliFed(t, "", wantStatus, args...)
}

func noErr(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%.3000s", diff)
	}
}

func openVolume(t *testing.T, path string) *untorn.Engine {
	t.Helper()
	engine, err := untorn.Open(path, untorn.Options{Size: untorn.MinVolumeSize, Logger: slog.New(slog.DiscardHandler)})
	noErr(t, err)
	t.Cleanup(func() { _ = engine.Close() })
	return engine
}

// volumeWith makes the smallest volume, alone in a folder.
func volumeWith(t *testing.T, contents map[string]string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "volume")
	engine := openVolume(t, path)
	var batch untorn.Batch
	for key, value := range contents {
		batch.Put([]byte(key), []byte(value))
	}
	noErr(t, errors.Join(engine.Apply(&batch), engine.Close()))
	return path
}

func contentsOf(t *testing.T, path string) map[string]string {
	t.Helper()
	engine, err := untorn.Open(path, untorn.Options{ReadOnly: true, Logger: slog.New(slog.DiscardHandler)})
	noErr(t, err)
	defer engine.Close()
	contents := map[string]string{}
	for entry, err := range engine.List(untorn.ListOptions{}) {
		noErr(t, err)
		value, err := engine.Get(entry.Key)
		noErr(t, err)
		contents[string(entry.Key)] = string(value)
	}
	return contents
}

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		noErr(t, os.MkdirAll(filepath.Dir(path), 0o777))
		noErr(t, os.WriteFile(path, []byte(content), 0o666))
	}
	return dir
}

func eachFile(t *testing.T, dir string, visit func(name string, content []byte)) {
	t.Helper()
	noErr(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		visit(filepath.ToSlash(path[len(dir)+1:]), content)
		return err
	}))
}

func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	eachFile(t, dir, func(name string, content []byte) { files[name] = string(content) })
	return files
}

func namesIn(t *testing.T, dir string) string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	noErr(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// spoil flips a bit wherever the file holds marker.
func spoil(t *testing.T, path, marker string) {
	t.Helper()
	content, err := os.ReadFile(path)
	noErr(t, err)
	if !bytes.Contains(content, []byte(marker)) {
		t.Fatalf("%s does not hold %q", path, marker)
	}
	spoiled := []byte(marker)
	spoiled[0] ^= 1
	noErr(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(marker), spoiled), 0o600))
}

func TestEveryCommandShowsExamplesAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	noErr(t, err)
	for _, cmd := range newRootCommand().Commands() {
		wantText(t, string(manual), cmd.CommandPath())
		if cmd.HasSubCommands() {
			continue
		}
		help := cli(t, exitYes, cmd.Name(), "--help").stdout
		wantText(t, help, "Examples:", cmd.CommandPath()+" ")
		for word := range strings.FieldsSeq(cmd.Flags().FlagUsages()) {
			if strings.HasPrefix(word, "--") {
				wantText(t, string(manual), word)
			}
		}
		if cmd.Flags().Lookup("size") != nil {
			wantText(t, help, "powers of 1024")
		}
	}
}

func TestVersionAndCompletions(t *testing.T) {
	wantEqual(t, cli(t, exitYes, "--version").stdout, cli(t, exitYes, "version").stdout)
	wantText(t, cli(t, exitYes, "version").stdout, "untorn ", " go1.")
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		wantText(t, cli(t, exitYes, "completion", shell).stdout, "untorn", cobra.ShellCompRequestCmd)
	}
	wantText(t, cli(t, exitYes, cobra.ShellCompRequestCmd, "put", "--mode", "").stdout, "fsync-free\n")
}
