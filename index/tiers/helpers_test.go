package tiers

import (
	"testing"

	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

func newDisk(tb testing.TB) *indextest.Disk { return indextest.EmptyDisk(tb, Walk) }

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
