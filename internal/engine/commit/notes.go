package commit

import "github.com/untorn-kv/untorn/journal"

// keepNote keeps what the store has noted of earlier commits. Notes only shorten recovery,
// so any may be dropped. It needs mu.
func (p *Pipeline) keepNote(c *commit) {
	if len(p.notes)+len(c.Notes) <= maxIdleBytes {
		p.notes = append(p.notes, c.Notes...)
	}
}

// addNotes has a commit that is closing carry the notes so far, if the journal has
// room for them that no write is likely to need. It needs mu.
func (p *Pipeline) addNotes(c *commit) {
	blocks := journal.BlocksFor(c.recordBytes() + int64(len(p.notes)) + journal.NotesOverhead)
	if len(p.notes) > 0 && p.tail.used()+blocks <= p.ring().Blocks*7/8 {
		c.Records = journal.AppendNotes(c.Records, p.notes)
	}
	p.notes = p.notes[:0]
}

// FlushNotes returns once no later commit can carry a note about a commit that had been applied before
// the call. It takes two commits, empty ones if need be: one to fetch the store's notes, and one to carry them.
func (p *Pipeline) FlushNotes() error {
	for range 2 {
		p.mu.Lock()
		id := p.hurry()
		for p.health.Admit() == nil && p.acks.last.Load() < id {
			p.changed.Wait()
		}
		p.mu.Unlock()
	}
	return p.health.Admit()
}
