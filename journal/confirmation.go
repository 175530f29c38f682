package journal

// A Confirmation says how far the journal is known to be durable, by the word of its own commits.
type Confirmation struct {
	// Once is the last block that the latest commit confirms, and Twice the last that the commit before it confirms too.
	Once, Twice uint64
}

// After returns the Confirmation once another commit has followed, which confirms the journal up to a block.
func (n Confirmation) After(confirms uint64) Confirmation {
	return Confirmation{Once: confirms, Twice: min(confirms, n.Once)}
}
