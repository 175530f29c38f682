package untorn_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

func ExampleLoad() {
	dir, err := os.MkdirTemp("", "untorn-example-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "squares.untorn")

	check(untorn.Load(context.Background(), path, untorn.LoadOptions{MaxSize: 1 << 30}, func(db *untorn.Engine) error {
		for n := range 1000 {
			db.PutAsync(fmt.Append(nil, n), fmt.Append(nil, n*n)) // Load waits for these, and reports a failure.
		}
		return nil
	}))

	db, err := untorn.Open(path, untorn.Options{ReadOnly: true})
	check(err)
	defer db.Close()
	fmt.Println(db.Stats().Keys)
	// Output: 1000
}

func TestLoadThatFailsLeavesThePathAsItWas(t *testing.T) {
	errMine := errors.New("mine")
	for name, c := range map[string]struct {
		key         []byte
		fill, check error
		want        error
	}{
		"fill fails":        {key: []byte("k"), fill: errMine, want: errMine},
		"a write is unseen": {key: nil, want: untorn.ErrEmptyKey},
		"the check fails":   {key: []byte("k"), check: errMine, want: errMine},
	} {
		t.Run(name, func(t *testing.T) {
			opts := untorn.LoadOptions{Logger: enginetest.Quiet, Check: func(r untorn.Reader) error {
				wantValue(t, r, []byte("first"), []byte("1"))
				return c.check
			}}
			missing, empty := enginetest.Path(t), smallJournalVolume(t)
			for _, path := range []string{missing, empty} {
				wantError(t, untorn.Load(t.Context(), path, opts, func(e *untorn.Engine) error {
					e.PutAsync([]byte("first"), []byte("1"))
					e.PutAsync(c.key, nil)
					return c.fill
				}), c.want)
			}
			wantNoFiles(t, missing)
			wantEverything(t, enginetest.Open(t, empty, untorn.Options{}), nil)
		})
	}
}
