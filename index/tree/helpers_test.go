package tree_test

import (
	"errors"
	"testing"

	"github.com/untorn-kv/untorn/index/tree"
	"github.com/untorn-kv/untorn/internal/testkit/indextest"
)

// walk reads a saved tree that has no tiers.
func walk(l tree.Loader, root []byte, v tree.Visitor) error {
	return tree.Walk(l, root, v, func(*tree.Walker, tree.Copies) error { return errTiers })
}

var errTiers = errors.New("the root has tiers")

func newDisk(tb testing.TB) *indextest.Disk { return indextest.EmptyDisk(tb, walk) }

func newFixture(t *testing.T) *indextest.Fixture { return indextest.SaveFixture(t, newDisk(t)) }

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}
