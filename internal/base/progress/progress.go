// Package progress drives the Progress options of package untorn. It imports nothing.
package progress

// A Meter counts the work of one goroutine.
type Meter struct {
	// Report may be nil.
	Report      func(done, total int64)
	Done, Total int64
}

// Add counts n more, and reports. Total may be an estimate, so the total that is
// reported is never less than what is done.
func (m *Meter) Add(n int64) {
	m.Done += n
	if m.Report != nil {
		m.Report(m.Done, max(m.Done, m.Total))
	}
}
