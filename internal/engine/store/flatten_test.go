package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/untorn-kv/untorn/internal/base/keyrange"
	"github.com/untorn-kv/untorn/internal/engine/commit"
	"github.com/untorn-kv/untorn/internal/engine/store"
	"github.com/untorn-kv/untorn/internal/engine/view"
	"github.com/untorn-kv/untorn/internal/testkit/storetest"
)

func TestScansAskForAFlatIndexOnlyWhereWritesAreFew(t *testing.T) {
	const keys = 3000
	r := storetest.New(t, store.Options{IndexBytes: 1 << 20})
	write := func(count int) {
		var writes []commit.Write
		for n := range count {
			writes = append(writes, commit.Put(fmt.Appendf(nil, "%05d%s", n*7919%keys, strings.Repeat("-", 150)), nil))
		}
		r.Commit(writes...)
	}
	asksWithin := func(scans, writesForEach int) bool {
		for range scans {
			c := r.Store.Cursor(view.CursorOptions{})
			if n, err := view.CountBySteps(c, keyrange.Range{}, false, 0); n != keys || err != nil {
				t.Fatalf("%d keys, %v", n, err)
			}
			if c.Close(); writesForEach > 0 {
				write(writesForEach)
			}
			if r.Store.FlattenNext() {
				return true
			}
		}
		return false
	}
	write(keys)
	r.Checkpoint()
	write(500)
	if asksWithin(60, 100) {
		t.Error("scans ask beside many writes")
	}
	if !asksWithin(200, 1) {
		t.Error("scans do not ask beside a few writes")
	}
	if asksWithin(60, 0) {
		t.Error("scans ask again, though nothing has been written since")
	}
}
