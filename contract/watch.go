package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
)

// A Watcher gathers the facts about one volume repeatedly, so that a long-running process notices
// changes to its storage.
//
// It uses file descriptors that [Watch] opened, about twenty for each drive. So it follows the file
// even if the file is renamed, works when the process has no descriptors to spare, and keeps
// working after the process changes its user, working directory or root directory.
type Watcher struct {
	mu     sync.Mutex
	source *source // nil once closed
	// last is the judgement, with nothing assumed, of the facts last returned.
	last Report
	// drives holds each drive's last answers, by namespace and controller.
	drives map[[2]string]Drive
}

// Watch returns a [Watcher] for the file or block device that is now at path. It fails in the same
// cases as [Gather]. The caller must close the Watcher.
func Watch(path string) (*Watcher, error) {
	w, _, err := watch(path)
	return w, err
}

func watch(path string) (*Watcher, Facts, error) {
	source, err := openSource(path)
	if err != nil {
		return nil, Facts{}, fmt.Errorf("check device contract: %w", err)
	}
	w := &Watcher{source: source}
	facts, err := w.Gather()
	if err != nil {
		return nil, Facts{}, errors.Join(err, w.Close())
	}
	return w, facts, nil
}

// Gather collects the current facts.
//
// An error means that the check could not be made, and not that the contract is broken. Either the
// process has run out of file descriptors or memory, or a clause that was met has become unknown,
// for example because the drive does not answer or the process has lost permission to query it. The
// caller should flush its writes until a later call succeeds.
func (w *Watcher) Gather() (Facts, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.source == nil {
		return Facts{}, fmt.Errorf("check device contract: %w", fs.ErrClosed)
	}
	facts, err := w.source.gather()
	if err == nil {
		err = w.follow(facts)
	}
	if err != nil {
		return Facts{}, fmt.Errorf("check device contract: %w", err)
	}
	return facts, nil
}

// Close closes the Watcher's file descriptors. A second call does nothing.
func (w *Watcher) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.source != nil {
		w.source.close()
		w.source = nil
	}
	return nil
}

// follow completes new facts from earlier ones, and fails if they leave open a
// clause that was met. A new no is an answer, whatever else is unknown.
func (w *Watcher) follow(facts Facts) error {
	if w.drives == nil {
		w.drives = map[[2]string]Drive{}
	}
	facts.Device.walk(func(d Device, _ int) {
		if d.Drive == nil || d.Drive.Kernel == nil {
			return
		}
		key := [2]string{d.Drive.Node, d.Drive.Kernel.Controller}
		if earlier, ok := w.drives[key]; ok {
			d.Drive.recall(earlier)
		}
		w.drives[key] = d.Drive.clone()
	})

	report := Judge(facts, Assumptions{})
	var lost error
	newNo := len(report.NotDurable) > len(w.last.NotDurable)
	for i, before := range w.last.Clauses {
		switch now := report.Clauses[i]; {
		case now.Status == NotMet && before.Status != NotMet:
			newNo = true
		case now.Status == Unknown && before.Holds():
			lost = fmt.Errorf("%s was %s, and is now unknown: %s", now.ID, before.Status, now.Evidence)
		}
	}
	if lost != nil && !newNo {
		return lost
	}
	w.last = report
	return nil
}

// recall fills in what the process may no longer ask, where an earlier answer
// still counts. Identify does for as long as all that the kernel derived from it
// stays the same. Bad news of the drive's health does for good, or else giving
// up root would cure a drive. Whether a cache is off can change unseen, so that
// is never recalled.
func (d *Drive) recall(earlier Drive) {
	if d.Controller == nil && outOfReach(d.IdentifyErr) && earlier.Controller != nil && d.Kernel.sameDrive(*earlier.Kernel) {
		d.CacheErr = d.IdentifyErr
		d.Controller, d.Namespace, d.IdentifyErr = earlier.Controller, earlier.Namespace, earlier.IdentifyErr
		d.Uncached = earlier.Uncached
	}
	if d.logOutOfReach() && !driveHealth(Device{Drive: &earlier}).status.holds() {
		d.Health, d.HealthErr = earlier.Health, earlier.HealthErr
	}
}

// clone copies the answers that recall uses, since the caller may change its facts.
func (d *Drive) clone() Drive {
	c := *d
	c.Controller, c.Namespace, c.Health, c.Kernel = cloned(d.Controller), cloned(d.Namespace), cloned(d.Health), cloned(d.Kernel)
	return c
}

func cloned[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
