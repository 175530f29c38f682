package store

import (
	"github.com/untorn-kv/untorn/datazone"
	"github.com/untorn-kv/untorn/internal/engine/state"
	"github.com/untorn-kv/untorn/internal/engine/view"
)

// An Audit is a frozen view for one reading, with all that the state believed at its
// moment. Besides the values, it holds the index blobs of the last checkpoint.
type Audit struct {
	*view.View
	state.Accounts
	// Reader reads the device for as long as the view lasts.
	Reader *datazone.Reader
}

// AuditToCopy is [Store.Audit] for a copy that later changes will be applied to. It also shows the keys that only
// a jump of the wall clock hides. Those come back if the clock is corrected, and no change would tell the copy of that.
func (s *Store) AuditToCopy() (*Audit, error) {
	a, err := s.Audit()
	if err == nil {
		a.SetNow(s.Clock.Read().Certain())
	}
	return a, err
}

// Audit opens one. The caller ends its view.
func (s *Store) Audit() (a *Audit, err error) {
	s.AwaitSweeps() // A pin would keep what they free from being used.
	pin, err := s.Space().Pin()
	if err != nil {
		return nil, err
	}
	defer s.Space().Unpin(pin)

	s.applying <- struct{}{}
	lost, failure := false, error(nil)
	defer func() { s.unlockAndReport(lost, failure) }()
	v, err := s.View(true)
	if err != nil {
		return nil, err
	}
	// With no older view in its way, applyNext freezes none. It might otherwise freeze v too, which is to have a state of its own.
	s.freezeBefore(v.Seq())
	for s.Seq() < v.Seq() && failure == nil {
		var damaged bool
		_, damaged, failure = s.applyNext(v.Seq())
		lost = lost || damaged
	}
	frozen, accounts, err := s.FreezeWithAccounts(s.unappliedUpTo(v.Seq()))
	if err != nil {
		v.End(err)
		return nil, err
	}
	v.FreezeAlone(frozen)
	return &Audit{View: v, Accounts: accounts, Reader: &datazone.Reader{Dev: v.Device(), Zone: s.Zone(), Mishaps: s.Reader().Mishaps}}, nil
}
