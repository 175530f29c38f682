package untorn_test

import (
	"bytes"
	"testing"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/internal/testkit/contracttest"
	"github.com/untorn-kv/untorn/internal/testkit/enginetest"
)

var assumeCache = contract.Assumptions{ProtectedCache: true}

// wantWritesRefusedAfter opens a volume at path and calls spoil, which makes writes
// there known not to be durable. The engine must stop, and the next Open refuse.
func wantWritesRefusedAfter(t *testing.T, path string, mode untorn.Mode, cause string, spoil func()) {
	t.Helper()
	untorn.RecheckOften(t)
	key, opts := []byte("k"), untorn.Options{Mode: mode, Logger: enginetest.Quiet}
	e := enginetest.Open(t, path, opts)
	must(t, e.Put(key, []byte("v")))
	spoil()
	eventually(t, "the end of writing", func() bool { return e.Stats().Failed })
	wantError(t, e.Put(key, nil), untorn.ErrFailed, cause)
	wantValue(t, e, key, []byte("v"))
	wantError(t, e.Close(), untorn.ErrContractNotMet)

	_, err := untorn.Open(path, opts)
	wantError(t, err, untorn.ErrContractNotMet, cause, "--assume cache")
	wantError(t, untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: 17 << 20}), untorn.ErrContractNotMet, cause)
	must(t, untorn.Grow(t.Context(), path, untorn.GrowOptions{Size: 17 << 20, Assume: assumeCache}))
	e = enginetest.Open(t, path, untorn.Options{ReadOnly: true})
	wantValue(t, e, key, []byte("v"))
	enginetest.Close(t, e)
	e = enginetest.Open(t, path, untorn.Options{Assume: assumeCache})
	must(t, e.Put(key, nil))
	enginetest.Close(t, e)
}

func TestFailedBackupEndsWritingInEveryMode(t *testing.T) {
	for _, mode := range []untorn.Mode{untorn.ModeAuto, untorn.ModeFsyncFree, untorn.ModeSync} {
		t.Run(mode.String(), func(t *testing.T) {
			path := enginetest.Path(t)
			drive := simulateFacts(t, path)
			drive.become(contracttest.Conforming())
			wantWritesRefusedAfter(t, path, mode, "backup of nvme0n1 has failed", func() { drive.become(contracttest.BackupFailed()) })
		})
	}
}

func TestNoVolumeIsCreatedWhereWritesAreNotDurable(t *testing.T) {
	path := enginetest.Path(t)
	simulateFacts(t, path).become(contracttest.BackupFailed())
	_, err := untorn.Open(path, untorn.Options{MaxSize: 1 << 30})
	wantError(t, err, untorn.ErrContractNotMet)
	err = untorn.Restore(t.Context(), path, bytes.NewReader(madeUpBackup(t, 1, 3, 1)), untorn.RestoreOptions{})
	wantError(t, err, untorn.ErrContractNotMet)
	wantNoFiles(t, path)
}
