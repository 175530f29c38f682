package space

// SmallNeed covers a put or two of up to a block each, with keys of ordinary length.
var SmallNeed = Need{2, 2, 512, 512}

// Covers says that other needs no more of anything than n does.
func (n Need) Covers(other Need) bool {
	return n == Need{max(n.Blocks, other.Blocks), max(n.Entries, other.Entries), max(n.EntryBytes, other.EntryBytes), max(n.ChangeBytes, other.ChangeBytes)}
}

// Times returns the need of k such writes.
func (n Need) Times(k int64) Need {
	return Need{k * n.Blocks, k * n.Entries, k * n.EntryBytes, k * n.ChangeBytes}
}

// Prepay is [Manager.TryReserve] for ordinary writes that have yet to come. It succeeds only if many
// times as much is spare, so that room which nobody uses does not make another write wait.
func (m *Manager) Prepay(need Need) bool {
	const ample = 16
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.line) == 0 && m.room().shortfall(need.Times(ample), Ordinary) <= 0 && m.promise(need, Ordinary)
}
