package enginetest

import (
	"context"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/untorn-kv/untorn"
)

// A Follower is a standby whose Follow runs in the background.
type Follower struct {
	*untorn.Standby
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// Follow starts a standby, by default quietly. It is stopped when the test ends.
func Follow(tb testing.TB, path string, primary untorn.Primary, opts untorn.StandbyOptions) *Follower {
	if opts.Logger == nil {
		opts.Logger = Quiet
	}
	ctx, cancel := context.WithCancel(context.Background())
	f := &Follower{Standby: untorn.NewStandby(path, primary, opts), cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(f.ended)
		f.err = f.Follow(ctx)
	}()
	tb.Cleanup(func() { _ = f.Stop() })
	return f
}

// Await returns nil once the standby's status is as wanted, or the error that has ended it.
func (f *Follower) Await(wanted func(untorn.StandbyStatus) bool) error {
	for deadline := time.After(time.Minute); !wanted(f.Status()); {
		select {
		case <-f.ended:
			return f.err
		case <-deadline:
			return errors.New("the standby is stuck")
		case <-time.After(time.Millisecond):
		}
	}
	return nil
}

// Reach returns nil once the standby is connected and holds the primary's present state, or the error that has ended it.
func (f *Follower) Reach(primary untorn.Primary) error {
	position, err := primary.Position(context.Background())
	if err != nil {
		return err
	}
	return f.Await(func(s untorn.StandbyStatus) bool { return s.Connected && s.Position.Compare(position) >= 0 })
}

// Stop returns the error that had ended the standby, if any.
func (f *Follower) Stop() error {
	f.cancel()
	<-f.ended
	if errors.Is(f.err, context.Canceled) {
		return nil
	}
	return f.err
}

// CatchUp runs a standby until it holds the primary's present state, or fails.
func CatchUp(tb testing.TB, path string, primary untorn.Primary, opts untorn.StandbyOptions) error {
	f := Follow(tb, path, primary, opts)
	if err := f.Reach(primary); err != nil {
		return err
	}
	return f.Stop()
}

// A Stored is what a volume holds under one key.
type Stored struct {
	Value   string
	Expires time.Time // in UTC, so that it can be compared
}

// AllStored is [Everything] with the expiries.
func AllStored(tb testing.TB, r untorn.Reader) map[string]Stored {
	tb.Helper()
	all := map[string]Stored{}
	for item, err := range r.Scan(untorn.ScanOptions{}) {
		Must(tb, err)
		all[string(item.Key)] = Stored{string(item.Value), item.Expires.UTC()}
	}
	return all
}

// WantCopy checks that the closed volume at path verifies, and has exactly these keys, values and expiries.
func WantCopy(tb testing.TB, path string, want map[string]Stored) {
	tb.Helper()
	e := Open(tb, path, untorn.Options{ReadOnly: true})
	if got := AllStored(tb, e); !maps.Equal(got, want) {
		tb.Fatalf("the copy's %d keys, values and expiries are not the %d wanted", len(got), len(want))
	}
	Close(tb, e)
}
