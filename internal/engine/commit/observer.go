package commit

import "github.com/untorn-kv/untorn/journal"

// An Observer follows the order of writes on behalf of transactions, and may hold a write back.
// While none is attached, a write pays one atomic load for this. All methods but Resubmit
// are called with the pipeline's lock held, so they must be quick and must not call the pipeline.
type Observer interface {
	// Attached says that the observer will be told of every write from commit first on.
	Attached(first uint64)
	// Admit says whether writes may join a commit now. The observer may keep the slice and its bytes.
	Admit(writes []Write, commit uint64) bool
	// Resubmit takes over writes that Admit refused. It returns what [Intake.Submit] does.
	Resubmit(writes []Write, waits bool) (id uint64, err error)
	// Acknowledged says that every new view shows a commit. It returns false to detach the observer.
	Acknowledged(commit uint64) (stay bool)
}

// A Condition takes the place of [Observer.Admit] for one submission. It is called with the pipeline's
// lock held, and if it returns nil, the writes join that commit.
type Condition func(commit uint64) error

// A refusal hands writes that the observer refused back to [Intake.Submit].
type refusal struct {
	by     Observer
	writes []Write
}

func (refusal) Error() string { return "a transaction has claimed a key" }

// Attach has o told of all later writes, unless it is attached already.
func (p *Pipeline) Attach(o Observer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.observer == nil {
		p.observer = o
		p.observed.Store(true)
		o.Attached(p.open.ID + uint64(min(p.open.writes(), 1)))
	}
}

// admit says why writes may not join the open commit. copied is their copy, if one has been made. It needs mu.
func (p *Pipeline) admit(writes, copied []Write, condition Condition) error {
	if condition != nil {
		return condition(p.open.ID)
	}
	if p.observer == nil {
		return nil
	}
	if copied == nil {
		copied = copyWrites(writes) // The observer was attached just now.
	}
	if copied != nil && !p.observer.Admit(copied, p.open.ID) {
		return refusal{p.observer, copied}
	}
	return nil
}

// tellObserver reports a commit that has been acknowledged. It needs mu.
func (p *Pipeline) tellObserver(commit uint64) {
	if p.observer != nil && !p.observer.Acknowledged(commit) {
		p.observer = nil
		p.observed.Store(false)
	}
}

// copyWrites returns a copy of writes for the observer. It returns nil for moves, which change no value.
func copyWrites(writes []Write) []Write {
	if writes[0].Kind == journal.Move {
		return nil
	}
	size := 0
	for i := range writes {
		size += len(writes[i].Key) + len(writes[i].Arg) + len(writes[i].Value)
	}
	copies, arena := make([]Write, len(writes)), make(Arena, 0, size)
	for i := range writes {
		copies[i] = arena.Keep(writes[i])
	}
	return copies
}
