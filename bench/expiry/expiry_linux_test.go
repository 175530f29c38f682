package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestAShortRunReportsBothStoresAndLeavesNothing(t *testing.T) {
	var out strings.Builder
	dir := t.TempDir()
	if err := run(t.Context(), []string{"-dir", dir, "-length", "300ms", "-life", "50ms", "-writers", "4"}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	left, err := os.ReadDir(dir)
	if text := out.String(); err != nil || len(left) > 0 || strings.Contains(text, ": 0 puts") || !strings.Contains(text, "times Badger's") {
		t.Errorf("%d files are left (%v), and the output is:\n%s", len(left), err, text)
	}
}
