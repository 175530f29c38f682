package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/untorn-kv/untorn/bench/internal/host"
)

func TestEachComparisonGivesFiguresAndLeavesNothing(t *testing.T) {
	b := bench{dir: t.TempDir(), rounds: 1, duration: 50 * time.Millisecond, largeBytes: 16 * mib, listedKeys: 1}
	if _, err := host.Describe(b.dir); err != nil {
		t.Skip(err)
	}
	only, rows := "large|small", 3
	if _, err := exec.LookPath("fio"); err != nil {
		only, rows = "small", 1
	}
	var out strings.Builder
	if err := b.run(t.Context(), regexp.MustCompile(only), &out); err != nil {
		t.Fatal(err)
	}
	if got := regexp.MustCompile(`\| [1-9]\d* \| [^|]+ \| [1-9]\d* \|`).FindAllString(out.String(), -1); len(got) != rows {
		t.Errorf("want %d rows of figures in:\n%s", rows, &out)
	}
	if left, _ := os.ReadDir(b.dir); len(left) > 0 {
		t.Errorf("the run left %v", left)
	}
}

// MinIO is not among the tools that the tests need, so this runs only untorn's side.
func TestEachS3TrialGivesFigures(t *testing.T) {
	b := bench{dir: t.TempDir(), duration: 50 * time.Millisecond, largeBytes: 4 * mib, listedKeys: 1100, s3Module: "../../s3"}
	s, err := b.startUntorn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.stop()
	if err := b.load(s); err != nil {
		t.Fatal(err)
	}
	for i, trial := range []func(*server) ([]float64, error){b.s3Gets, b.s3List, b.s3Large, b.s3Puts} {
		if figures, err := trial(s); err != nil || figures[0] <= 0 {
			t.Errorf("trial %d gives %v, %v", i, figures, err)
		}
	}
}
