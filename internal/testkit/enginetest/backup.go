package enginetest

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/untorn-kv/untorn"
)

// RestoreQuietly restores a backup in fsync-free mode, and logs nothing.
func RestoreQuietly(ctx context.Context, path string, r io.Reader) error {
	return untorn.Restore(ctx, path, r, untorn.RestoreOptions{Assume: AssumeAll, Logger: Quiet})
}

// Restored opens a backup's contents on a simulated disk.
func Restored(t *testing.T, backup []byte) *untorn.Engine {
	t.Helper()
	path := SmallJournalVolume(t)
	Must(t, RestoreQuietly(t.Context(), path, bytes.NewReader(backup)))
	return Open(t, path, untorn.Options{})
}

// A StalledBackup has begun, and waits in its first write.
type StalledBackup struct {
	// Out is what the backup has written.
	Out              bytes.Buffer
	stalled, resumed chan struct{}
	done             chan error
}

// StallBackup starts a backup, and returns once it has stalled.
func StallBackup(ctx context.Context, t *testing.T, e *untorn.Engine) *StalledBackup {
	s := &StalledBackup{stalled: make(chan struct{}), resumed: make(chan struct{}), done: make(chan error, 1)}
	go func() { s.done <- e.Backup(ctx, s) }()
	select {
	case <-s.stalled:
	case err := <-s.done:
		t.Fatalf("the backup ended with %v before it wrote", err)
	}
	return s
}

// Write stalls the first time that it is called.
func (s *StalledBackup) Write(p []byte) (int, error) {
	if s.Out.Len() == 0 {
		close(s.stalled)
		<-s.resumed
	}
	return s.Out.Write(p)
}

// Finish lets the backup go on, and returns its result.
func (s *StalledBackup) Finish() error {
	close(s.resumed)
	return <-s.done
}
